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
	// fillRate is more than one CPU can fault in under gVisor, in bytes a second.
	fillRate = 2 << 30
	// settle is how long the memory of a killed process may take to start falling.
	settle = 50 * time.Millisecond
	// pulse is the longest time between two looks at a guest, and doze that for one which would wake the watchdog.
	pulse, doze = time.Second, time.Minute
)

// watch stands in for the OOM killer that gVisor lacks. Past the sandbox's
// memory it has the guest kill its largest process. It does not rely on the
// guest to obey: past the hard limit it ends the guest. A microVM needs only that.
func (m *machine) watch(config Config) {
	var relief <-chan struct{} // set while the guest is killing
	var worked, alarm <-chan struct{}
	// Where a cgroup is the hard limit, no more than a timely kill rests on the guest's stirring.
	if guest, ok := m.guest.(driver.ActivityNotifier); ok && config.MemoryBounded && !config.CountThreads {
		worked = guest.Activity()
	}
	var previous int64
	var counted time.Time
	timer := time.NewTimer(0)
	heart := heart{beat: config.Beat}
	defer timer.Stop()
	defer heart.within(0)
	for {
		select {
		case <-m.guest.Done():
			return
		case <-alarm:
			previous = 0
		case <-relief:
			relief = nil
			continue
		case <-timer.C:
		}
		memory, err := m.guest.Memory()
		if err != nil {
			// A guest that cannot be measured must not run on. One that has just ended is stopped already.
			m.guest.Stop()
			return
		}
		if total := memory.Guest + memory.Overhead + ownMemory(); total > m.shape.HardMemory() {
			m.condemn(sandbox.HardMemoryFailure(m.shape))
			return
		}
		if config.CountThreads && time.Since(counted) >= time.Second {
			counted = time.Now()
			if load, _ := m.guest.Load(); load.Threads > m.shape.HardProcesses() {
				m.condemn(&sandbox.Failure{
					Reason:  sandbox.Crashed,
					Message: fmt.Sprintf("the sandbox went far past its limit of %d processes", m.shape.Processes),
				})
				return
			}
		}
		wait := pulse
		excess := memory.Guest - m.shape.Memory
		if !memory.Bounded {
			// While the figure falls, memory is still coming back from a process that has ended.
			if excess > 0 && relief == nil && memory.Guest >= previous {
				relief = m.relieve(excess)
			}
			wait = m.nextLook(-excess)
		}
		alarm = nil
		if worked != nil && excess <= 0 && memory.Guest == previous && !ready(worked) {
			wait = doze
			alarm = worked
		}
		previous = memory.Guest
		heart.within(max(wait, pulse))
		timer.Reset(wait)
	}
}

func ready(events <-chan struct{}) bool {
	select {
	case <-events:
		return true
	default:
		return false
	}
}

// heart keeps a time on record by which the guest has died, if it has.
type heart struct {
	beat  func(until time.Time)
	until time.Time
}

func (h *heart) within(span time.Duration) {
	if until := time.Now().Add(span); h.beat != nil && (span == 0 || until.Sub(h.until).Abs() >= pulse/2) {
		h.until = until
		h.beat(until)
	}
}

// ownMemory is the runner's, which a guest can swell through the gateway.
func ownMemory() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}

// nextLook is as late as it can be with a quarter of the headroom at stake, so
// that an idle sandbox is seldom woken.
func (m *machine) nextLook(room int64) time.Duration {
	if room < 0 {
		return 10 * time.Millisecond
	}
	room += (m.shape.HardMemory() - m.shape.Memory) / 4
	return min(time.Duration(float64(room)/float64(fillRate*m.shape.Cores())*float64(time.Second)), pulse)
}

func (m *machine) relieve(excess int64) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		_, _ = m.agent.Agent.Relieve(ctx, &guestpb.RelieveRequest{Excess: excess}) // the next look shows whether it worked
		time.Sleep(settle)
	}()
	return done
}

func (m *machine) condemn(failure *sandbox.Failure) {
	m.verdict.Store(failure)
	m.guest.Stop()
}
