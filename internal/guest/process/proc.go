package process

import (
	"os"
	"strconv"
	"strings"
)

// Indexes into the result of statFields. proc(5) numbers the same fields from 3.
const (
	statState           = 0
	statParent          = 1
	statGroup           = 2
	statForegroundGroup = 5
	statFlags           = 6
	// statUserTime is the first, and statChildSystemTime the last, of utime, stime, cutime and cstime.
	statUserTime        = 11
	statChildSystemTime = 14
	statThreads         = 17
)

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// readProc returns a file in a process's /proc directory, or "" if the process is gone.
func readProc(pid int, name string) string {
	content, _ := os.ReadFile(procPath(pid, name))
	return string(content)
}

// listProc lists a /proc directory whose entries are numbers, such as "fd" or "task".
func listProc(pid int, dir string) []int {
	entries, _ := os.ReadDir(procPath(pid, dir))
	numbers := make([]int, 0, len(entries))
	for _, entry := range entries {
		if number, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// statFields returns the fields of /proc/PID/stat that follow the program's name, which may itself contain spaces.
func statFields(pid int) []string {
	stat := readProc(pid, "stat")
	return strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
}

// statusFields maps each label in /proc/PID/status, with its colon, to the first value on its line.
func statusFields(pid int) map[string]string {
	status := map[string]string{}
	for line := range strings.Lines(readProc(pid, "status")) {
		if fields := strings.Fields(line); len(fields) >= 2 {
			status[fields[0]] = fields[1]
		}
	}
	return status
}
