// Command sentry is gVisor's kernel, with two changes that make it start faster.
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

// startupPeriod is longer than a start takes, and longer than a short-lived sandbox lives.
const startupPeriod = 5 * time.Second

func main() {
	if boot := slices.Index(os.Args, "boot"); boot >= 0 {
		avoidReexec(boot)
		delayGarbageCollection()
	}
	sentrycli.Main(&gvisorbinaries.GvisorSentry)
}

// avoidReexec makes the sentry drop its capabilities in the running process, instead of by executing itself a second
// time. That is enough here, because the process already runs as the user nobody. boot is the index of the boot
// subcommand in os.Args.
//
// Dropping in place would keep CAP_SYS_PTRACE if the process still had it, so that capability is dropped first.
func avoidReexec(boot int) {
	const dropInPlace = "--apply-caps=true"
	if !slices.Contains(os.Args, "--setup-root") || slices.Contains(os.Args, dropInPlace) {
		return
	}
	if dropPtraceCapability() {
		os.Args = slices.Insert(os.Args, boot+1, dropInPlace)
	}
}

// dropPtraceCapability removes CAP_SYS_PTRACE from every thread, and reports whether it succeeded.
func dropPtraceCapability() bool {
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	sets := new([2]unix.CapUserData)
	if unix.Capget(header, &sets[0]) != nil {
		return false
	}

	const ptrace = 1 << unix.CAP_SYS_PTRACE
	sets[0].Effective &^= ptrace
	sets[0].Permitted &^= ptrace
	sets[0].Inheritable &^= ptrace
	//nolint:gosec // unix.Capset would only change the calling thread
	_, _, errno := syscall.AllThreadsSyscall(
		unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(sets)), 0)
	return errno == 0
}

// delayGarbageCollection puts off the first collection until the heap reaches 32 MB or startupPeriod has passed. At the
// end of that period, the garbage of the start is returned to the host.
func delayGarbageCollection() {
	usual := debug.SetGCPercent(800)
	// The first collection frees this object, and its cleanup then restores the usual setting.
	sentinel := new([64]byte)
	runtime.AddCleanup(sentinel, func(percent int) { debug.SetGCPercent(percent) }, usual)
	time.AfterFunc(startupPeriod, debug.FreeOSMemory)
}
