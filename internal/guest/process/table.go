// Package process starts, finds, kills and reaps the guest's processes.
package process

import (
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// work is the cgroup of all the user's processes. The agent stays outside it,
// so it keeps answering when they have used up their limit.
const work = "work"

// Table is the parent of every process. Being PID 1, it must reap them all, so
// nothing else in the agent may wait for a child.
type Table struct {
	dir string
	// memory is the limit, where the guest's own kernel enforces one.
	memory *atomic.Int64

	mu      sync.Mutex
	waiting map[int]chan<- unix.WaitStatus
	// thawed is nil unless the processes are frozen, and closes when they no longer are.
	thawed chan struct{}
}

// NewTable starts reaping, and makes its cgroups under cgroupDir.
// ownKernel says that it is Linux, which has a memory controller.
func NewTable(cgroupDir string, ownKernel bool) (*Table, error) {
	t := &Table{dir: cgroupDir + "/" + work, waiting: map[int]chan<- unix.WaitStatus{}}
	if err := os.WriteFile(cgroupDir+"/cgroup.subtree_control", []byte("+pids"), 0); err != nil {
		return nil, fmt.Errorf("enable the pids controller: %w", err)
	}
	if err := os.Mkdir(t.dir, 0o755); err != nil {
		return nil, err
	}
	if ownKernel {
		t.memory = new(atomic.Int64)
		// Each tree too, since that is where a kill is counted.
		for _, dir := range []string{cgroupDir, t.dir} {
			if err := os.WriteFile(dir+"/cgroup.subtree_control", []byte("+memory"), 0); err != nil {
				return nil, fmt.Errorf("enable the memory controller: %w", err)
			}
		}
	}
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, unix.SIGCHLD)
	go func() {
		for range ended {
			t.reap()
		}
	}()
	return t, nil
}

// Limit bounds the user's processes and threads.
func (t *Table) Limit(n int) error {
	return os.WriteFile(t.dir+"/pids.max", []byte(strconv.Itoa(n)), 0)
}

func (t *Table) reap() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if err == unix.EINTR {
			continue
		}
		if pid <= 0 {
			return
		}
		if waiter, ok := t.waiting[pid]; ok {
			delete(t.waiting, pid)
			waiter <- status
		}
	}
}

// Start runs a program as the first process of a new tree.
func (t *Table) Start(name, program string, argv []string, attr *syscall.ProcAttr) (*Tree, error) {
	ended := make(chan unix.WaitStatus, 1)
	tree := &Tree{Ended: ended, dir: t.dir + "/" + name, memory: t.memory}
	if err := os.Mkdir(tree.dir, 0o755); err != nil {
		return nil, err
	}
	fd, err := unix.Open(tree.dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		tree.Release()
		return nil, err
	}
	defer unix.Close(fd)
	attr.Sys.UseCgroupFD = true
	attr.Sys.CgroupFD = fd

	// Held across the fork, or the child could be reaped before anyone waits for it.
	t.lockThawed()
	defer t.mu.Unlock()
	if tree.PID, err = syscall.ForkExec(program, argv, attr); err != nil {
		tree.Release()
		return nil, err
	}
	t.waiting[tree.PID] = ended
	return tree, nil
}
