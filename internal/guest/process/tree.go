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

// Tree is a process and all that descend from it. It is a cgroup, which setsid
// and double forks do not leave.
type Tree struct {
	PID int
	// Ended receives the wait status of the first process.
	Ended <-chan unix.WaitStatus

	dir    string
	memory *atomic.Int64
}

// Signal sends sig to every process of the tree.
func (t *Tree) Signal(sig unix.Signal) error {
	if sig == unix.SIGKILL {
		// Unlike a loop over PIDs, this wins against a process that keeps forking.
		return ignoreMissing(os.WriteFile(t.dir+"/cgroup.kill", []byte("1"), 0))
	}
	return t.signalEach(sig, func(int) bool { return true })
}

// SignalFollowers sends sig to the first process's group, but not to that process.
func (t *Tree) SignalFollowers(sig unix.Signal) error {
	return t.signalEach(sig, func(pid int) bool {
		group, err := unix.Getpgid(pid)
		return err == nil && group == t.PID && pid != t.PID
	})
}

func (t *Tree) signalEach(sig unix.Signal, chosen func(pid int) bool) error {
	pids, err := t.members()
	for _, pid := range pids {
		if chosen(pid) {
			_ = unix.Kill(pid, sig) // it may have ended meanwhile
		}
	}
	return err
}

func (t *Tree) members() ([]int, error) {
	list, err := os.ReadFile(t.dir + "/cgroup.procs")
	var pids []int
	for field := range strings.FieldsSeq(string(list)) {
		if pid, err := strconv.Atoi(field); err == nil && pid > 1 {
			pids = append(pids, pid)
		}
	}
	return pids, ignoreMissing(err)
}

// Release removes the cgroup and reports true, if no process is left in it.
func (t *Tree) Release() bool { return ignoreMissing(unix.Rmdir(t.dir)) == nil }

// AwaitEmpty gives the processes of a killed tree a moment to go.
func (t *Tree) AwaitEmpty() {
	for deadline := time.Now().Add(5 * time.Second); !t.Release() && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond)
	}
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) {
		return nil
	}
	return err
}
