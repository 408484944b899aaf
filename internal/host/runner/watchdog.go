package runner

import (
	"context"
	"fmt"
	"runtime/metrics"
	"time"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

const (
	// maxPollInterval is the longest time between two measurements, unless the guest is idle.
	maxPollInterval = time.Second
	// idlePollInterval is for an idle guest whose driver wakes the watchdog when the guest does any work.
	idlePollInterval = time.Minute
	// overLimitPollInterval is for a guest that is above its memory limit.
	overLimitPollInterval = 10 * time.Millisecond
	threadCountInterval   = time.Second

	// maxFillRate is more bytes per second than one CPU can fault in under gVisor.
	maxFillRate = 2 << 30

	oomKillTimeout = 10 * time.Second
	// oomKillDelay is how long the memory of a killed process may take to start falling.
	oomKillDelay = 50 * time.Millisecond
)

// watchdog enforces a guest's limits on memory and threads by polling.
//
// It stands in for the OOM killer that gVisor lacks: above the sandbox's memory limit, it asks the guest agent to kill
// the largest process. It does not rely on the guest to obey, and stops the whole guest above the hard limit. A microVM
// has an OOM killer of its own, so only the hard limit applies to it.
type watchdog struct {
	machine      *machine
	countThreads bool
	heartbeat    heartbeat

	// activity receives a value after the guest has done some work. It is nil if the guest must always be polled.
	activity <-chan struct{}
	// oomKillDone is not nil while the guest is killing a process, and is closed when that is over.
	oomKillDone <-chan struct{}

	// previousMemory is the guest's memory at the last poll.
	previousMemory   int64
	threadsCountedAt time.Time
}

// runWatchdog watches a machine until its guest stops.
func runWatchdog(m *machine, config Config) {
	w := &watchdog{machine: m, countThreads: config.CountThreads, heartbeat: heartbeat{notify: config.Heartbeat}}

	// The watchdog may sleep through idle periods only if cgroups enforce the hard limits. A missed wake-up then merely
	// delays the killing of a process.
	if guest, ok := m.guest.(driver.ActivityNotifier); ok && config.HasMemoryCgroup && !config.CountThreads {
		w.activity = guest.Activity()
	}
	w.run()
}

func (w *watchdog) run() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	defer w.heartbeat.stop()

	// wakeUp is w.activity while the guest is idle, and otherwise nil.
	var wakeUp <-chan struct{}
	for {
		select {
		case <-w.machine.guest.Done():
			return
		case <-w.oomKillDone:
			w.oomKillDone = nil
			continue
		case <-wakeUp:
			w.previousMemory = 0 // This keeps the next poll from finding the guest idle.
		case <-timer.C:
		}

		memory, alive := w.enforceHardLimits()
		if !alive {
			return
		}
		interval := w.enforceMemoryLimit(memory)

		wakeUp = nil
		if w.isIdle(memory) {
			interval = idlePollInterval
			wakeUp = w.activity
		}
		w.previousMemory = memory.Guest
		w.heartbeat.extend(max(interval, maxPollInterval))
		timer.Reset(interval)
	}
}

// enforceHardLimits measures the guest, and stops it if it is far beyond its limits.
func (w *watchdog) enforceHardLimits() (memory driver.Memory, alive bool) {
	m := w.machine
	memory, err := m.guest.Memory()
	if err != nil {
		// A guest that cannot be measured must not keep running. If it has just exited, this does nothing.
		m.guest.Stop()
		return memory, false
	}
	if memory.Guest+memory.Overhead+runnerMemory() > m.resources.HardMemory() {
		m.kill(sandbox.HardMemoryFailure(m.resources))
		return memory, false
	}

	if w.countThreads && time.Since(w.threadsCountedAt) >= threadCountInterval {
		w.threadsCountedAt = time.Now()
		load, _ := m.guest.Load() // After a failure, the next poll counts again.
		if load.Threads > m.resources.HardProcesses() {
			message := fmt.Sprintf("the sandbox went far past its limit of %d processes", m.resources.Processes)
			m.kill(&sandbox.Failure{Reason: sandbox.Crashed, Message: message})
			return memory, false
		}
	}
	return memory, true
}

// enforceMemoryLimit has a process killed if the guest is above its memory limit, and returns when to poll next.
func (w *watchdog) enforceMemoryLimit(memory driver.Memory) time.Duration {
	if memory.Bounded {
		return maxPollInterval
	}
	resources := w.machine.resources
	excess := memory.Guest - resources.Memory
	if excess <= 0 {
		return pollInterval(resources, -excess)
	}

	// While the figure is falling, memory is still coming back from a process that has exited.
	if w.oomKillDone == nil && memory.Guest >= w.previousMemory {
		w.oomKillDone = w.startOOMKill(excess)
	}
	return overLimitPollInterval
}

// pollInterval returns the time that a guest needs, at the very least, to use up its free memory and a quarter of the
// margin between its limit and the hard limit. Polling no sooner than that seldom wakes an idle sandbox.
func pollInterval(resources sandbox.Resources, free int64) time.Duration {
	room := free + (resources.HardMemory()-resources.Memory)/4
	seconds := float64(room) / float64(maxFillRate*resources.Cores())
	return min(time.Duration(seconds*float64(time.Second)), maxPollInterval)
}

// isIdle reports whether the guest is within its limit, and has done nothing since the last poll.
func (w *watchdog) isIdle(memory driver.Memory) bool {
	if w.activity == nil || memory.Guest > w.machine.resources.Memory || memory.Guest != w.previousMemory {
		return false
	}
	select {
	case <-w.activity:
		return false
	default:
		return true
	}
}

// startOOMKill asks the guest agent to free some memory. The returned channel is closed once the effect should show.
func (w *watchdog) startOOMKill(excess int64) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(context.Background(), oomKillTimeout)
		defer cancel()

		// The next poll shows whether this has worked.
		_, _ = w.machine.agent.Agent.Relieve(ctx, &guestpb.RelieveRequest{Excess: excess})
		time.Sleep(oomKillDelay)
	}()
	return done
}

// runnerMemory returns the runner's own memory. It counts against the hard limit, because a guest can inflate it
// through the gateway.
func runnerMemory() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}

// heartbeat keeps a deadline on record. If the runner dies, the guest has died no later than that deadline.
type heartbeat struct {
	// notify records the deadline. It may be nil.
	notify   func(deadline time.Time)
	deadline time.Time
}

// extend moves the deadline to some time from now. It skips small changes, because each costs a system call.
func (h *heartbeat) extend(duration time.Duration) {
	deadline := time.Now().Add(duration)
	if deadline.Sub(h.deadline).Abs() >= maxPollInterval/2 {
		h.set(deadline)
	}
}

// stop records that the guest has died just now.
func (h *heartbeat) stop() { h.set(time.Now()) }

func (h *heartbeat) set(deadline time.Time) {
	h.deadline = deadline
	if h.notify != nil {
		h.notify(deadline)
	}
}
