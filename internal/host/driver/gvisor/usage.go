package gvisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/host/driver"
)

// activityThreshold is how much CPU time the sentry must use before the guest counts as active.
const activityThreshold = 2 * time.Millisecond

// openMemoryFile finds the file in which the sentry keeps all guest memory. The space that the file occupies is the
// exact size of that memory, with or without a cgroup.
func openMemoryFile(sentryPID int) (*os.File, error) {
	fds, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", sentryPID))
	if err != nil {
		return nil, fmt.Errorf("list the sentry's open files: %w", err)
	}
	for _, fd := range fds {
		if target, _ := os.Readlink(fd); strings.HasPrefix(target, "/memfd:runsc-memory ") {
			return os.OpenFile(fd, unix.O_PATH, 0)
		}
	}
	return nil, errors.New("cannot measure the guest's memory: the sentry has no memory file")
}

func (g *guest) Memory() (driver.Memory, error) {
	// Unlike fstat on the raw descriptor, File.Stat is safe while Stop closes the file.
	info, err := g.memoryFile.Stat()
	if err != nil {
		return driver.Memory{}, fmt.Errorf("measure the guest's memory file: %w", err)
	}
	stat := info.Sys().(*syscall.Stat_t) //nolint:errcheck // always this type on Linux

	overhead, err := driver.PrivateMemory(g.sentryPID)
	return driver.Memory{Guest: stat.Blocks * 512, Overhead: overhead}, err
}

// Load includes the sentry's descendants, because those processes run the guest's code.
func (g *guest) Load() (driver.Load, error) { return driver.ProcessTreeLoad(g.sentryPID) }

// Activity implements driver.ActivityNotifier. The guest only gets memory through the sentry, and an idle guest leaves
// the sentry idle too. So Activity sleeps on the sentry's CPU clock.
func (g *guest) Activity() <-chan struct{} {
	activity := make(chan struct{})
	go func() {
		// This is the ID that clock_getcpuclockid(3) would return for the sentry.
		cpuClock := ^int32(g.sentryPID)<<3 | 2
		threshold := unix.NsecToTimespec(activityThreshold.Nanoseconds())
		for {
			// Any other error is reported as activity, so the caller falls back to plain polling. If the sentry
			// exits during the sleep, the sleep lasts until the runner exits.
			if err := unix.ClockNanosleep(cpuClock, 0, &threshold, nil); errors.Is(err, unix.EINTR) {
				continue
			}
			select {
			case activity <- struct{}{}:
			case <-g.Done():
				return
			}
		}
	}()
	return activity
}
