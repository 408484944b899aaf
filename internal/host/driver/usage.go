package driver

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// clockTick is the unit of CPU times in /proc on every Linux that Paddock supports.
const clockTick = 10 * time.Millisecond

// The numbers of fields in proc_pid_stat(5).
const (
	statState           = 3
	statParent          = 4
	statUserTime        = 14
	statSystemTime      = 15
	statChildUserTime   = 16
	statChildSystemTime = 17
	statThreads         = 20
)

// PrivateMemory returns the resident memory of a process that no file backs, in bytes.
func PrivateMemory(pid int) (int64, error) {
	statm, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/statm")
	if err != nil {
		return 0, err
	}
	var size, resident, shared int64
	if _, err := fmt.Sscan(string(statm), &size, &resident, &shared); err != nil {
		return 0, fmt.Errorf("parse the memory use of process %d: %w", pid, err)
	}
	return (resident - shared) * int64(os.Getpagesize()), nil
}

// ProcessTreeLoad adds up the load of a process and all of its descendants.
func ProcessTreeLoad(rootPID int) (Load, error) {
	statFiles, err := filepath.Glob("/proc/[0-9]*/stat")
	if err != nil {
		return Load{}, fmt.Errorf("list processes: %w", err)
	}

	loads := map[int]Load{}
	children := map[int][]int{}
	for _, name := range statFiles {
		load, parent, ok := readStat(name)
		if !ok {
			continue
		}
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(name)))
		loads[pid] = load
		children[parent] = append(children[parent], pid)
	}

	var total Load
	queue := []int{rootPID}
	for len(queue) > 0 {
		pid := queue[0]
		queue = append(queue[1:], children[pid]...)
		total.CPUTime += loads[pid].CPUTime
		total.Threads += loads[pid].Threads
	}
	return total, nil
}

// readStat returns the load and the parent's PID from a /proc/PID/stat file. It reports false if the process has
// exited.
func readStat(name string) (load Load, parent int, ok bool) {
	content, err := os.ReadFile(name)
	if err != nil {
		return Load{}, 0, false
	}
	// The command's name comes before the state, in parentheses, and may itself contain spaces and parentheses.
	afterName := content[bytes.LastIndexByte(content, ')')+1:]
	fields := strings.Fields(string(afterName))
	if len(fields) <= statThreads-statState {
		return Load{}, 0, false
	}

	field := func(number int) int {
		value, _ := strconv.Atoi(fields[number-statState])
		return value
	}
	ticks := field(statUserTime) + field(statSystemTime) + field(statChildUserTime) + field(statChildSystemTime)
	return Load{CPUTime: time.Duration(ticks) * clockTick, Threads: field(statThreads)}, field(statParent), true
}
