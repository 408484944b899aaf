package process

import (
	"iter"
	"os"
	"strconv"
	"strings"
)

// TCPListeners returns the set of listening TCP sockets. Each is named as in /proc/PID/fd, such as "socket:[42]".
func TCPListeners() map[string]bool {
	const (
		stateColumn = 3
		inodeColumn = 9
		listening   = "0A"
	)
	sockets := map[string]bool{}
	for line := range strings.Lines(readProc(agentPID, "net/tcp") + readProc(agentPID, "net/tcp6")) {
		if fields := strings.Fields(line); len(fields) > inodeColumn && fields[stateColumn] == listening {
			sockets[socketName(fields[inodeColumn])] = true
		}
	}
	return sockets
}

// allListeners is like TCPListeners, but includes listening Unix sockets, such as those of tmux and ssh-agent.
func allListeners() map[string]bool {
	const (
		flagsColumn = 3
		inodeColumn = 6
		listening   = "00010000"
	)
	sockets := TCPListeners()
	for line := range strings.Lines(readProc(agentPID, "net/unix")) {
		if fields := strings.Fields(line); len(fields) > inodeColumn && fields[flagsColumn] == listening {
			sockets[socketName(fields[inodeColumn])] = true
		}
	}
	return sockets
}

func socketName(inode string) string { return "socket:[" + inode + "]" }

func isSocket(file string) bool { return strings.HasPrefix(file, "socket:") }

func isPipe(file string) bool { return strings.HasPrefix(file, "pipe:") }

func descriptorPath(pid, fd int) string { return procPath(pid, "fd/"+strconv.Itoa(fd)) }

// descriptors yields each open descriptor of a process, with what it refers to, such as "/etc/hosts" or "pipe:[7]".
func descriptors(pid int) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for _, fd := range listProc(pid, "fd") {
			file, err := os.Readlink(descriptorPath(pid, fd))
			if err == nil && !yield(fd, file) {
				return
			}
		}
	}
}

// HasOpen reports whether any process of the tree has any of the files open. The files are named as in /proc/PID/fd.
func (t *Tree) HasOpen(files map[string]bool) bool {
	pids, _ := t.members()
	for _, pid := range pids {
		for _, file := range descriptors(pid) {
			if files[file] {
				return true
			}
		}
	}
	return false
}
