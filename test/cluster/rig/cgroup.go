package rig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/paddock-run/paddock/test/harness"
)

const cgroupRoot = "/sys/fs/cgroup"

func unified() bool {
	_, err := os.Stat(filepath.Join(cgroupRoot, "cgroup.controllers"))
	return err == nil
}

// cgroupParents says where a cluster's cgroups go: under the caller's own, in each hierarchy of version 1.
// In version 2 only the root may have both processes and children with controllers.
func cgroupParents() (parents []string, err error) {
	if unified() {
		return []string{cgroupRoot}, nil
	}
	own, err := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(own)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); fields[1] != "" {
			parents = append(parents, filepath.Join(cgroupRoot, strings.TrimPrefix(fields[1], "name="), fields[2]))
		}
	}
	return parents, err
}

// makeCgroup makes one that has all that its parent has.
func makeCgroup(dir string) error {
	if err := os.Mkdir(dir, 0o755); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	parent := filepath.Dir(dir)
	if unified() {
		if err := os.WriteFile(
			filepath.Join(parent, "cgroup.subtree_control"),
			[]byte("+cpu +cpuset +memory +pids"),
			0,
		); err != nil {
			return fmt.Errorf("%w; a kubelet needs the cpu, cpuset, memory and pids controllers", err)
		}
		return nil
	}
	for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
		if value, err := os.ReadFile(filepath.Join(parent, name)); err == nil {
			if err := os.WriteFile(filepath.Join(dir, name), value, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// removeCgroup removes one and those under it, whose processes have been killed.
func removeCgroup(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, removeCgroup(filepath.Join(dir, entry.Name())))
		}
	}
	if err != nil {
		return err
	}
	return harness.Await(dir+" to empty", func() bool {
		err := syscall.Rmdir(dir)
		return err == nil || errors.Is(err, fs.ErrNotExist)
	})
}
