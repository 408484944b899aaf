package process

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// memoryOnlyPrefixes start the paths of shared mappings that no file on a disk is behind.
var memoryOnlyPrefixes = []string{"/dev/zero", "/dev/shm/", "/SYSV", "/memfd:"}

// Mapping is a process's shared memory mapping of a file.
type Mapping struct {
	// Path is absolute. It ends with " (deleted)" if the file has been unlinked from that path.
	Path     string
	Device   uint64
	Inode    uint64
	Writable bool

	pid int
	// addresses is the address range that starts the mapping's line in /proc/PID/maps.
	addresses string
}

// SharedMappings lists the shared mappings of files on disk, in all of the user's processes.
func SharedMappings() []Mapping {
	var mappings []Mapping
	pids, _ := PIDs()
	for _, pid := range pids {
		for line := range strings.Lines(readMemoryMap(pid, "maps")) {
			if mapping, ok := parseSharedMapping(pid, line); ok && !isMemoryOnly(mapping.Path) {
				mappings = append(mappings, mapping)
			}
		}
	}
	return mappings
}

// readMemoryMap reads a process's "maps" or "smaps" file. The file is empty once the process's first thread has exited,
// in which case another thread's copy is read.
func readMemoryMap(pid int, name string) string {
	if content := readProc(pid, name); content != "" {
		return content
	}
	for _, thread := range listProc(pid, "task") {
		if content := readProc(pid, fmt.Sprintf("task/%d/%s", thread, name)); content != "" {
			return content
		}
	}
	return ""
}

// parseSharedMapping parses a line such as "7f00-7f10 rw-s 00000000 00:1a 42   /home/user/data". It reports false for
// a mapping that is private or has no path.
func parseSharedMapping(pid int, line string) (Mapping, bool) {
	addresses, rest, _ := strings.Cut(line, " ")
	if len(rest) < 4 || rest[3] != 's' {
		return Mapping{}, false
	}
	_, path, hasPath := strings.Cut(strings.TrimSuffix(rest, "\n"), " /")
	fields := strings.Fields(rest)
	if !hasPath || len(fields) < 4 {
		return Mapping{}, false
	}

	var major, minor uint32
	if _, err := fmt.Sscanf(fields[2], "%x:%x", &major, &minor); err != nil {
		return Mapping{}, false
	}
	inode, err := strconv.ParseUint(fields[3], 10, 64)
	if err != nil {
		return Mapping{}, false
	}
	return Mapping{
		Path:      "/" + path,
		Device:    unix.Mkdev(major, minor),
		Inode:     inode,
		Writable:  rest[1] == 'w',
		pid:       pid,
		addresses: addresses,
	}, true
}

func isMemoryOnly(path string) bool {
	return slices.ContainsFunc(memoryOnlyPrefixes, func(prefix string) bool { return strings.HasPrefix(path, prefix) })
}

// MayWrite reports whether the process could have written through the mapping. If the file was opened for writing, a
// mapping that is read-only now may have been writable a moment ago. Checking for that is slow, since it reads smaps.
func (m Mapping) MayWrite() bool {
	if m.Writable {
		return true
	}
	_, details, _ := strings.Cut("\n"+readMemoryMap(m.pid, "smaps"), "\n"+m.addresses+" ")
	_, flags, found := strings.Cut(details, "VmFlags:")
	if !found {
		return true
	}
	flags, _, _ = strings.Cut(flags, "\n")
	return slices.Contains(strings.Fields(flags), "mw") // "mw" stands for "may write".
}
