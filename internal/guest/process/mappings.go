package process

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Mapping is a process's shared mapping of a file.
type Mapping struct {
	// Path is absolute. It ends with " (deleted)" if that name has been removed.
	Path          string
	Device, Inode uint64
	Writable      bool

	// pid is the process, and addresses is the range that begins the mapping's line in /proc.
	pid       int
	addresses string
}

// SharedMappings lists those of every process, except the mappings of memory that is on no disk.
func SharedMappings() []Mapping {
	var mappings []Mapping
	pids, _ := PIDs()
	for _, pid := range pids {
		for line := range strings.Lines(readMemoryFile(pid, "maps")) {
			if m, ok := parseSharedMapping(line); ok && !inMemory(m.Path) {
				m.pid = pid
				mappings = append(mappings, m)
			}
		}
	}
	return mappings
}

// readMemoryFile falls back on the other threads, since a process whose first thread has exited shows no memory.
func readMemoryFile(pid int, file string) string {
	if content := read(pid, file); content != "" {
		return content
	}
	for _, thread := range listNumbers(pid, "task") {
		if content := read(pid, fmt.Sprintf("task/%d/%s", thread, file)); content != "" {
			return content
		}
	}
	return ""
}

// parseSharedMapping reads a line such as "7f00-7f10 rw-s 00000000 00:1a 42   /home/user/data".
func parseSharedMapping(line string) (Mapping, bool) {
	addresses, rest, _ := strings.Cut(line, " ")
	if len(rest) < 4 || rest[3] != 's' {
		return Mapping{}, false
	}
	_, path, named := strings.Cut(strings.TrimSuffix(rest, "\n"), " /")
	fields := strings.Fields(rest)
	if !named || len(fields) < 4 {
		return Mapping{}, false
	}
	var major, minor uint32
	if _, err := fmt.Sscanf(fields[2], "%x:%x", &major, &minor); err != nil {
		return Mapping{}, false
	}
	inode, err := strconv.ParseUint(fields[3], 10, 64)
	m := Mapping{Path: "/" + path, Device: unix.Mkdev(major, minor), Inode: inode, Writable: rest[1] == 'w'}
	m.addresses = addresses
	return m, err == nil
}

func inMemory(path string) bool {
	prefixes := []string{"/dev/zero", "/dev/shm/", "/SYSV", "/memfd:"}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(path, prefix) })
}

// MayWrite reports whether the process could have written through the mapping. A read-only mapping of a file that was
// opened for writing may have been writable a moment ago. Finding that out is slow.
func (m Mapping) MayWrite() bool {
	if m.Writable {
		return true
	}
	_, details, _ := strings.Cut("\n"+readMemoryFile(m.pid, "smaps"), "\n"+m.addresses+" ")
	_, flags, found := strings.Cut(details, "VmFlags:")
	flags, _, _ = strings.Cut(flags, "\n")
	return !found || slices.Contains(strings.Fields(flags), "mw")
}
