package database

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Calls have no short deadline, since some are rightly slow. To tell a slow call from a database that has stopped
// answering, the dialect pings the database on another connection for as long as a slow call is in progress.
const (
	// slowCall is how long a call runs before the probes begin.
	slowCall = time.Second
	// probeTimeout is how long the database has to answer a probe.
	probeTimeout = 3500 * time.Millisecond
)

var errSilent = errors.New("the database does not answer")

// postgresDialer has the kernel close a connection whose packets are being dropped. A probe on another connection
// would not notice that.
var postgresDialer = net.Dialer{
	Timeout:         probeTimeout,
	KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: slowCall, Interval: slowCall, Count: 3},
	Control:         setUserTimeout,
}

// setUserTimeout bounds how long sent data may go unacknowledged.
func setUserTimeout(network, _ string, socket syscall.RawConn) error {
	if !strings.HasPrefix(network, "tcp") {
		return nil
	}

	timeout := int((slowCall + probeTimeout).Milliseconds())
	var setErr error
	err := socket.Control(func(fd uintptr) {
		setErr = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, timeout)
	})
	return errors.Join(err, os.NewSyscallError("setsockopt", setErr))
}

func (d *postgresDialect) run(ctx context.Context, call func(context.Context) error) error {
	callCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(slowCall, func() { cancel(d.probeDuring(callCtx)) })
	defer watchdog.Stop()

	err := call(callCtx)
	if err == nil || ctx.Err() != nil {
		return err
	}
	if errors.Is(err, ErrCommitUnknown) {
		return fmt.Errorf("%w (%w)", unreachableError(), err)
	}
	if cause := context.Cause(callCtx); cause != nil && isConnectionError(err) {
		err = cause
	}
	return translatePostgresError(err)
}

// probeDuring returns nil when a call has ended, or errSilent if the database stops answering first.
// Concurrent calls share their probes.
func (d *postgresDialect) probeDuring(call context.Context) error {
	for call.Err() == nil {
		if _, err, _ := d.probes.Do("", func() (any, error) { return nil, d.probe() }); err != nil {
			return errSilent
		}
		select {
		case <-call.Done():
		case <-time.After(slowCall / 2):
		}
	}
	return nil
}

// probe fails with errSilent if a ping times out. Any other failure does not count, because a database that refuses or
// closes connections fails the calls themselves.
func (d *postgresDialect) probe() error {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()

	err := d.heartbeats.PingContext(ctx)
	if err == nil {
		return nil
	}
	netErr, isNetErr := errors.AsType[net.Error](err)
	if ctx.Err() != nil || isNetErr && netErr.Timeout() {
		return errSilent
	}
	return nil
}
