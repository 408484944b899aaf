package gvisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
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

// Memory counts the pages in generations in full, even if other guests share them.
func (g *guest) Memory() (driver.Memory, error) {
	// The gauge comes first. A checkpoint that ends between the two readings then makes the sum too low for a moment,
	// and never too high.
	frozen, err := g.frozenMemory.read()
	if err != nil {
		return driver.Memory{}, fmt.Errorf("measure the guest's memory in generations: %w", err)
	}
	used, err := diskspace.UsedBy(g.memoryFile)
	if err != nil {
		return driver.Memory{}, fmt.Errorf("measure the guest's memory file: %w", err)
	}
	overhead, err := driver.PrivateMemory(g.sentryPID)
	return driver.Memory{Guest: frozen + used, Overhead: overhead}, err
}

// frozenGauge says how much of the guest's memory is in generations. The zero value reads as none.
type frozenGauge struct {
	mu sync.Mutex
	// file is nil until the guest has a generation.
	file *os.File
	held bool
	last int64
}

// open must be called whenever the guest may have got its first generation.
func (f *frozenGauge) open(sentryPID int) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file == nil {
		f.file, err = openMemfd(sentryPID, frozenGaugeName)
	}
	return err
}

func (f *frozenGauge) read() (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file == nil || f.held {
		return f.last, nil
	}
	info, err := f.file.Stat()
	if err != nil {
		return 0, err
	}
	f.last = info.Size()
	return f.last, nil
}

// hold makes read repeat the present figure until release is called. The pages that a checkpoint moves are for a while
// both in a generation and in the memory file, and must be counted once. The memory file and the sentry's own memory
// are still measured, so a sentry gains nothing by stalling a checkpoint.
func (f *frozenGauge) hold() (release func()) {
	_, _ = f.read() // After a failure, the previous figure is held.
	f.setHeld(true)
	return func() { f.setHeld(false) }
}

func (f *frozenGauge) setHeld(held bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.held = held
}

func (f *frozenGauge) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	_ = f.file.Close()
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
