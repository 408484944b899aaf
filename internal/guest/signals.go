package guest

import (
	"os"
	"os/signal"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// shieldFromSignals keeps a stray signal from ending the agent, and leaves its children with none ignored.
func shieldFromSignals(ownKernel bool) {
	// Caught rather than ignored, because children would inherit an ignore.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGABRT, syscall.SIGPIPE)

	// Go catches the rest too, and has each child put them back with a system call apiece.
	// gVisor drops any that PID 1 leaves at its default. Linux lets one kill it that comes while its first thread has it blocked.
	if ownKernel {
		return
	}
	const firstFree, last = 35, 64 // C libraries and Go use the real-time signals below
	unused := []unix.Signal{unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGXCPU, unix.SIGXFSZ, unix.SIGVTALRM, unix.SIGWINCH, unix.SIGIO, unix.SIGPWR}
	for sig := unix.Signal(firstFree); sig <= last; sig++ {
		unused = append(unused, sig)
	}
	for _, sig := range unused {
		signal.Ignore(sig) // the only way to have Go let go of it
		var byDefault [4]uint64
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&byDefault)), 0, 8, 0, 0) //nolint:gosec // x/sys has no sigaction
	}
}
