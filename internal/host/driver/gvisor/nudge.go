package gvisor

import (
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// nudge spares a guest that has just started up to 20 ms of standing still.
//
// A small sentry's CPUs are all held by goroutines in blocking system calls by
// then. Go's monitor thread frees them at its second look, but after the long
// computation of a start it looks only every 10 ms. SIGURG, which a Go program
// takes for its scheduler's own, cuts that sleep short and does nothing else.
func nudge(sentry int) {
	entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", sentry))
	var threads []int
	for _, entry := range entries {
		if id, err := strconv.Atoi(entry.Name()); err == nil && id != sentry {
			threads = append(threads, id)
		}
	}
	if len(threads) == 0 {
		return
	}
	monitor := slices.Min(threads) // the first that the runtime starts
	for range 4 {
		_ = unix.Tgkill(sentry, monitor, unix.SIGURG)
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 100_000}, nil)
	}
}
