package gvisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/driver"
)

// tick is the unit of times in /proc on every Linux that gVisor supports.
const tick = 10 * time.Millisecond

// openMemory finds the file in which the sentry keeps all guest memory. Its
// size on disk is that memory, exactly, with or without a cgroup.
func openMemory(pid int) (*os.File, error) {
	fds, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, fd := range fds {
		if target, _ := os.Readlink(fd); strings.HasPrefix(target, "/memfd:runsc-memory ") {
			return os.OpenFile(fd, unix.O_PATH, 0)
		}
	}
	return nil, errors.Join(errors.New("the guest's memory cannot be measured"), err)
}

func (g *guest) Memory() (driver.Memory, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(g.memory.Fd()), &stat); err != nil {
		return driver.Memory{}, err
	}
	statm, err := os.ReadFile("/proc/" + strconv.Itoa(g.pid) + "/statm")
	if err != nil {
		return driver.Memory{}, err
	}
	var size, resident, shared int64
	if _, err := fmt.Sscan(string(statm), &size, &resident, &shared); err != nil {
		return driver.Memory{}, err
	}
	return driver.Memory{Guest: stat.Blocks * 512, Overhead: (resident - shared) * int64(os.Getpagesize())}, nil
}

// Load adds up the sentry and its descendants, which run the guest's code.
func (g *guest) Load() (driver.Load, error) {
	stats, err := filepath.Glob("/proc/[0-9]*/stat")
	if err != nil {
		return driver.Load{}, err
	}
	own, children := map[int]driver.Load{}, map[int][]int{}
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
		own[pid] = driver.Load{CPUTime: time.Duration(field(14)+field(15)+field(16)+field(17)) * tick, Threads: field(20)}
	}
	var total driver.Load
	for queue := []int{g.pid}; len(queue) > 0; queue = append(queue[1:], children[queue[0]]...) {
		total.CPUTime += own[queue[0]].CPUTime
		total.Threads += own[queue[0]].Threads
	}
	return total, nil
}
