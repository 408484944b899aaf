package cgroup

import "path/filepath"

// unlimited is less than what v1 reports for no limit, and more than any host has.
const unlimited = 1 << 60

// smallest returns the least positive value that dir and its ancestors have, or 0.
func smallest(dir string, value func(dir string) int64) int64 {
	var least int64
	for ; isGroup(dir); dir = filepath.Dir(dir) {
		if n := value(dir); n > 0 && (least == 0 || n < least) {
			least = n
		}
	}
	return least
}

func v1Quota(dir string) int64 {
	return number(dir, "cpu.cfs_quota_us") * period / max(number(dir, "cpu.cfs_period_us"), 1)
}

func (g Group) limit(dir string) int64 {
	file := "memory.limit_in_bytes"
	if g.V2 {
		file = "memory.max"
	}
	if limit := number(dir, file); limit < unlimited {
		return limit
	}
	return 0
}

// MemoryLimit is the tightest limit on the group, or 0 if there is none.
func (g Group) MemoryLimit() int64 {
	if !g.Has(Memory) {
		return 0
	}
	return smallest(g.Dirs[Memory], g.limit)
}

// MemoryRoom is how much more the group can take, counting cached files as
// free, or 0 if it has no limit.
func (g Group) MemoryRoom() int64 {
	if !g.Has(Memory) {
		return 0
	}
	usage := "memory.usage_in_bytes"
	prefix := "total_"
	if g.V2 {
		usage = "memory.current"
		prefix = ""
	}
	return smallest(g.Dirs[Memory], func(dir string) int64 {
		limit := g.limit(dir)
		if limit == 0 {
			return 0
		}
		room := limit - number(dir, usage)
		if room < limit/2 { // the statistics are slow to read, and matter only now
			room += field(dir, "memory.stat", prefix+"inactive_file") + field(dir, "memory.stat", prefix+"active_file")
		}
		return max(room, 1)
	})
}
