package process

import (
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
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

// OpenFiles returns the path and inode of each regular file that a process has open. A path can come more than once.
func OpenFiles() iter.Seq2[string, uint64] {
	return func(yield func(string, uint64) bool) {
		pids, _ := PIDs()
		for _, pid := range pids {
			for _, fd := range listNumbers(pid, "fd") {
				link := fmt.Sprintf("/proc/%d/fd/%d", pid, fd)
				path, _ := os.Readlink(link)
				var stat unix.Stat_t
				if !strings.HasPrefix(path, "/") || unix.Stat(link, &stat) != nil {
					continue
				}
				if stat.Mode&unix.S_IFMT == unix.S_IFREG && !yield(path, stat.Ino) {
					return
				}
			}
		}
	}
}
