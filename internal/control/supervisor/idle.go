package supervisor

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

const (
	// maxPollInterval is the longest time between two polls of a sandbox.
	maxPollInterval = 30 * time.Second
	// busyShare is the share of one CPU above which a sandbox counts as busy.
	busyShare = 0.05
	// cpuTick is the unit in which the guest counts CPU time. A single tick may be chance.
	cpuTick = 10 * time.Millisecond
)

// idleMonitor polls a running sandbox. It pauses the sandbox when that has been idle for long enough, and takes its
// automatic snapshots.
type idleMonitor struct {
	manager  *Manager
	client   *runner.Client
	activity *sandboxActivity
	box      *sandbox.Sandbox

	last sample
	// lastActive is when the sandbox was last seen to work or to be called.
	lastActive time.Time
	// idleSince is when the idle time starts. Unlike lastActive, it also counts a command that is only waiting.
	idleSince time.Time

	// quietSince is a sample after which no file can have changed unless a call has come. It is nil if there is none.
	quietSince *sample
	// lastSnapshotTry is when an automatic snapshot was last due, and lastFileChange when one last found changes.
	lastSnapshotTry time.Time
	lastFileChange  time.Time
	checkpoints     checkpointPacer
}

// sample is what one poll found.
type sample struct {
	// guest is nil until the first poll.
	guest *runnerpb.ActivityResponse
	calls callCount
	at    time.Time
}

func newIdleMonitor(
	manager *Manager, box *sandbox.Sandbox, client *runner.Client, activity *sandboxActivity, pristine bool,
) *idleMonitor {
	now := time.Now()
	m := &idleMonitor{
		manager:         manager,
		client:          client,
		activity:        activity,
		box:             box,
		last:            sample{at: now},
		lastActive:      now,
		idleSince:       now,
		lastSnapshotTry: now,
		checkpoints:     checkpointPacer{settings: manager.config.Snapshots, last: now},
	}
	if pristine {
		m.quietSince = &sample{}
	}
	return m
}

// run polls until ctx ends, as it does when the sandbox is paused.
func (m *idleMonitor) run(ctx context.Context) {
	for {
		select {
		case <-time.After(m.nextPoll()):
		case <-m.activity.edited:
		case <-ctx.Done():
			return
		}
		err := m.poll(ctx)
		if err == nil || ctx.Err() != nil {
			continue
		}
		// The heartbeat reports an outage of the database, and the supervisor reports a death.
		ended := errdefs.Is(err, errdefs.SandboxNotFound, errdefs.SandboxRestarted, errdefs.SandboxFailed)
		if !ended && m.manager.config.Replicas.HeartbeatFresh() {
			slog.Warn("cannot poll, snapshot or pause a sandbox", "sandbox", m.box.ID, "error", err)
		}
	}
}

func (m *idleMonitor) nextPoll() time.Duration {
	delay := maxPollInterval
	if m.box.Idle > 0 {
		delay = min(delay, m.box.Idle/4)
	}
	if interval := m.snapshotInterval(); interval > 0 {
		untilSnapshot := time.Until(m.lastSnapshotTry.Add(interval))
		delay = min(delay, max(untilSnapshot, interval/10))
	}
	return delay
}

func (m *idleMonitor) poll(ctx context.Context) error {
	box, err := m.manager.config.Sandboxes.Load(ctx, m.box.Team, m.box.ID)
	if err != nil {
		return err
	}
	if box.Epoch != m.box.Epoch {
		return nil
	}
	if box.State == sandbox.Pausing {
		return m.manager.lifecycle.Repair(ctx, box) // the replica that was pausing it may have died
	}
	if box.State != sandbox.Running {
		return nil
	}
	m.box = box
	if box.Idle == 0 && m.snapshotInterval() == 0 {
		m.idleSince = time.Now()
		return nil
	}

	// The idle time is checked before the sample, which is then more thorough, and again after it.
	aboutToPause := m.idleTimeIsOver()
	now, err := m.takeSample(ctx, aboutToPause)
	if err != nil {
		return err
	}
	m.account(now)

	if aboutToPause && m.idleTimeIsOver() {
		m.idleSince = time.Now() // if the pause fails, the next try comes a whole idle time later
		return m.manager.lifecycle.PauseIdle(ctx, m.box, m.stillIdle)
	}
	if interval := m.snapshotInterval(); interval > 0 && time.Since(m.lastSnapshotTry) >= interval {
		m.lastSnapshotTry = time.Now()
		err := m.snapshot(ctx)
		if m.lastFileChange.After(m.lastSnapshotTry) {
			notify(m.activity.called) // so that the guest learns of its new head
		}
		return err
	}
	return nil
}

