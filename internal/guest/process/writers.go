package process

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Writers finds the files that the user's processes can write through a descriptor or a mapping that they already
// have. It returns the PID of one such process for each path for which matches is true.
func Writers(matches func(path string) bool) (map[string]int, error) {
	pids, err := PIDs()
	if err != nil {
		return nil, err
	}

	writers := map[string]int{}
	for _, pid := range pids {
		for _, fd := range listProc(pid, "fd") {
			path, err := os.Readlink(procPath(pid, "fd/"+strconv.Itoa(fd)))
			if err == nil && matches(path) && isOpenForWriting(pid, fd) {
				writers[path] = pid
			}
		}
	}
	for _, mapping := range SharedMappings() {
		if matches(mapping.Path) && mapping.MayWrite() {
			writers[mapping.Path] = mapping.pid
		}
	}
	return writers, nil
}

// isOpenForWriting is false for a descriptor that has been closed meanwhile.
func isOpenForWriting(pid, fd int) bool {
	_, rest, _ := strings.Cut(readProc(pid, "fdinfo/"+strconv.Itoa(fd)), "flags:")
	octal, _, _ := strings.Cut(rest, "\n")
	flags, err := strconv.ParseInt(strings.TrimSpace(octal), 8, 64)
	return err == nil && flags&unix.O_ACCMODE != unix.O_RDONLY
}
