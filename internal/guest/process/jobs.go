package process

import (
	"slices"
	"strconv"
	"strings"
	"sync"
)

// JobDetector finds work in progress among the user's processes, including work that no running command accounts for,
// such as a job started with nohup. The idle monitor does not pause a sandbox that has any. The zero value is ready to
// use.
type JobDetector struct {
	mu sync.Mutex
	// sleepers has each thread that was in a timed sleep at the last call of Count, with its count of wakeups then.
	sleepers map[int]string
}

// Count returns how many of the processes have work ahead of them. kernels are the processes of code contexts, and
// residents are those of coding agents.
//
// A process counts unless it is known to be waiting for something that would wake a paused sandbox, because wrongly
// pausing a job costs more than keeping an idle sandbox running.
func (d *JobDetector) Count(pids, kernels, residents []int) int {
	all := readProcessSet(pids)
	idle := all.findIdle(kernels, residents)

	d.mu.Lock()
	defer d.mu.Unlock()
	sleepers := map[int]string{}
	count := 0
	for pid := range all {
		// A coding agent's own timers are not work.
		sleeping := !slices.Contains(residents, pid) && d.isInLongSleep(pid, sleepers)
		if sleeping || !idle[pid] {
			count++
		}
	}
	d.sleepers = sleepers
	return count
}

// isInLongSleep reports whether a thread of the process has been in the same timed sleep since the last call of Count.
// Such a thread has something to do when it wakes. A server that polls sleeps too, but only briefly. isInLongSleep adds
// every sleeping thread to sleepers, for the next call to compare with.
func (d *JobDetector) isInLongSleep(pid int, sleepers map[int]string) bool {
	found := false
	for _, thread := range listProc(pid, "task") {
		wakeups, asleep := readTimedSleep(pid, thread)
		if !asleep {
			continue
		}
		sleepers[thread] = wakeups
		if d.sleepers[thread] == wakeups {
			found = true
		}
	}
	return found
}

// readTimedSleep reports whether a thread is in nanosleep, and if so how many times it has been woken before.
func readTimedSleep(pid, thread int) (wakeups string, asleep bool) {
	dir := "task/" + strconv.Itoa(thread) + "/"
	if !strings.Contains(readProc(pid, dir+"wchan"), "nanosleep") {
		return "", false
	}
	_, rest, _ := strings.Cut(readProc(pid, dir+"status"), "\nvoluntary_ctxt_switches:")
	wakeups, _, _ = strings.Cut(rest, "\n")
	return wakeups, wakeups != ""
}
