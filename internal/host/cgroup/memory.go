package cgroup

// unlimited is less than the number that v1 reports for "no limit", and more memory than any host has.
const unlimited = 1 << 60

// MemoryLimit returns the tightest memory limit on the group or its ancestors, or 0 if there is no limit.
func (g Group) MemoryLimit() int64 {
	if !g.Has(Memory) {
		return 0
	}
	return minOverAncestors(g.Dirs[Memory], g.memoryLimitOf)
}

// MemoryAvailable returns how much more memory the group can use, or 0 if there is no limit. The page cache counts
// as available, since the kernel can reclaim it.
func (g Group) MemoryAvailable() int64 {
	if !g.Has(Memory) {
		return 0
	}
	return minOverAncestors(g.Dirs[Memory], g.memoryAvailableOf)
}

// OOMKilled reports whether the kernel has killed a process of the group at the memory limit.
func (g Group) OOMKilled() bool {
	file := "memory.oom_control"
	if g.V2 {
		file = "memory.events"
	}
	return g.Has(Memory) && readKeyedInt(g.Dirs[Memory], file, "oom_kill") > 0
}

func (g Group) memoryLimitOf(dir string) int64 {
	file := "memory.limit_in_bytes"
	if g.V2 {
		file = "memory.max"
	}
	if limit := readInt(dir, file); limit < unlimited {
		return limit
	}
	return 0
}

func (g Group) memoryAvailableOf(dir string) int64 {
	limit := g.memoryLimitOf(dir)
	if limit == 0 {
		return 0
	}

	usageFile := "memory.usage_in_bytes"
	statPrefix := "total_"
	if g.V2 {
		usageFile = "memory.current"
		statPrefix = ""
	}
	available := limit - readInt(dir, usageFile)
	// The statistics are slow to read, and the page cache only matters when memory is getting scarce.
	if available < limit/2 {
		available += readKeyedInt(dir, "memory.stat", statPrefix+"inactive_file")
		available += readKeyedInt(dir, "memory.stat", statPrefix+"active_file")
	}
	// Zero would mean that there is no limit.
	return max(available, 1)
}
