package process

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// The standard descriptors.
const (
	stdin  = 0
	stdout = 1
	stderr = 2
)

var shells = []string{"sh", "ash", "bash", "dash", "fish", "ksh", "zsh"}

// processState has the facts that decide whether a process is idle.
type processState struct {
	parent int
	argv   []string
	// stopped is set if job control has suspended the process.
	stopped bool
	// foreground is set if the process is in its terminal's foreground process group.
	foreground bool
	// listening is set if the process has a socket that accepts connections.
	listening bool
	// files maps each open descriptor to what it refers to, such as "pipe:[7]".
	files map[int]string
	// auxv is the process's auxiliary vector. It has addresses that are randomized at each exec, so it is equal for
	// two processes if one was forked from the other and neither has run a new program since.
	auxv string
}

// processSet has the state of the user's processes, by PID.
type processSet map[int]*processState

// readProcessSet reads the state of the processes from /proc. It leaves out any that have exited.
func readProcessSet(pids []int) processSet {
	listeners := sync.OnceValue(allListeners)
	all := processSet{}
	for _, pid := range pids {
		state, alive := readProcessState(pid)
		if !alive {
			continue
		}
		for _, file := range state.files {
			if isSocket(file) && listeners()[file] {
				state.listening = true
			}
		}
		all[pid] = state
	}
	return all
}

func readProcessState(pid int) (state *processState, alive bool) {
	fields := statFields(pid)
	if len(fields) <= statThreads {
		return nil, false
	}
	// A process whose first thread has exited shows as a zombie, even while its other threads are running.
	if fields[statState] == "Z" && fields[statThreads] == "1" {
		return nil, false
	}

	parent, _ := strconv.Atoi(fields[statParent])
	return &processState{
		parent:     parent,
		argv:       strings.Split(strings.TrimRight(readProc(pid, "cmdline"), "\x00"), "\x00"),
		stopped:    fields[statState] == "T",
		foreground: fields[statGroup] == fields[statForegroundGroup],
		auxv:       readProc(pid, "auxv"),
		files:      maps.Collect(descriptors(pid)),
	}, true
}

// findIdle returns the processes that are known to be only waiting: for a request, a cell, a prompt or a keystroke.
func (all processSet) findIdle(kernels, residents []int) map[int]bool {
	idle := map[int]bool{}
	for pid, p := range all {
		waitsForUser := p.listening || p.stopped || p.isShellAtPrompt() ||
			slices.Contains(kernels, pid) || slices.Contains(residents, pid)
		if !waitsForUser {
			continue
		}
		// The process's ancestors, such as npm or a shell script, are only waiting for it to exit.
		for ancestor := pid; all[ancestor] != nil && !idle[ancestor]; ancestor = all[ancestor].parent {
			idle[ancestor] = true
		}
	}

	// Idleness spreads along pipes and to workers, until no more processes are affected.
	for changed := true; changed; {
		changed = false
		for pid := range all {
			if !idle[pid] && all.isFedByIdle(pid, idle, residents) {
				idle[pid] = true
				changed = true
			}
		}
	}
	return idle
}

// isFedByIdle reports whether a process gets its work from an idle process.
func (all processSet) isFedByIdle(pid int, idle map[int]bool, residents []int) bool {
	p := all[pid]
	input := p.files[stdin]

	// The process reads an idle process's output, as in `server | tee log`.
	for other := range idle {
		if isPipe(input) && all[other].files[stdout] == input {
			return true
		}
	}
	if !idle[p.parent] {
		return false
	}

	parent := all[p.parent]
	inheritedInput := input == parent.files[stdin]
	switch {
	case p.auxv != "" && p.auxv == parent.auxv:
		// The process is a worker that a server has forked.
		return true
	case inheritedInput && isPipe(input) && slices.Contains(residents, p.parent):
		// The parent is a launcher, which has passed a coding agent's prompts on to the program that answers them.
		return true
	case !inheritedInput && isSocket(input):
		// Node gives a child a socket where other programs give it a pipe.
		return true
	default:
		return p.hasPipeFrom(parent)
	}
}

// hasPipeFrom reports whether the process has a pipe over which its parent may send it work. That excludes the input
// that any child inherits, and the output that a parent collects from any child.
func (p *processState) hasPipeFrom(parent *processState) bool {
	for fd, file := range p.files {
		if !isPipe(file) || file == p.files[stdout] || file == p.files[stderr] || file == parent.files[stdin] {
			continue
		}
		for parentFD, parentFile := range parent.files {
			// A descriptor that was merely left open across exec has the same number in both processes.
			if parentFile == file && parentFD != fd {
				return true
			}
		}
	}
	return false
}

// isShellAtPrompt reports whether the process is an interactive shell that is running nothing in the foreground.
func (p *processState) isShellAtPrompt() bool {
	if !p.foreground {
		return false
	}
	program := strings.TrimPrefix(path.Base(p.argv[0]), "-") // A login shell's name starts with a dash.
	// An argument that is not an option would be a script or a command.
	hasOperand := slices.ContainsFunc(p.argv[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	return slices.Contains(shells, program) && !hasOperand
}
