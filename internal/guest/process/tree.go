package process

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// killTimeout is how long AwaitEmpty waits for killed processes to exit.
	killTimeout      = 5 * time.Second
	exitPollInterval = 2 * time.Millisecond
)

// Tree is a process and all of its descendants. It is a cgroup, so a process cannot escape it with setsid or a double
// fork.
type Tree struct {
	// PID is the first process.
	PID int
	// Exited receives the wait status of the first process. Other processes of the tree may still be running then.
	Exited <-chan unix.WaitStatus

	dir string
	// memoryLimit is shared with the Table.
	memoryLimit *atomic.Int64
}

// Signal sends a signal to every process of the tree.
func (t *Tree) Signal(sig unix.Signal) error {
	if sig == unix.SIGKILL {
		// Unlike a loop over the PIDs, cgroup.kill cannot be outrun by a process that keeps forking.
		return ignoreRemoved(os.WriteFile(t.dir+"/cgroup.kill", []byte("1"), 0))
	}
	return t.signalMatching(sig, func(int) bool { return true })
}

// SignalGroupExceptLeader sends a signal to the first process's process group, but not to the first process itself.
func (t *Tree) SignalGroupExceptLeader(sig unix.Signal) error {
	return t.signalMatching(sig, func(pid int) bool {
		group, err := unix.Getpgid(pid)
		return err == nil && group == t.PID && pid != t.PID
	})
}

func (t *Tree) signalMatching(sig unix.Signal, matches func(pid int) bool) error {
	pids, err := t.members()
	for _, pid := range pids {
		if matches(pid) {
			_ = unix.Kill(pid, sig) // The process may have exited meanwhile.
		}
	}
	return err
}

// members lists the processes of the tree.
func (t *Tree) members() ([]int, error) {
	list, err := os.ReadFile(t.dir + "/cgroup.procs")
	var pids []int
	for field := range strings.FieldsSeq(string(list)) {
		if pid, err := strconv.Atoi(field); err == nil && pid > agentPID {
			pids = append(pids, pid)
		}
	}
	return pids, ignoreRemoved(err)
}

// RemoveIfEmpty removes the tree's cgroup unless a process is left in it, and reports whether the cgroup is gone.
func (t *Tree) RemoveIfEmpty() bool { return ignoreRemoved(unix.Rmdir(t.dir)) == nil }

// AwaitEmpty waits up to killTimeout for the processes of a killed tree to exit, and removes its cgroup if they do.
func (t *Tree) AwaitEmpty() {
	deadline := time.Now().Add(killTimeout)
	for !t.RemoveIfEmpty() && time.Now().Before(deadline) {
		time.Sleep(exitPollInterval)
	}
}

// ignoreRemoved returns nil for the errors that mean that a cgroup has already been removed.
func ignoreRemoved(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) {
		return nil
	}
	return err
}
