// Command sentry is gVisor's kernel, with a quicker start.
package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/runsc/cli/sentrycli"
	"gvisor.dev/gvisor/runsc/gvisorbinaries"
)

// startTime is longer than a start takes, and than a short sandbox lives.
const startTime = 5 * time.Second

func main() {
	if boot := slices.Index(os.Args, "boot"); boot >= 0 {
		// It is nobody already. With this flag it drops its capabilities where it stands, and not by running itself
		// a second time. That way would keep one, if it still had it.
		const inPlace = "--apply-caps=true"
		if slices.Contains(os.Args, "--setup-root") && !slices.Contains(os.Args, inPlace) && dropPtrace() {
			os.Args = slices.Insert(os.Args, boot+1, inPlace)
		}
		// The first collection waits until the start is over, or the heap has 32 MB. What the start leaves is then given back.
		usual := debug.SetGCPercent(800)
		runtime.AddCleanup(new([64]byte), func(usual int) { debug.SetGCPercent(usual) }, usual)
		time.AfterFunc(startTime, debug.FreeOSMemory)
	}
	sentrycli.Main(&gvisorbinaries.GvisorSentry)
}

func dropPtrace() bool {
	header, sets := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, new([2]unix.CapUserData)
	if unix.Capget(header, &sets[0]) != nil {
		return false
	}
	for _, set := range []*uint32{&sets[0].Effective, &sets[0].Permitted, &sets[0].Inheritable} {
		*set &^= 1 << unix.CAP_SYS_PTRACE
	}
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(sets)), 0) //nolint:gosec // x/sys changes one thread
	return errno == 0
}
