package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

var controllers = []string{CPU, Memory, Pids}

// Own returns the cgroup of the calling process.
func Own() Group {
	return parseOwn(read("/proc/self", "cgroup"), read("/proc/self", "mountinfo"))
}

func parseOwn(cgroups, mountinfo string) Group {
	paths := map[string]string{} // by controller; "" is v2
	for line := range strings.Lines(cgroups) {
		if parts := strings.SplitN(strings.TrimSpace(line), ":", 3); len(parts) == 3 {
			for controller := range strings.SplitSeq(parts[1], ",") {
				paths[controller] = parts[2]
			}
		}
	}
	v1 := Group{Dirs: map[string]string{}}
	v2 := Group{V2: true, Dirs: map[string]string{}}
	for line := range strings.Lines(mountinfo) {
		before, after, _ := strings.Cut(line, " - ")
		mount := strings.Fields(before)
		super := strings.Fields(after)
		if len(mount) < 5 || len(super) < 3 {
			continue
		}
		for _, controller := range controllers {
			group := v1
			path := paths[controller]
			if super[0] == "cgroup2" {
				group = v2
				path = paths[""]
			} else if super[0] != "cgroup" || !slices.Contains(strings.Split(super[2], ","), controller) {
				continue
			}
			if below, err := filepath.Rel(mount[3], path); err == nil && filepath.IsLocal(below) {
				group.Dirs[controller] = filepath.Join(mount[4], below)
			}
		}
	}
	if len(v1.Dirs) > 0 {
		return v1
	}
	return v2
}

// leaf is where a server moves itself, since under v2 a group that hands
// controllers to its children may hold no process.
const leaf = "paddock-server"

// Parent returns a group under which the caller may create groups, with as many
// controllers as it is allowed: perhaps none. It prefers the caller's own, so
// that limits on the server hold for its sandboxes too.
func Parent() Group {
	own := Own()
	parent := Group{V2: own.V2, Dirs: map[string]string{}}
	if !own.V2 {
		for controller, dir := range own.Dirs {
			if writable(dir) && (controller != CPU || read(dir, "cpu.cfs_quota_us") != "") {
				parent.Dirs[controller] = dir
			}
		}
		return parent
	}
	if !own.Has(Memory) {
		return parent
	}
	dir := own.Dirs[Memory]
	switch {
	case filepath.Base(dir) == leaf:
		dir = filepath.Dir(dir)
	case delegated(dir) && len(strings.Fields(read(dir, "cgroup.procs"))) == 1:
		_ = os.Mkdir(filepath.Join(dir, leaf), 0o755)
		_ = write(filepath.Join(dir, leaf), "cgroup.procs", "0")
	case os.Geteuid() == 0:
		// Root in a login session: a tree of its own at the top, as container engines make.
		top := dir
		for isGroup(filepath.Dir(top)) {
			top = filepath.Dir(top)
		}
		enable(top)
		dir = filepath.Join(top, "paddock")
		_ = os.Mkdir(dir, 0o755)
	}
	// Starting a child there takes the right to write here as well.
	if writable(dir) && writable(filepath.Join(dir, "cgroup.procs")) {
		for _, controller := range enable(dir) {
			parent.Dirs[controller] = dir
		}
	}
	return parent
}

// delegated reports whether the caller may arrange dir as it likes. Root can
// write anywhere, but where systemd runs it must have been told so.
func delegated(dir string) bool {
	if _, err := os.Stat("/run/systemd/system"); err != nil || os.Geteuid() != 0 {
		return writable(dir)
	}
	_, err := unix.Getxattr(dir, "trusted.delegate", nil)
	return err == nil
}

// enable hands the controllers down from dir, and returns those that it could.
// Memory is the test of the whole: a group that holds processes refuses it, yet
// accepts the others and then cannot take a child process.
func enable(dir string) (enabled []string) {
	for _, controller := range []string{Memory, CPU, Pids} {
		if write(dir, "cgroup.subtree_control", "+"+controller) == nil {
			enabled = append(enabled, controller)
		} else if controller == Memory {
			return nil
		}
	}
	return enabled
}

func writable(path string) bool { return unix.Access(path, unix.W_OK) == nil }

func isGroup(dir string) bool {
	return unix.Access(filepath.Join(dir, "cgroup.procs"), unix.F_OK) == nil
}
