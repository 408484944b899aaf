// Package cgroup puts a process, from its birth, under limits on CPU, memory
// and threads, with cgroup v1 or v2.
package cgroup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The controllers that are used.
const (
	CPU    = "cpu"
	Memory = "memory"
	Pids   = "pids"
)

// period is the span over which a CPU quota is counted, in microseconds.
const period = 100_000

// Group is one cgroup: under v2 one folder, and under v1 a folder for each
// controller. A controller that is missing from Dirs is not available.
type Group struct {
	V2   bool              `json:"v2"`
	Dirs map[string]string `json:"dirs"`
}

// Limits are hard limits.
type Limits struct {
	CPUs    float64
	Memory  int64
	Threads int
}

// Has reports whether the group can enforce a controller's limit.
func (g Group) Has(controller string) bool { return g.Dirs[controller] != "" }

// Child names a group below g. It does not create it.
func (g Group) Child(name string) Group {
	child := Group{V2: g.V2, Dirs: map[string]string{}}
	for controller, dir := range g.Dirs {
		child.Dirs[controller] = filepath.Join(dir, name)
	}
	return child
}

func (g Group) folders() []string {
	var dirs []string
	for _, dir := range g.Dirs {
		if !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

type setting struct {
	controller, file string
	value            any
	// optional settings exist only on some kernels.
	optional bool
}

func (g Group) settings(l Limits) []setting {
	quota := int64(l.CPUs * period)
	if g.V2 {
		return []setting{
			{CPU, "cpu.max", fmt.Sprint(quota, period), false},
			{Memory, "memory.max", l.Memory, false},
			{Memory, "memory.swap.max", 0, true},
			{Pids, "pids.max", l.Threads, false},
		}
	}
	// v1 refuses a quota above an ancestor's, which then binds anyway.
	if g.Has(CPU) {
		if outer := smallest(filepath.Dir(g.Dirs[CPU]), v1Quota); outer > 0 {
			quota = min(quota, outer)
		}
	}
	return []setting{
		{CPU, "cpu.cfs_period_us", period, false},
		{CPU, "cpu.cfs_quota_us", quota, false},
		{Memory, "memory.limit_in_bytes", l.Memory, false},
		{Memory, "memory.memsw.limit_in_bytes", l.Memory, true},
		{Pids, "pids.max", l.Threads, false},
	}
}

// Create makes the group with its limits.
func (g Group) Create(limits Limits) error {
	for _, dir := range g.folders() {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
	}
	for _, s := range g.settings(limits) {
		if !g.Has(s.controller) {
			continue
		}
		if err := write(g.Dirs[s.controller], s.file, fmt.Sprint(s.value)); err != nil && !s.optional {
			return err
		}
	}
	return nil
}

// Start calls start, which must fork with attr, so that the child is born in
// the group. Moving a whole process afterwards stalls the kernel for tens of
// milliseconds. Under v1 the calling thread joins the group, so it must be a
// disposable one.
func (g Group) Start(attr *syscall.SysProcAttr, start func() error) error {
	for _, dir := range g.folders() {
		if !g.V2 {
			if err := write(dir, "tasks", "0"); err != nil {
				return err
			}
			continue
		}
		f, err := os.Open(dir)
		if err != nil {
			return err
		}
		attr.UseCgroupFD = true
		attr.CgroupFD = int(f.Fd())
		return errors.Join(start(), f.Close())
	}
	return start()
}

// OOMKilled reports whether the kernel has killed a process at the memory limit.
func (g Group) OOMKilled() bool {
	file := "memory.oom_control"
	if g.V2 {
		file = "memory.events"
	}
	return g.Has(Memory) && field(g.Dirs[Memory], file, "oom_kill") > 0
}

// Remove deletes the group, waiting for its dying processes. It is harmless on one that is gone.
func (g Group) Remove(ctx context.Context) error {
	for _, dir := range g.folders() {
		for {
			err := unix.Rmdir(dir)
			if err == nil || errors.Is(err, fs.ErrNotExist) {
				break
			}
			if !errors.Is(err, unix.EBUSY) || ctx.Err() != nil {
				return fmt.Errorf("remove the cgroup %s: %w", dir, err)
			}
			time.Sleep(2 * time.Millisecond)
		}
	}
	return nil
}

func write(dir, file, value string) error {
	f, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}

func read(dir, file string) string {
	content, _ := os.ReadFile(filepath.Join(dir, file))
	return strings.TrimSpace(string(content))
}

// number is 0 for a file that is missing or says "max".
func number(dir, file string) int64 {
	n, _ := strconv.ParseInt(read(dir, file), 10, 64)
	return n
}

func field(dir, file, key string) int64 {
	for line := range strings.Lines(read(dir, file)) {
		if value, ok := strings.CutPrefix(line, key+" "); ok {
			n, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
			return n
		}
	}
	return 0
}
