package guest

import (
	"os"
	"os/signal"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The real-time signals that are free. C libraries and the Go runtime use the lower real-time signals.
const (
	firstFreeRealtimeSignal unix.Signal = 35
	lastRealtimeSignal      unix.Signal = 64
)

// protectFromSignals keeps a stray signal from killing the guest agent, which would stop the sandbox. It leaves no
// signal ignored, because children would inherit that.
func protectFromSignals(inVM bool) {
	signal.Notify(make(chan os.Signal, 1),
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGABRT, syscall.SIGPIPE)

	// Linux would let an unhandled signal kill PID 1 if it arrived while the first thread had it blocked. gVisor always
	// discards such a signal.
	if !inVM {
		removeUnusedHandlers()
	}
}

// removeUnusedHandlers makes commands start sooner. The Go runtime installs a handler for nearly every signal, and each
// child has to reset each of those with a system call, which is slow under gVisor.
func removeUnusedHandlers() {
	unused := []unix.Signal{
		unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGXCPU, unix.SIGXFSZ,
		unix.SIGVTALRM, unix.SIGWINCH, unix.SIGIO, unix.SIGPWR,
	}
	for sig := firstFreeRealtimeSignal; sig <= lastRealtimeSignal; sig++ {
		unused = append(unused, sig)
	}
	for _, sig := range unused {
		signal.Ignore(sig) // This is the only way to make the runtime give up a signal.
		setDefaultAction(sig)
	}
}

func setDefaultAction(sig unix.Signal) {
	const sigsetSize = 8
	var action [4]uint64 // A struct sigaction of zeros means SIG_DFL.
	//nolint:gosec // x/sys has no wrapper for sigaction.
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&action)), 0, sigsetSize, 0, 0)
}
