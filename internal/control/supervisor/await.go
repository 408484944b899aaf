package supervisor

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/sys/ctxtime"
)

// maxStartPollInterval is the longest time between two reads of the record of a sandbox that is starting.
const maxStartPollInterval = 250 * time.Millisecond

// AwaitStart returns a sandbox's record once the sandbox is no longer starting. box needs only its ID, team and state.
func (m *Manager) AwaitStart(ctx context.Context, box *sandbox.Sandbox) (*sandbox.Sandbox, error) {
	began := time.Now()
	for isStarting(box) {
		if s := m.findStarting(box.ID); s != nil {
			select {
			case <-s.startOver:
				if s.running != nil {
					audit.SetSandbox(ctx, box.ID)
					return new(*s.running), nil
				}
			case <-time.After(maxStartPollInterval):
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}

		// Only the record can tell why a start failed, or how another replica's is going. It is read during a slow start
		// too, so that the caller learns of a deletion, or of an outage of the database that the supervisor waits out.
		var err error
		if box, err = m.config.Sandboxes.LoadWithDeleted(ctx, box.Team, box.ID); err != nil {
			return nil, err
		}
		if !isStarting(box) || m.findStarting(box.ID) != nil {
			continue
		}
		if !ctxtime.Sleep(ctx, min(10*time.Millisecond+time.Since(began)/10, maxStartPollInterval)) {
			return nil, ctx.Err()
		}
	}
	return box, nil
}

func isStarting(box *sandbox.Sandbox) bool { return box.State == sandbox.Starting && !box.Deleted() }

// findStarting returns a sandbox's supervisor if it is here and in the middle of a start.
func (m *Manager) findStarting(id string) *supervisor {
	s := m.find(id)
	if s == nil || s.startIsOver() {
		return nil
	}
	return s
}

const (
	// deathNoticeTimeout is how long a supervisor may take to record the death of a guest that no longer answers.
	deathNoticeTimeout = time.Second
	deathNoticePolls   = 10
)

// AwaitDeathNotice is for a caller whose guest did not answer. It gives the supervisor a moment to record a death,
// and returns the newest record, which may be a tombstone. It returns nil if the record cannot be read.
func (m *Manager) AwaitDeathNotice(ctx context.Context, box *sandbox.Sandbox) *sandbox.Sandbox {
	if s := m.find(box.ID); s != nil && s.epoch.Load() == box.Epoch {
		select {
		case <-s.done:
		case <-time.After(deathNoticeTimeout):
		}
	}
	for polls := 0; ; polls++ {
		latest, err := m.config.Sandboxes.LoadWithDeleted(ctx, box.Team, box.ID)
		if err != nil {
			return nil
		}
		seemsAlive := latest.Epoch == box.Epoch && latest.State.Live() && !latest.Deleted()
		if !seemsAlive || m.config.Replicas.IsSelf(latest.OwnerReplica) || polls == deathNoticePolls {
			return latest
		}
		time.Sleep(deathNoticeTimeout / deathNoticePolls)
	}
}
