package process

import (
	"context"
	"time"
)

// MemoryHeld returns the bytes that processes, in-memory file systems and the page cache hold. Unlike the figure that
// the runner measures, it leaves out freed pages which gVisor has not yet returned to the host.
func MemoryHeld() int64 {
	return counters("/proc/meminfo", "Active:", "Inactive:") << 10
}

// AwaitRelease waits, for a second at most, until exiting processes have freed their memory. A process's resident size
// drops to zero before its pages are freed, so the sign is that it has become a zombie or is gone.
func AwaitRelease(ctx context.Context, pids []int) {
	deadline := time.Now().Add(time.Second)
	for _, pid := range pids {
		for !hasExited(pid) && ctx.Err() == nil && time.Now().Before(deadline) {
			time.Sleep(2 * time.Millisecond)
		}
	}
}

func hasExited(pid int) bool {
	fields := statFields(pid)
	return len(fields) == 0 || fields[0] == "Z" || fields[0] == "X"
}
