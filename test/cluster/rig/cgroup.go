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

// unified reports whether the machine uses cgroup v2.
func unified() bool {
	_, err := os.Stat(filepath.Join(cgroupRoot, "cgroup.controllers"))
	return err == nil
}

// cgroupParents returns the directories in which to create a cluster's cgroups. With cgroup v1, that is the caller's
// cgroup in each hierarchy. With v2 it is the root, because no other cgroup may have both processes and children with
// controllers.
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

// makeCgroup creates a cgroup with the same controllers, CPUs and memory nodes as its parent.
func makeCgroup(dir string) error {
	err := os.Mkdir(dir, 0o755)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}

	parent := filepath.Dir(dir)
	if unified() {
		control := filepath.Join(parent, "cgroup.subtree_control")
		if err := os.WriteFile(control, []byte("+cpu +cpuset +memory +pids"), 0); err != nil {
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

// removeCgroup removes a cgroup and its descendants. Their processes must already have been killed.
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
