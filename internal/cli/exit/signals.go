package exit

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// Signals are the signals that ask the CLI to stop. SIGHUP is left out under nohup, because listening for an ignored
// signal would enable it again.
var Signals = stopSignals()

func stopSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	}
	return []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}
}

// SignalNumber returns the number of a signal that os/signal has delivered.
func SignalNumber(received os.Signal) int {
	return int(received.(syscall.Signal)) //nolint:errcheck // on Linux every signal has this type
}

// Signaled returns the status that a shell reports for a program that the signal has killed.
func Signaled(received os.Signal) Status { return Status(128 + SignalNumber(received)) }

// Interruptible returns a context that any of Signals cancels, with the signal's Status as the cause. Until the caller
// calls stop, those signals do not kill the process, which leaves it time to clean up.
func Interruptible(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, Signals...)
	go func() {
		select {
		case received := <-signals:
			cancel(Signaled(received))
		case <-ctx.Done():
		}
	}()

	return ctx, func() {
		signal.Stop(signals)
		cancel(nil)
	}
}

// SurviveClosedPipes makes a write to a closed stdout or stderr fail with EPIPE. By default the write would kill the
// process before it could save a result or delete a sandbox.
func SurviveClosedPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }
