package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
)

// endingSignals ask this program to end. Under nohup a hang-up does not, and listening for it would undo that.
var endingSignals = func() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	}
	return []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}
}()

// exitBrokenPipe is the status of a program that a closed pipe has ended.
const exitBrokenPipe = exitStatus(128 + syscall.SIGPIPE)

// interruptible returns a context that a signal ends, with that signal's exit status as the cause.
// No ending signal kills the process until the returned function is called.
func interruptible(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, endingSignals...)
	go func() {
		select {
		case received := <-signals:
			cancel(exitStatus(128 + received.(syscall.Signal))) //nolint:errcheck // on Linux it is
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		cancel(nil)
	}
}

// surviveClosedPipes makes a write to a closed stdout or stderr fail with EPIPE. It would otherwise kill the
// process before that could save a result or delete a sandbox.
func surviveClosedPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// readerGone reports whether a write failed because its pipe was closed or its terminal hung up.
func readerGone(err error) bool { return errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.EIO) }
