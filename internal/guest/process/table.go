// Package process starts, inspects, limits, freezes, kills and reaps the processes in a sandbox. It runs in the guest
// agent, and works through /proc and the guest's own cgroups.
package process

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// userCgroup is the cgroup that contains all of the user's processes. The guest agent stays outside it, so that it
// keeps answering when they have reached a limit or are frozen.
const userCgroup = "work"

// Table starts processes and reaps them. The guest agent is PID 1, so the table must reap every child, orphans
// included. Nothing else in the guest agent may wait for a child, which rules out package os/exec.
type Table struct {
	// dir is the directory of userCgroup.
	dir string
	// memoryLimit is nil under gVisor, which has no memory controller.
	memoryLimit *atomic.Int64

	mu sync.Mutex
	// waiters has the channel for the wait status of each running tree's first process, by PID.
	waiters map[int]chan<- unix.WaitStatus
	// thawed is nil unless the processes are frozen. Thaw closes it.
	thawed chan struct{}
}

// NewTable creates the user's cgroup under cgroupDir, and starts reaping children. inVM says that the guest is a
// microVM, whose Linux kernel has a memory controller.
func NewTable(cgroupDir string, inVM bool) (*Table, error) {
	t := &Table{dir: cgroupDir + "/" + userCgroup, waiters: map[int]chan<- unix.WaitStatus{}}
	if err := enableController(cgroupDir, "pids"); err != nil {
		return nil, err
	}
	if err := os.Mkdir(t.dir, 0o755); err != nil {
		return nil, err
	}
	if inVM {
		t.memoryLimit = new(atomic.Int64)
		// Each tree needs the controller too, so that an OOM kill can be traced to its command.
		for _, dir := range []string{cgroupDir, t.dir} {
			if err := enableController(dir, "memory"); err != nil {
				return nil, err
			}
		}
	}

	childExited := make(chan os.Signal, 1)
	signal.Notify(childExited, unix.SIGCHLD)
	go func() {
		for range childExited {
			t.reap()
		}
	}()
	return t, nil
}

// enableController makes a controller available to the children of a cgroup.
func enableController(dir, controller string) error {
	if err := os.WriteFile(dir+"/cgroup.subtree_control", []byte("+"+controller), 0); err != nil {
		return fmt.Errorf("enable the %s controller: %w", controller, err)
	}
	return nil
}

// LimitProcesses limits the total number of the user's processes and threads.
func (t *Table) LimitProcesses(limit int) error {
	return os.WriteFile(t.dir+"/pids.max", []byte(strconv.Itoa(limit)), 0)
}

// reap collects every child that has exited, and passes each status on to whoever is waiting for it.
func (t *Table) reap() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if pid <= 0 {
			return
		}
		if waiter, ok := t.waiters[pid]; ok {
			delete(t.waiters, pid)
			waiter <- status
		}
	}
}

// ExecError means that Start failed in fork or exec, as opposed to in setting up the tree's cgroup.
type ExecError struct{ Err error }

func (e *ExecError) Error() string { return e.Err.Error() }

func (e *ExecError) Unwrap() error { return e.Err }

// Start runs a program as the first process of a new Tree with the given name. If the user's processes are frozen, it
// waits until they are thawed.
func (t *Table) Start(name, program string, argv []string, attr *syscall.ProcAttr) (*Tree, error) {
	exited := make(chan unix.WaitStatus, 1)
	tree := &Tree{Exited: exited, dir: t.dir + "/" + name, memoryLimit: t.memoryLimit}
	if err := os.Mkdir(tree.dir, 0o755); err != nil {
		return nil, err
	}
	cgroupFD, err := unix.Open(tree.dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		tree.RemoveIfEmpty()
		return nil, fmt.Errorf("open the cgroup %s: %w", tree.dir, err)
	}
	defer unix.Close(cgroupFD)
	attr.Sys.UseCgroupFD = true
	attr.Sys.CgroupFD = cgroupFD

	// The lock is held across the fork, so that the child cannot be reaped before its waiter is registered.
	t.lockWhenThawed()
	defer t.mu.Unlock()
	tree.PID, err = syscall.ForkExec(program, argv, attr)
	if err != nil {
		tree.RemoveIfEmpty()
		return nil, &ExecError{Err: err}
	}
	t.waiters[tree.PID] = exited
	return tree, nil
}