func (m *idleMonitor) idleTimeIsOver() bool {
	return m.box.Idle > 0 && time.Since(m.idleSince) >= m.box.Idle
}

// stillIdle reports whether no call has come, and the idle time has not been edited, since the last sample.
func (m *idleMonitor) stillIdle(box *sandbox.Sandbox) bool {
	return m.activity.callCount().events == m.last.calls.events && box.Idle == m.box.Idle
}

func (m *idleMonitor) takeSample(ctx context.Context, aboutToPause bool) (sample, error) {
	calls := m.activity.callCount()
	last := m.last.guest
	if m.nothingCanHaveHappened(calls) {
		// Asking the guest would be most of what an idle sandbox costs.
		unchanged := &runnerpb.ActivityResponse{CpuTime: last.GetCpuTime(), Flows: last.GetFlows()}
		return sample{guest: unchanged, calls: calls, at: time.Now()}, nil
	}

	// A walk of the guest's files is worth its cost only just before a pause, and if a process could have written.
	request := &runnerpb.ActivityRequest{
		Owner:         runners.OwnerOf(m.box),
		FindLastWrite: aboutToPause && last.GetProcesses() > 0,
	}
	ask := func(ctx context.Context) (*runnerpb.ActivityResponse, error) { return m.client.Activity(ctx, request) }
	guest, err := guestapi.Within(ctx, guestapi.CallTimeout, ask)
	if err != nil {
		return sample{}, fmt.Errorf("ask what the guest has done: %w", err)
	}
	return sample{guest: guest, calls: calls, at: time.Now()}, nil
}

// nothingCanHaveHappened reports whether the guest had nothing to run at the last sample, and has had no call since.
func (m *idleMonitor) nothingCanHaveHappened(calls callCount) bool {
	last := m.last
	if last.guest == nil || last.guest.GetProcesses() > 0 || last.guest.GetConnections() > 0 {
		return false
	}
	return last.calls.open == 0 && last.calls.events == calls.events && m.manager.topology.countsEveryCall()
}

// account compares a sample with the last, and moves the start of the idle time if the sandbox has done anything.
func (m *idleMonitor) account(now sample) {
	last := m.last
	m.last = now

	cpu := now.guest.GetCpuTime().AsDuration() - last.guest.GetCpuTime().AsDuration()
	busy := last.guest != nil && cpu > time.Duration(busyShare*float64(now.at.Sub(last.at)))+cpuTick
	called := now.calls.open > 0 || now.calls.events != last.calls.events
	networking := now.guest.GetConnections() > 0 || now.guest.GetFlows() != last.guest.GetFlows()
	hasCommands := now.guest.GetLiveCommands() > 0 || last.guest.GetLiveCommands() > 0
	switch {
	case busy || called || networking:
		m.lastActive = now.at
		m.idleSince = now.at
	case hasCommands || last.guest == nil:
		m.idleSince = now.at
	}
	if sinceWrite := now.guest.GetSinceLastWrite(); sinceWrite != nil {
		m.workedAt(now.at.Add(-sinceWrite.AsDuration()))
	}
}

// workedAt counts the idle time from a moment of work, unless it is already counted from later.
func (m *idleMonitor) workedAt(moment time.Time) {
	if moment.After(m.idleSince) {
		m.idleSince = moment
	}
}
