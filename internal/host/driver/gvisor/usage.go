package gvisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
)

// activityThreshold is how much CPU time the sentry must use before the guest counts as active.
const activityThreshold = 2 * time.Millisecond

// The sentry's files by which the guest's memory is measured, with or without a cgroup.
const (
	// memoryFileName has all guest memory that is not in a generation, so the space that it occupies is that size.
	memoryFileName = "runsc-memory"
	// frozenGaugeName is empty, but its length is how much of the guest's memory is in generations.
	frozenGaugeName = "paddock-frozen-memory"
)

func openMemfd(sentryPID int, name string) (*os.File, error) {
	fds, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", sentryPID))
	if err != nil {
		return nil, fmt.Errorf("list the sentry's open files: %w", err)
	}
	for _, fd := range fds {
		if target, _ := os.Readlink(fd); strings.HasPrefix(target, "/memfd:"+name+" ") {
			return os.OpenFile(fd, unix.O_PATH, 0)
		}
	}
	return nil, fmt.Errorf("cannot measure the guest's memory: the sentry has no file %s", name)
}

// openFrozenGauge must be called whenever the guest may have got its first generation.
func (g *guest) openFrozenGauge() error {
	if g.frozenGauge.Load() != nil {
		return nil
	}
	gauge, err := openMemfd(g.sentryPID, frozenGaugeName)
	if err != nil {
		return err
	}
	g.frozenGauge.Store(gauge)
	return nil
}

// Memory counts the pages in generations in full, even if other guests share them.
func (g *guest) Memory() (driver.Memory, error) {
	g.measuring.Lock()
	defer g.measuring.Unlock()
	if g.checkpointing {
		return g.lastMemory, nil
	}

	used, err := diskspace.UsedBy(g.memoryFile)
	if err != nil {
		return driver.Memory{}, fmt.Errorf("measure the guest's memory file: %w", err)
	}
	if gauge := g.frozenGauge.Load(); gauge != nil {
		info, err := gauge.Stat()
		if err != nil {
			return driver.Memory{}, fmt.Errorf("measure the guest's memory in generations: %w", err)
		}
		used += info.Size()
	}
	overhead, err := driver.PrivateMemory(g.sentryPID)
	g.lastMemory = driver.Memory{Guest: used, Overhead: overhead}
	return g.lastMemory, err
}

// holdMemory makes Memory repeat its last result until release is called. While a checkpoint moves pages into a
// generation they exist twice, but the guest is stopped, and is not to blame.
func (g *guest) holdMemory() (release func()) {
	set := func(checkpointing bool) {
		g.measuring.Lock()
		defer g.measuring.Unlock()
		g.checkpointing = checkpointing
	}
	set(true)
	return func() { set(false) }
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
