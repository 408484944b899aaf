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

const (
	agentPID = 1
	// kthreaddPID is the parent of all kernel threads on Linux. gVisor has no kernel threads.
	kthreaddPID = 2
	// clockTick is the unit of the CPU times in /proc.
	clockTick = 10 * time.Millisecond
	// maxCmdline is how many bytes of a command line Inspect returns.
	maxCmdline = 1024
)

// VolumeServerPID is the guest agent's second process, if it has started one to serve volumes. PIDs leaves it out.
var VolumeServerPID atomic.Int64

var hasKernelThreads = sync.OnceValue(func() bool { return isKernelThread(kthreaddPID) })

func isKernelThread(pid int) bool {
	const pfKthread = 0x200000
	fields := statFields(pid)
	if len(fields) <= statFlags {
		return false
	}
	flags, _ := strconv.ParseUint(fields[statFlags], 10, 64)
	return flags&pfKthread != 0
}

// PIDs lists the user's processes in ascending order: every process except the guest agent's and the kernel's threads.
func PIDs() ([]int, error) {
	entries, err := os.ReadDir("/proc")

	// Reading this one list saves reading the stat file of nearly every kernel thread.
	var knownKernelThreads []string
	if hasKernelThreads() {
		knownKernelThreads = strings.Fields(readProc(kthreaddPID, "task/2/children"))
	}

	var pids []int
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == agentPID || int64(pid) == VolumeServerPID.Load() {
			continue
		}
		if hasKernelThreads() && (slices.Contains(knownKernelThreads, entry.Name()) || isKernelThread(pid)) {
			continue
		}
		pids = append(pids, pid)
	}
	slices.Sort(pids)
	return pids, err
}

// Info describes a running process.
type Info struct {
	Parent int
	UID    uint32
	// Argv is never empty. If the process has no command line, it holds the program's name.
	Argv []string
	// Tree is the name of the Tree that the process belongs to, or "".
	Tree string
}

// Inspect describes a process, or reports false if it has exited.
func Inspect(pid int) (Info, bool) {
	status := statusFields(pid)
	if state := status["State:"]; state == "" || state == "Z" {
		return Info{}, false
	}
	parent, _ := strconv.Atoi(status["PPid:"])
	uid, _ := strconv.ParseUint(status["Uid:"], 10, 32)
	info := Info{Parent: parent, UID: uint32(uid), Argv: []string{status["Name:"]}}

	if cmdline := strings.TrimRight(readProc(pid, "cmdline"), "\x00"); cmdline != "" {
		info.Argv = strings.Split(cmdline[:min(len(cmdline), maxCmdline)], "\x00")
	}
	if _, cgroup, ok := strings.Cut(readProc(pid, "cgroup"), "0::/"+userCgroup+"/"); ok {
		info.Tree, _, _ = strings.Cut(strings.TrimSpace(cgroup), "/")
	}
	return info, true
}

// HasHandler reports whether a process has installed a handler for the signal.
func HasHandler(pid int, sig unix.Signal) bool {
	caught, _ := strconv.ParseUint(statusFields(pid)["SigCgt:"], 16, 64)
	return caught&(1<<(sig-1)) != 0
}

// CPUTime returns the total CPU time of the given processes and of every process that has already been reaped.
func CPUTime(pids []int) time.Duration {
	var reaped unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &reaped)
	total := time.Duration(reaped.Utime.Nano() + reaped.Stime.Nano())

	for _, pid := range pids {
		fields := statFields(pid)
		if len(fields) <= statChildSystemTime {
			continue
		}
		for _, field := range fields[statUserTime : statChildSystemTime+1] {
			ticks, _ := strconv.Atoi(field)
			total += time.Duration(ticks) * clockTick
		}
	}
	return total
}
