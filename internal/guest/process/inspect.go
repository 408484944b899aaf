package process

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Info describes a live process.
type Info struct {
	Parent int
	UID    uint32
	// Argv is never empty.
	Argv []string
	// Tree is the name of the tree that holds the process, if any.
	Tree string
}

// hasKernelThreads is true of Linux, where the second process is the parent of them all.
var hasKernelThreads = sync.OnceValue(func() bool { return isKernelThread(2) })

func isKernelThread(pid int) bool {
	const flag = 0x200000 // PF_KTHREAD
	fields := statFields(pid)
	if len(fields) < 7 {
		return false
	}
	flags, _ := strconv.ParseUint(fields[6], 10, 64)
	return flags&flag != 0
}

// statFields are those that follow the name.
func statFields(pid int) []string {
	stat := read(pid, "stat")
	return strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
}

// statusOf has the first value of each line, by its label.
func statusOf(pid int) map[string]string {
	status := map[string]string{}
	for line := range strings.Lines(read(pid, "status")) {
		if fields := strings.Fields(line); len(fields) >= 2 {
			status[fields[0]] = fields[1]
		}
	}
	return status
}

// Helper is a second process of the agent's, if it has one.
var Helper atomic.Int64

// PIDs lists every process but the agent's and the kernel's own, in order.
func PIDs() ([]int, error) {
	entries, err := os.ReadDir("/proc")
	var pids []int
	var known []string // which spares a look at each
	if hasKernelThreads() {
		known = strings.Fields(read(2, "task/2/children"))
	}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != 1 && int64(pid) != Helper.Load() && !slices.Contains(known, entry.Name()) && (!hasKernelThreads() || !isKernelThread(pid)) {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids, err
}

// read returns "" for a process that has gone.
func read(pid int, file string) string {
	content, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + file)
	return string(content)
}

// listNumbers lists a directory of a process whose names are numbers, such as "fd" or "task".
func listNumbers(pid int, dir string) []int {
	entries, _ := os.ReadDir("/proc/" + strconv.Itoa(pid) + "/" + dir)
	numbers := make([]int, 0, len(entries))
	for _, entry := range entries {
		if number, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// Resident is the memory that a process holds, in bytes.
func Resident(pid int) int64 {
	fields := strings.Fields(read(pid, "statm"))
	if len(fields) < 2 {
		return 0
	}
	pages, _ := strconv.ParseInt(fields[1], 10, 64)
	return pages * int64(os.Getpagesize())
}

// Catches reports whether a process has a handler for sig.
func Catches(pid int, sig unix.Signal) bool {
	caught, _ := strconv.ParseUint(statusOf(pid)["SigCgt:"], 16, 64)
	return caught&(1<<(sig-1)) != 0
}

// CPUTime adds up that of some processes, and of all that have been reaped.
func CPUTime(pids []int) time.Duration {
	var reaped unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &reaped)
	total := time.Duration(reaped.Utime.Nano() + reaped.Stime.Nano())
	for _, pid := range pids {
		if fields := statFields(pid); len(fields) >= 15 {
			for _, field := range fields[11:15] { // utime, stime, cutime and cstime
				ticks, _ := strconv.Atoi(field)
				total += time.Duration(ticks) * 10 * time.Millisecond
			}
		}
	}
	return total
}

// Inspect describes a process, or reports false if it has ended.
func Inspect(pid int) (Info, bool) {
	status := statusOf(pid)
	if state := status["State:"]; state == "" || state == "Z" {
		return Info{}, false
	}
	info := Info{Argv: []string{status["Name:"]}}
	info.Parent, _ = strconv.Atoi(status["PPid:"])
	uid, _ := strconv.ParseUint(status["Uid:"], 10, 32)
	info.UID = uint32(uid)
	if line := strings.TrimRight(read(pid, "cmdline"), "\x00"); line != "" {
		info.Argv = strings.Split(line[:min(len(line), 1024)], "\x00")
	}
	if _, tree, ok := strings.Cut(read(pid, "cgroup"), "0::/"+work+"/"); ok {
		info.Tree, _, _ = strings.Cut(strings.TrimSpace(tree), "/")
	}
	return info, true
}
