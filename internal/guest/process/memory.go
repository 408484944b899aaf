package process

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Under gVisor the runner measures memory and has the agent kill, and these do nothing.

// LimitMemory bounds what the user's processes hold, so that the kernel and the agent always have the rest.
func (t *Table) LimitMemory(limit int64) error {
	if t.memory == nil {
		return nil
	}
	t.memory.Store(limit)
	return os.WriteFile(t.dir+"/memory.max", strconv.AppendInt(nil, limit, 10), 0)
}

// MemoryUsed leaves out the cache of files, which gives way when it must.
func (t *Table) MemoryUsed() int64 {
	if t.memory == nil {
		return 0
	}
	return max(counters(t.dir+"/memory.stat", "anon", "shmem", "kernel_stack", "pagetables", "sock", "slab_unreclaimable"), 1)
}

// OutOfMemory explains, if the kernel has killed a process of the tree for memory.
func (t *Tree) OutOfMemory() string {
	if t.memory == nil || counters(t.dir+"/memory.events", "oom_kill") == 0 {
		return ""
	}
	return fmt.Sprintf("the largest process was killed, since %s", Exhausted(t.memory.Load()))
}

// Exhausted is the cause and the next step of a kill for memory.
func Exhausted(limit int64) string {
	return fmt.Sprintf("the sandbox ran out of memory at its limit of %d MiB; use less, or create a sandbox with more memory", limit>>20)
}

// counters adds up some lines of a cgroup's file.
func counters(file string, names ...string) (total int64) {
	content, _ := os.ReadFile(file)
	for _, name := range names {
		_, rest, _ := strings.Cut("\n"+string(content), "\n"+name+" ")
		var n int64
		_, _ = fmt.Sscan(rest, &n)
		total += n
	}
	return total
}
