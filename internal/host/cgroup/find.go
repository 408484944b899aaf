package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

var controllers = []string{CPU, Memory, Pids}

// Current returns the cgroup of the calling process.
func Current() Group {
	return parseCurrent(readFile("/proc/self", "cgroup"), readFile("/proc/self", "mountinfo"))
}

// parseCurrent finds a process's cgroup directories from its /proc/PID/cgroup and /proc/PID/mountinfo. A hybrid host
// mounts both versions but attaches the controllers to v1, so v1 is preferred.
func parseCurrent(cgroups, mountinfo string) Group {
	paths := parsePaths(cgroups)
	v1 := Group{Dirs: map[string]string{}}
	v2 := Group{V2: true, Dirs: map[string]string{}}

	for line := range strings.Lines(mountinfo) {
		mount, ok := parseMount(line)
		if !ok {
			continue
		}
		for _, controller := range controllers {
			switch {
			case mount.fsType == "cgroup2":
				v2.addIfVisible(controller, mount, paths[""])
			case mount.fsType == "cgroup" && slices.Contains(mount.options, controller):
				v1.addIfVisible(controller, mount, paths[controller])
			}
		}
	}

	if len(v1.Dirs) > 0 {
		return v1
	}
	return v2
}

// parsePaths maps each controller in /proc/PID/cgroup to its path in the hierarchy. The key of the v2 path is "".
func parsePaths(cgroups string) map[string]string {
	paths := map[string]string{}
	for line := range strings.Lines(cgroups) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		for controller := range strings.SplitSeq(fields[1], ",") {
			paths[controller] = fields[2]
		}
	}
	return paths
}

// mountInfo is one line of proc_pid_mountinfo(5).
type mountInfo struct {
	// root is the directory of the file system that appears at mountPoint.
	root       string
	mountPoint string
	fsType     string
	options    []string
}

func parseMount(line string) (mountInfo, bool) {
	before, after, _ := strings.Cut(line, " - ")
	mount := strings.Fields(before)
	superblock := strings.Fields(after)
	if len(mount) < 5 || len(superblock) < 3 {
		return mountInfo{}, false
	}
	return mountInfo{
		root:       mount[3],
		mountPoint: mount[4],
		fsType:     superblock[0],
		options:    strings.Split(superblock[2], ","),
	}, true
}

// addIfVisible records the directory of a controller, unless path lies outside the subtree that the mount shows.
func (g Group) addIfVisible(controller string, mount mountInfo, path string) {
	relative, err := filepath.Rel(mount.root, path)
	if err == nil && filepath.IsLocal(relative) {
		g.Dirs[controller] = filepath.Join(mount.mountPoint, relative)
	}
}

// serverLeaf is the child cgroup into which a server moves itself. Under v2, a cgroup that enables controllers for
// its children may not contain any process.
const serverLeaf = "paddock-server"

// Parent returns a group under which the caller may create groups. The group has only the controllers that the caller
// is allowed to use, which may be none. Parent prefers the caller's own cgroup, so that limits on the server also
// apply to its sandboxes.
//
// Under v2, Parent may move the calling process into a child cgroup.
func Parent() Group {
	current := Current()
	if current.V2 {
		return parentV2(current)
	}
	return parentV1(current)
}

func parentV1(current Group) Group {
	parent := Group{Dirs: map[string]string{}}
	for controller, dir := range current.Dirs {
		// A kernel can have the CPU controller without support for quotas.
		canLimit := controller != CPU || readFile(dir, "cpu.cfs_quota_us") != ""
		if canLimit && isWritable(dir) {
			parent.Dirs[controller] = dir
		}
	}
	return parent
}

func parentV2(current Group) Group {
	parent := Group{V2: true, Dirs: map[string]string{}}
	if !current.Has(Memory) {
		return parent
	}

	dir := prepareParentDir(current.Dirs[Memory])
	// Starting a process in a child cgroup also requires write access to the parent's cgroup.procs.
	if isWritable(dir) && isWritable(filepath.Join(dir, "cgroup.procs")) {
		for _, controller := range enableControllers(dir) {
			parent.Dirs[controller] = dir
		}
	}
	return parent
}

// prepareParentDir returns the v2 cgroup to create sandboxes under, given the caller's cgroup. It ignores failures,
// because each failure shows afterwards as controllers that cannot be enabled.
func prepareParentDir(current string) string {
	if filepath.Base(current) == serverLeaf {
		return filepath.Dir(current)
	}

	if isDelegated(current) && len(strings.Fields(readFile(current, "cgroup.procs"))) == 1 {
		leaf := filepath.Join(current, serverLeaf)
		_ = os.Mkdir(leaf, 0o755)
		_ = writeFile(leaf, "cgroup.procs", "0")
		return current
	}

	if os.Geteuid() != 0 {
		return current
	}
	// Root in a login session creates a tree at the top of the hierarchy, as container engines do.
	top := current
	for isCgroup(filepath.Dir(top)) {
		top = filepath.Dir(top)
	}
	enableControllers(top)
	dir := filepath.Join(top, "paddock")
	_ = os.Mkdir(dir, 0o755)
	return dir
}

// isDelegated reports whether the caller may manage the cgroup dir. Root can write to every cgroup, but on a host
// with systemd it may only manage a cgroup that systemd has marked as delegated.
func isDelegated(dir string) bool {
	if _, err := os.Stat("/run/systemd/system"); err != nil || os.Geteuid() != 0 {
		return isWritable(dir)
	}
	_, err := unix.Getxattr(dir, "trusted.delegate", nil)
	return err == nil
}

// enableControllers enables the controllers for the children of dir, and returns the controllers that it enabled.
//
// If the memory controller is refused, no other is tried. A cgroup that contains processes refuses the memory
// controller but accepts the others, and its children then cannot take a process.
func enableControllers(dir string) []string {
	if writeFile(dir, "cgroup.subtree_control", "+"+Memory) != nil {
		return nil
	}

	enabled := []string{Memory}
	for _, controller := range []string{CPU, Pids} {
		if writeFile(dir, "cgroup.subtree_control", "+"+controller) == nil {
			enabled = append(enabled, controller)
		}
	}
	return enabled
}
