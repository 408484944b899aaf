package driver

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// tick is the unit of times in /proc on every Linux that Paddock supports.
const tick = 10 * time.Millisecond

// PrivateMemory is what a process holds that is in no file.
func PrivateMemory(pid int) (int64, error) {
	statm, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/statm")
	if err != nil {
		return 0, err
	}
	var size, resident, shared int64
	_, err = fmt.Sscan(string(statm), &size, &resident, &shared)
	return (resident - shared) * int64(os.Getpagesize()), err
}

// LoadOf adds up a process and its descendants.
func LoadOf(root int) (Load, error) {
	stats, err := filepath.Glob("/proc/[0-9]*/stat")
	if err != nil {
		return Load{}, err
	}
	own := map[int]Load{}
	children := map[int][]int{}
	for _, name := range stats {
		content, err := os.ReadFile(name)
		fields := strings.Fields(string(content[strings.LastIndexByte(string(content), ')')+1:]))
		if err != nil || len(fields) < 18 {
			continue
		}
		// Numbered as in proc_pid_stat(5).
		field := func(n int) int { value, _ := strconv.Atoi(fields[n-3]); return value }
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(name)))
		children[field(4)] = append(children[field(4)], pid)
		own[pid] = Load{CPUTime: time.Duration(field(14)+field(15)+field(16)+field(17)) * tick, Threads: field(20)}
	}
	var total Load
	for queue := []int{root}; len(queue) > 0; queue = append(queue[1:], children[queue[0]]...) {
		total.CPUTime += own[queue[0]].CPUTime
		total.Threads += own[queue[0]].Threads
	}
	return total, nil
}
