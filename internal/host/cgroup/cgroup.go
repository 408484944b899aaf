// Package cgroup starts a process under hard limits on CPU, memory and threads, with cgroup v1 or v2. The server
// uses it to limit each runner together with the runner's guest.
package cgroup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The controllers that Paddock uses.
const (
	CPU    = "cpu"
	Memory = "memory"
	Pids   = "pids"
)

const (
	// cpuPeriod is the period over which a CPU quota is counted, in microseconds.
	cpuPeriod = 100_000
	// removeInterval is the wait between two attempts to remove a cgroup whose processes are still exiting.
	removeInterval = 2 * time.Millisecond
)

// Group is one cgroup. It is stored in each runner's config file.
type Group struct {
	V2 bool `json:"v2"`
	// Dirs maps each available controller to its directory. Under v2 all controllers share one directory.
	Dirs map[string]string `json:"dirs"`
}

// Limits are the hard limits of a group. Memory is in bytes.
type Limits struct {
	CPUs    float64
	Memory  int64
	Threads int
}

// Has reports whether the group can enforce the limit of a controller.
func (g Group) Has(controller string) bool { return g.Dirs[controller] != "" }

// Child returns the group with the given name below g, without creating it.
func (g Group) Child(name string) Group {
	child := Group{V2: g.V2, Dirs: map[string]string{}}
	for controller, dir := range g.Dirs {
		child.Dirs[controller] = filepath.Join(dir, name)
	}
	return child
}

func (g Group) distinctDirs() []string {
	var dirs []string
	for _, dir := range g.Dirs {
		if !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// Create creates the group and sets each limit whose controller is available.
func (g Group) Create(limits Limits) error {
	for _, dir := range g.distinctDirs() {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
	}

	for _, setting := range g.settings(limits) {
		if !g.Has(setting.controller) {
			continue
		}
		err := writeFile(g.Dirs[setting.controller], setting.file, fmt.Sprint(setting.value))
		if err != nil && !setting.optional {
			return err
		}
	}
	return nil
}

// setting is a value to write into one of a controller's files.
type setting struct {
	controller string
	file       string
	value      any
	// optional marks a file that only some kernels have.
	optional bool
}

func (g Group) settings(limits Limits) []setting {
	quota := int64(limits.CPUs * cpuPeriod)
	if g.V2 {
		return []setting{
			{controller: CPU, file: "cpu.max", value: fmt.Sprint(quota, cpuPeriod)},
			{controller: Memory, file: "memory.max", value: limits.Memory},
			{controller: Memory, file: "memory.swap.max", value: 0, optional: true},
			{controller: Pids, file: "pids.max", value: limits.Threads},
		}
	}

	// Cgroup v1 rejects a quota above an ancestor's quota. The ancestor's quota would apply in any case.
	if g.Has(CPU) {
		if inherited := minOverAncestors(filepath.Dir(g.Dirs[CPU]), v1Quota); inherited > 0 {
			quota = min(quota, inherited)
		}
	}
	return []setting{
		{controller: CPU, file: "cpu.cfs_period_us", value: cpuPeriod},
		{controller: CPU, file: "cpu.cfs_quota_us", value: quota},
		{controller: Memory, file: "memory.limit_in_bytes", value: limits.Memory},
		{controller: Memory, file: "memory.memsw.limit_in_bytes", value: limits.Memory, optional: true},
		{controller: Pids, file: "pids.max", value: limits.Threads},
	}
}

// v1Quota returns the CPU quota of a v1 cgroup, scaled to cpuPeriod. It is not positive if there is no quota.
func v1Quota(dir string) int64 {
	return readInt(dir, "cpu.cfs_quota_us") * cpuPeriod / max(readInt(dir, "cpu.cfs_period_us"), 1)
}

// Start calls fork, which must start a process with attr, and arranges that the process begins its life in the
// group. Moving a process into a cgroup afterwards would stall in the kernel for tens of milliseconds.
//
// Under v1 the calling thread itself joins the group, so call Start from thread.Disposable.
func (g Group) Start(attr *syscall.SysProcAttr, fork func() error) error {
	dirs := g.distinctDirs()
	if g.V2 && len(dirs) > 0 {
		dir, err := os.Open(dirs[0])
		if err != nil {
			return err
		}
		attr.UseCgroupFD = true
		attr.CgroupFD = int(dir.Fd())
		return errors.Join(fork(), dir.Close())
	}

	for _, dir := range dirs {
		// Thread ID 0 means the calling thread.
		if err := writeFile(dir, "tasks", "0"); err != nil {
			return err
		}
	}
	return fork()
}

// Remove deletes the group, and waits for processes that are still exiting. It succeeds if the group is already gone.
func (g Group) Remove(ctx context.Context) error {
	for _, dir := range g.distinctDirs() {
		if err := removeDir(ctx, dir); err != nil {
			return err
		}
	}
	return nil
}

func removeDir(ctx context.Context, dir string) error {
	for {
		err := unix.Rmdir(dir)
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if !errors.Is(err, unix.EBUSY) || ctx.Err() != nil {
			return fmt.Errorf("remove the cgroup %s: %w", dir, err)
		}
		time.Sleep(removeInterval)
	}
}
