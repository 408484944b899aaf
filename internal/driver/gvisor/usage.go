package gvisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/driver"
)

// openMemory finds the file in which the sentry keeps all guest memory. Its
// size on disk is that memory, exactly, with or without a cgroup.
func openMemory(pid int) (*os.File, error) {
	fds, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, fd := range fds {
		if target, _ := os.Readlink(fd); strings.HasPrefix(target, "/memfd:runsc-memory ") {
			return os.OpenFile(fd, unix.O_PATH, 0)
		}
	}
	return nil, errors.Join(errors.New("the guest's memory cannot be measured"), err)
}

func (g *guest) Memory() (driver.Memory, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(g.memory.Fd()), &stat); err != nil {
		return driver.Memory{}, err
	}
	private, err := driver.PrivateMemory(g.pid)
	return driver.Memory{Guest: stat.Blocks * 512, Overhead: private}, err
}

// Load counts the sentry's descendants too, which run the guest's code.
func (g *guest) Load() (driver.Load, error) { return driver.LoadOf(g.pid) }
