package database

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// A call has no short deadline, since some are rightly slow. Instead, each time that it has
// taken another suspicion, the database has patience to show that it is there.
const (
	suspicion = time.Second
	patience  = 3500 * time.Millisecond
)

// dialer has the kernel end a connection whose own path is lost, which a probe on another would not show.
var dialer = net.Dialer{
	Timeout:         patience,
	KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: suspicion, Interval: suspicion, Count: 3},
	Control: func(network, _ string, socket syscall.RawConn) (err error) {
		if !strings.HasPrefix(network, "tcp") {
			return nil
		}
		failure := socket.Control(func(fd uintptr) {
			err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int((suspicion + patience).Milliseconds()))
		})
		return errors.Join(failure, err)
	},
}

var errSilent = errors.New("it does not answer")

func (d *postgres) attend(ctx context.Context, call func(context.Context) error) error {
	watched, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	defer time.AfterFunc(suspicion, func() { giveUp(d.watch(watched)) }).Stop()
	err := call(watched)
	if err == nil || ctx.Err() != nil {
		return err
	}
	if errors.Is(err, ErrCommitUnknown) {
		return fmt.Errorf("%w (%w)", unreachable(), err)
	}
	if cause := context.Cause(watched); cause != nil && isAway(err) {
		err = cause
	}
	return explain(err)
}

// watch returns when a call has ended, or with the reason why it never will. Calls share their probes.
func (d *postgres) watch(call context.Context) error {
	for call.Err() == nil {
		if _, err, _ := d.probes.Do("", func() (any, error) { return nil, d.probe() }); err != nil {
			return err
		}
		select {
		case <-call.Done():
		case <-time.After(suspicion / 2):
		}
	}
	return nil
}

// probe fails only on silence. A database that refuses or hangs up does so to the calls too.
func (d *postgres) probe() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := d.pulse.PingContext(ctx); err != nil && (ctx.Err() != nil || isTimeout(err)) {
		return errSilent
	}
	return nil
}

func isTimeout(err error) bool {
	e, ok := errors.AsType[net.Error](err)
	return ok && e.Timeout()
}

// PostgreSQL's codes for errors, and the one that our function fence raises.
const (
	codeNoParent  = "23503"
	codeDuplicate = "23505"
	codeDeadlock  = "40P01"
	codeDiskFull  = "53100"
	codeTooLarge  = "54000"
	codeCancelled = "57014"
	codeDeposed   = "PD001"
)

func codeOf(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// isAway reports whether an error is the loss or the lack of a connection.
func isAway(err error) bool {
	if _, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return true
	}
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		// A fatal error ends the session. Class 08 is the connection's, and 25006 a write to what has become a standby.
		return e.SeverityUnlocalized == "FATAL" || e.SeverityUnlocalized == "PANIC" || strings.HasPrefix(e.Code, "08") || e.Code == "25006"
	}
	for _, loss := range []error{errSilent, context.Canceled, io.EOF, io.ErrUnexpectedEOF, driver.ErrBadConn, sql.ErrConnDone, pgconn.ErrConnClosed} {
		if errors.Is(err, loss) {
			return true
		}
	}
	_, ok := errors.AsType[net.Error](err)
	return ok
}

func unreachable() *errdefs.Error {
	return errdefs.New(errdefs.Unavailable, "the database cannot be reached").
		WithHint("try again shortly; if it lasts, check that PostgreSQL is up and that the server's database URL is right").WithRetryAfter(time.Second)
}

// explain keeps the cause beside the fault, so that logs show it and users do not learn the database's address.
func explain(err error) error {
	var f *errdefs.Error
	switch code := codeOf(err); {
	case isAway(err):
		f = unreachable()
	case code == codeDuplicate:
		return ErrExists
	case code == codeDeposed:
		return ErrFenced
	case code == codeTooLarge:
		f = errdefs.New(errdefs.Invalid, "a name is too long for the database").WithHint("use a shorter one")
	case code == codeDiskFull:
		f = errdefs.New(errdefs.StorageFull, "the database's disk is full").WithHint("give PostgreSQL more room")
	case code == codeCancelled || code == codeDeadlock:
		f = errdefs.New(errdefs.Unavailable, "the database gave up on a statement").WithHint("try again, or ask for less at once").WithRetryAfter(time.Second)
	default:
		return err
	}
	return fmt.Errorf("%w (%s)", f, err.Error())
}

// outcome finds out what became of a transaction whose connection broke during its commit.
func (d *postgres) outcome(ctx context.Context, tx *pgTx, broke error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for ctx.Err() == nil && !errors.Is(broke, syscall.ETIMEDOUT) {
		var status, life string
		err := d.reader.QueryRowContext(ctx, `SELECT coalesce(pg_xact_status($1::text::xid8), ''), `+serverLife, tx.id).Scan(&status, &life)
		if status == "aborted" {
			return broke
		}
		if status == "committed" && life == tx.life {
			return nil
		} else if status == "committed" || err != nil && !isAway(err) {
			// After a crash, the ID of a transaction that never reached the disk is given to another.
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	return unsure(broke)
}

func unsure(broke error) error { return fmt.Errorf("%w: %s", ErrCommitUnknown, broke.Error()) }
