package supervisor

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// SnapshotOutcome is the result of trying an automatic snapshot.
type SnapshotOutcome int

const (
	// SnapshotSkipped means that nothing was tried, as when the sandbox was no longer running.
	SnapshotSkipped SnapshotOutcome = iota
	// SnapshotFailed means that the snapshot could not be taken or stored.
	SnapshotFailed
	// SnapshotUnchanged means that no file had changed, so nothing was stored.
	SnapshotUnchanged
	// SnapshotStored means that the sandbox has a new snapshot.
	SnapshotStored
)

// snapshotInterval is the time between automatic snapshots, or zero if the sandbox gets none.
func (m *idleMonitor) snapshotInterval() time.Duration {
	if m.box.Ephemeral {
		return 0
	}
	return m.manager.config.Snapshots.Schedule.Interval()
}

// snapshot takes an automatic snapshot, unless no file can have changed.
func (m *idleMonitor) snapshot(ctx context.Context) error {
	hasProcesses := m.last.guest.GetProcesses() > 0
	if m.quietSince != nil && m.quietSince.calls.events == m.last.calls.events && !hasProcesses {
		return nil
	}

	copied, withMemory := m.wantsCheckpoint(ctx)
	outcome, err := m.manager.lifecycle.AutoSnapshot(ctx, m.box, withMemory)
	if outcome == SnapshotSkipped {
		return err
	}

	if withMemory {
		m.checkpoints.note(m.lastSnapshotTry, copied, outcome == SnapshotFailed)
	} else if outcome == SnapshotStored {
		// Files that change again and again are work, even if a mapping writes them and leaves their times alone.
		if hasProcesses {
			m.workedAt(m.lastFileChange)
		}
		m.lastFileChange = time.Now()
	}
	m.quietSince = nil
	if outcome != SnapshotFailed && m.last.calls.open == 0 && !hasProcesses {
		m.quietSince = new(m.last)
	}
	return err
}

// wantsCheckpoint reports whether the automatic snapshot that is due should include memory, and how many bytes that
// would copy. A sandbox that has done nothing since its last checkpoint costs nothing, not even a question.
func (m *idleMonitor) wantsCheckpoint(ctx context.Context) (copied int64, wanted bool) {
	changed := m.lastActive.After(m.checkpoints.last) || m.lastFileChange.After(m.checkpoints.last)
	if !changed || m.box.GPU != "" || !m.checkpoints.due(m.lastSnapshotTry) {
		return 0, false
	}

	measure := func(ctx context.Context) (*runnerpb.UsageResponse, error) {
		return m.client.Usage(ctx, &runnerpb.UsageRequest{Owner: runners.OwnerOf(m.box)})
	}
	usage, err := guestapi.Within(ctx, guestapi.CallTimeout, measure)
	if err != nil {
		return 0, false
	}
	calls := m.activity.callCount()
	return m.checkpoints.worthwhile(checkpointMoment{
		at:           m.lastSnapshotTry,
		hasProcesses: m.last.guest.GetProcesses() > 0,
		inCall:       calls.open > 0,
		active:       m.lastActive.Equal(m.last.at) || calls.events != m.last.calls.events,
	}, usage)
}
