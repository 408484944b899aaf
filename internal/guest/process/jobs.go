package process

import (
	"path"
	"slices"
	"strings"
	"sync"
)

// Jobs finds work in progress among the user's processes, whether or not a command still stands for it.
// The zero value is ready.
type Jobs struct {
	mu sync.Mutex
	// sleepers has, for each thread that was in a timed sleep at the last look, how often it had been woken by then.
	sleepers map[int]string
}

// Count returns how many processes have work ahead of them. A process counts unless it is known to wait for something
// that would wake a paused sandbox, because wrongly stopping a job costs more than keeping a sandbox awake.
// kernels are the processes of code contexts, and residents those of coding agents.
func (j *Jobs) Count(pids, kernels, residents []int) int {
	all := observeAll(pids)
	waiting := all.waiting(kernels, residents)
	j.mu.Lock()
	defer j.mu.Unlock()
	sleepers := map[int]string{}
	count := 0
	for pid := range all {
		// A coding agent's own timers are no work.
		sleeps := !slices.Contains(residents, pid) && j.sleepsOn(pid, sleepers)
		if sleeps || !waiting[pid] {
			count++
		}
	}
	j.sleepers = sleepers
	return count
}

// sleepsOn reports whether a thread of the process has been in one timed sleep since the last look. Such a thread has
// something to do afterwards. A server that polls sleeps too, but only briefly. It adds the sleeping threads to now.
func (j *Jobs) sleepsOn(pid int, now map[int]string) bool {
	found := false
	for _, thread := range listNumbers(pid, "task") {
		if wakings, asleep := timedSleep(pid, thread); asleep {
			now[thread] = wakings
			found = found || j.sleepers[thread] == wakings
		}
	}
	return found
}

// observed is what decides whether a process only waits.
type observed struct {
	parent int
	argv   []string
	// stopped is set for a process that job control has suspended, and foreground if it has its terminal.
	stopped, foreground bool
	// listens is set if it has a socket that accepts connections.
	listens bool
	// files has what each descriptor refers to, such as "pipe:[7]".
	files map[int]string
	// image is the same for two processes if one is a fork of the other and neither has run a new program since.
	image string
}

// processes are the user's, by PID.
type processes map[int]*observed

// waiting returns the processes that are known to only wait: for a request, a cell, a prompt or a key.
func (all processes) waiting(kernels, residents []int) map[int]bool {
	waiting := map[int]bool{}
	for pid, p := range all {
		if !p.listens && !p.stopped && !p.isShellAtPrompt() && !slices.Contains(kernels, pid) &&
			!slices.Contains(residents, pid) {
			continue
		}
		// Its ancestors, such as npm or a shell script, wait for it to end.
		for ancestor := pid; all[ancestor] != nil && !waiting[ancestor]; ancestor = all[ancestor].parent {
			waiting[ancestor] = true
		}
	}
	for grown := true; grown; {
		grown = false
		for pid := range all {
			if !waiting[pid] && all.servesWaiting(pid, waiting, residents) {
				waiting[pid] = true
				grown = true
			}
		}
	}
	return waiting
}

// servesWaiting reports whether a process gets its work from a process that only waits.
func (all processes) servesWaiting(pid int, waiting map[int]bool, residents []int) bool {
	const stdin, stdout = 0, 1
	p := all[pid]
	input := p.files[stdin]
	for other := range waiting {
		if isPipe(input) && all[other].files[stdout] == input { // as in `server | tee log`
			return true
		}
	}
	if !waiting[p.parent] {
		return false
	}
	parent := all[p.parent]
	if p.image != "" && p.image == parent.image { // a worker that a server has forked
		return true
	}
	if input == parent.files[stdin] {
		// A launcher hands a coding agent's prompts on to the program that answers them.
		if isPipe(input) && slices.Contains(residents, p.parent) {
			return true
		}
	} else if strings.HasPrefix(input, "socket:") { // Node gives a child a socket where others give it a pipe
		return true
	}
	return p.hasPipeFrom(parent)
}

// hasPipeFrom reports whether a process shares a pipe with its parent, beyond the standard streams that any child
// inherits and the output that a parent collects from any child.
func (p *observed) hasPipeFrom(parent *observed) bool {
	const stdin, stdout, stderr = 0, 1, 2
	for fd, file := range p.files {
		if !isPipe(file) || file == p.files[stdout] || file == p.files[stderr] || file == parent.files[stdin] {
			continue
		}
		for parentFD, parentFile := range parent.files {
			// A descriptor that was merely left open has the same number in both.
			if parentFile == file && parentFD != fd {
				return true
			}
		}
	}
	return false
}

func isPipe(file string) bool { return strings.HasPrefix(file, "pipe:") }

var shells = []string{"sh", "ash", "bash", "dash", "fish", "ksh", "zsh"}

// isShellAtPrompt reports whether the process is an interactive shell that runs nothing in the foreground.
func (p *observed) isShellAtPrompt() bool {
	if !p.foreground || !slices.Contains(shells, strings.TrimPrefix(path.Base(p.argv[0]), "-")) {
		return false
	}
	// A script or a command would be an argument that is no option.
	return !slices.ContainsFunc(p.argv[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") })
}
