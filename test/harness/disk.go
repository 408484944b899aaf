package harness

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Inode identifies a file on the host.
type Inode struct{ Device, Number uint64 }

// InodeOf returns the identity of a file that Stat has described.
func InodeOf(info fs.FileInfo) Inode {
	stat := info.Sys().(*syscall.Stat_t) //nolint:errcheck // always this type on Linux
	return Inode{Device: stat.Dev, Number: stat.Ino}
}

// DiskUsed returns the bytes that the home's files occupy, leaving out the paths for which skip returns true. A file
// with several names counts once. A file that has been deleted still counts while a process of the home has it open.
func (s *Server) DiskUsed(skip func(path string) bool) int64 {
	sizes := map[Inode]int64{}
	add := func(path string, info fs.FileInfo) {
		if skip == nil || !skip(path) {
			sizes[InodeOf(info)] = info.Sys().(*syscall.Stat_t).Blocks * 512 //nolint:errcheck // as in InodeOf
		}
	}

	// Files come and go during the walk, so errors are ignored.
	_ = filepath.WalkDir(s.Home, func(path string, _ fs.DirEntry, _ error) error {
		if info, err := os.Lstat(path); err == nil {
			add(path, info)
		}
		return nil
	})
	for _, pid := range append(s.RunnerProcesses(), s.PID()) {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, descriptor := range descriptors {
			target, _ := os.Readlink(descriptor)
			path, deleted := strings.CutSuffix(target, " (deleted)")
			if !deleted || !strings.HasPrefix(path, s.Home) {
				continue
			}
			if info, err := os.Stat(descriptor); err == nil {
				add(path, info)
			}
		}
	}

	var total int64
	for _, size := range sizes {
		total += size
	}
	return total
}

// RunnerProcesses lists the processes of the home's runners, including those of their guests.
func (s *Server) RunnerProcesses() []int { return Processes("paddock-runner\x00" + s.Home) }
