package process

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// In a microVM, the guest's kernel enforces the memory limit with a cgroup. gVisor has no memory controller, so there
// the runner measures the guest's memory from outside, and asks the guest agent to kill processes.

// LimitMemory limits the memory of the user's processes, so that the kernel and the guest agent always have the rest.
// It does nothing under gVisor.
func (t *Table) LimitMemory(limit int64) error {
	if t.memoryLimit == nil {
		return nil
	}
	t.memoryLimit.Store(limit)
	return os.WriteFile(t.dir+"/memory.max", strconv.AppendInt(nil, limit, 10), 0)
}

// MemoryUsed returns the bytes that the user's processes use, not counting the page cache, which the kernel can
// reclaim. It returns 0 under gVisor, and only then.
func (t *Table) MemoryUsed() int64 {
	if t.memoryLimit == nil {
		return 0
	}
	used := sumCounters(t.dir+"/memory.stat", "anon", "shmem", "kernel_stack", "pagetables", "sock", "slab_unreclaimable")
	return max(used, 1)
}

// OutOfMemoryNotice returns an explanation for the user if the kernel's OOM killer has killed a process of the tree,
// and otherwise "". It always returns "" under gVisor.
func (t *Tree) OutOfMemoryNotice() string {
	if t.memoryLimit == nil || sumCounters(t.dir+"/memory.events", "oom_kill") == 0 {
		return ""
	}
	return "the largest process was killed because " + OutOfMemoryReason(t.memoryLimit.Load())
}

// OutOfMemoryReason returns the end of the notice for a process that was killed for lack of memory.
func OutOfMemoryReason(limit int64) string {
	return fmt.Sprintf(
		"the sandbox ran out of memory at its limit of %d MiB; use less, or create a sandbox with more memory", limit>>20)
}

// ResidentMemory returns a process's resident set size in bytes, or 0 if the process is exiting or gone.
func ResidentMemory(pid int) int64 {
	fields := strings.Fields(readProc(pid, "statm"))
	if len(fields) < 2 {
		return 0
	}
	pages, _ := strconv.ParseInt(fields[1], 10, 64)
	return pages * int64(os.Getpagesize())
}

// MemoryHeld returns the bytes that processes, in-memory file systems and the page cache hold. Unlike the figure that
// the runner measures, it leaves out freed pages which gVisor has not yet returned to the host.
func MemoryHeld() int64 {
	return sumCounters("/proc/meminfo", "Active:", "Inactive:") << 10
}

// AwaitRelease waits, for a second at most, until exiting processes have freed their memory. A process's resident size
// drops to zero before its pages are freed, so the sign is that it has become a zombie or is gone.
func AwaitRelease(ctx context.Context, pids []int) {
	deadline := time.Now().Add(time.Second)
	for _, pid := range pids {
		for !hasExited(pid) && ctx.Err() == nil && time.Now().Before(deadline) {
			time.Sleep(exitPollInterval)
		}
	}
}

func hasExited(pid int) bool {
	fields := statFields(pid)
	return len(fields) == 0 || fields[statState] == "Z" || fields[statState] == "X"
}

// sumCounters adds up the named counters in a file whose lines are "NAME VALUE". A missing counter counts as 0.
func sumCounters(file string, names ...string) int64 {
	content, _ := os.ReadFile(file)
	var total int64
	for _, name := range names {
		_, rest, _ := strings.Cut("\n"+string(content), "\n"+name+" ")
		var value int64
		_, _ = fmt.Sscan(rest, &value)
		total += value
	}
	return total
}
