package process

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Listeners returns the TCP sockets that listen, as a descriptor's link names them.
func Listeners() map[string]bool {
	const listening = "0A"
	sockets := map[string]bool{}
	for line := range strings.Lines(read(1, "net/tcp") + read(1, "net/tcp6")) {
		if fields := strings.Fields(line); len(fields) > 9 && fields[3] == listening {
			sockets["socket:["+fields[9]+"]"] = true
		}
	}
	return sockets
}

// Holds reports whether a process of the tree has one of the files open.
func (t *Tree) Holds(files map[string]bool) bool {
	pids, _ := t.members()
	for _, pid := range pids {
		links, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/fd/*")
		for _, link := range links {
			if target, _ := os.Readlink(link); files[target] {
				return true
			}
		}
	}
	return false
}

// SharedMappings returns the inodes and paths of the files that some process has mapped, and may write through.
func SharedMappings() map[uint64]string {
	inodes := map[uint64]string{}
	pids, _ := PIDs()
	for _, pid := range pids {
		for line := range strings.Lines(read(pid, "maps")) {
			// Read-only ones too, since they may have been writable a moment ago.
			if _, rest, _ := strings.Cut(line, " "); len(rest) > 4 && rest[3] == 's' {
				if fields := strings.Fields(rest); len(fields) > 3 {
					inode, _ := strconv.ParseUint(fields[3], 10, 64)
					_, inodes[inode], _ = strings.Cut(strings.TrimSuffix(rest, "\n"), " /")
				}
			}
		}
	}
	return inodes
}
