package pod

import (
	"context"
	"log/slog"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Tick bounds how long a runner outlasts its lease.
const Tick = time.Second

// lease stops the runner, and with it the guest's only network, while control has not been heard from. Control states
// its end by the pod's own clock, so neither a late message nor a wrong time of day can lengthen it.
type lease struct {
	signal func(syscall.Signal)

	mu sync.Mutex
	// until is zero for a runner that is no sandbox's yet.
	until  time.Duration
	lapsed bool
}

// clock goes on while the host sleeps.
func clock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // it fails only on a bad pointer
	return time.Duration(now.Nano())
}

func (l *lease) granted() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.until != 0
}

func (l *lease) extend(_ context.Context, until time.Duration) (struct{}, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.until = max(l.until, until)
	switch lapsed := l.until != 0 && clock() >= l.until; {
	case lapsed == l.lapsed:
	case lapsed:
		l.signal(syscall.SIGSTOP)
		l.lapsed = true
		slog.Warn("the lease has run out, so the sandbox has no network until control renews it")
	default:
		l.signal(syscall.SIGCONT)
		l.lapsed = false
		slog.Info("the lease has been renewed")
	}
	return struct{}{}, nil
}

func (l *lease) keep(ctx context.Context) {
	for ticker := time.NewTicker(Tick); ctx.Err() == nil; <-ticker.C {
		_, _ = l.extend(ctx, 0)
	}
}
