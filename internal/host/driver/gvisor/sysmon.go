package gvisor

import (
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// wakeSysmon saves a guest that has just started from a stall of up to 20 ms.
//
// At that point all the Ps of a small sentry's Go scheduler are held by goroutines in blocking system calls. The
// runtime's sysmon thread frees a P the second time that it sees the P blocked, but after the long computation of a
// start sysmon wakes only every 10 ms. SIGURG cuts that sleep short. It has no other effect, because a Go program
// takes SIGURG for a signal from its own scheduler.
func wakeSysmon(sentryPID int) {
	entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", sentryPID))
	var threads []int
	for _, entry := range entries {
		if id, err := strconv.Atoi(entry.Name()); err == nil && id != sentryPID {
			threads = append(threads, id)
		}
	}
	if len(threads) == 0 {
		return
	}

	// Sysmon is the first thread that the Go runtime starts.
	sysmon := slices.Min(threads)
	for range 4 {
		_ = unix.Tgkill(sentryPID, sysmon, unix.SIGURG)
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 100_000}, nil)
	}
}
