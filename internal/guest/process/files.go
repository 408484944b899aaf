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
