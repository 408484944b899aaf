package gvisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/host/driver"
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
	// Through the file and not its descriptor, since Stop may be closing it.
	info, err := g.memory.Stat()
	if err != nil {
		return driver.Memory{}, fmt.Errorf("measuring the guest's memory file: %w", err)
	}
	stat := info.Sys().(*syscall.Stat_t) //nolint:errcheck // on Linux it is
	private, err := driver.PrivateMemory(g.pid)
	return driver.Memory{Guest: stat.Blocks * 512, Overhead: private}, err
}

// Load counts the sentry's descendants too, which run the guest's code.
func (g *guest) Load() (driver.Load, error) { return driver.LoadOf(g.pid) }

// Worked implements driver.Stirrer. No page comes to the guest but through its kernel, which an idle guest leaves at rest.
func (g *guest) Worked() <-chan struct{} {
	worked := make(chan struct{})
	go func() {
		clock := ^int32(g.pid)<<3 | 2 // the kernel's CPU time, as clock_getcpuclockid(3) names it
		for {
			// If it fails, each look finds that work has been done. If the kernel ends meanwhile, it sleeps until the runner does.
			if err := unix.ClockNanosleep(clock, 0, &unix.Timespec{Nsec: 2e6}, nil); errors.Is(err, unix.EINTR) {
				continue
			}
			select {
			case worked <- struct{}{}:
			case <-g.Done():
				return
			}
		}
	}()
	return worked
}
