package pod

import (
	"context"
	"log/slog"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// FenceCheckInterval is how often a pod checks its deadline, and so how long a runner can outlast the deadline.
const FenceCheckInterval = time.Second

// fence suspends the runner, and with it the guest's only network, when a deadline has passed. The server can then
// safely start the sandbox elsewhere.
//
// The server states each deadline on the pod's own clock, so neither a delayed message nor a wrong time of day can
// lengthen it.
type fence struct {
	// signal sends a signal to the runner.
	signal func(syscall.Signal)

	mu sync.Mutex
	// deadline is zero until the runner belongs to a sandbox.
	deadline time.Duration
	// fenced means that the runner is suspended.
	fenced bool
}

// bootClock returns the time since the node booted. Unlike Go's monotonic clock, it advances while the node sleeps.
func bootClock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // it fails only on a bad pointer
	return time.Duration(now.Nano())
}

func (f *fence) hasDeadline() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.deadline != 0
}

// extend moves the deadline later, never earlier, and resumes or suspends the runner accordingly.
func (f *fence) extend(deadline time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.deadline = max(f.deadline, deadline)
	f.enforceLocked()
}

// enforce suspends the runner if the deadline has passed.
func (f *fence) enforce() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.enforceLocked()
}

func (f *fence) enforceLocked() {
	expired := f.deadline != 0 && bootClock() >= f.deadline
	if expired == f.fenced {
		return
	}

	f.fenced = expired
	if expired {
		f.signal(syscall.SIGSTOP)
		slog.Warn("the server has not been heard from in time, so the sandbox has no network until the server is back")
	} else {
		f.signal(syscall.SIGCONT)
		slog.Info("the server is back, and the sandbox has its network again")
	}
}

// run enforces the deadline until ctx is canceled.
func (f *fence) run(ctx context.Context) {
	ticker := time.NewTicker(FenceCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			f.enforce()
		case <-ctx.Done():
			return
		}
	}
}
