package supervisor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/sys/ctxtime"
)

// TakeOver supervises the sandboxes that an earlier server left. In a cluster it goes on, in the background, to take
// over the sandboxes of each replica that leaves.
func (m *Manager) TakeOver() error {
	return m.config.Replicas.Reconcile(m.lifetime, "other replicas' sandboxes", func(ctx context.Context) error {
		return m.topology.takeOver(ctx, m)
	})
}

// takeOver gives a supervisor to a live sandbox, whatever step its last supervisor had reached.
func (m *Manager) takeOver(ctx context.Context, box *sandbox.Sandbox) {
	switch {
	case box.State != sandbox.Starting:
		m.spawn(ctx, box, nil)
	case box.Head != "":
		m.spawn(ctx, box, &Start{RequestedAt: time.Now()})
	default:
		m.spawn(ctx, box, &Start{RequestedAt: box.CreatedAt, interrupted: true})
	}
	if box.State == sandbox.Pausing {
		m.lifecycle.RepairLater(box)
	}
}

// SuperviseIfCommitted is for a write that was to give sandboxes runners, and whose outcome is unknown. It finds out in
// the background, and supervises the sandboxes if the write was made.
func (m *Manager) SuperviseIfCommitted(boxes []*sandbox.Sandbox) {
	if m.lifetime.Err() != nil {
		return // the next server finds them
	}
	m.work.Go(func() {
		m.reconcile(func(ctx context.Context) ([]*sandbox.Sandbox, error) { return m.reread(ctx, boxes) })
	})
}

// reread returns the newest records of those sandboxes that exist.
func (m *Manager) reread(ctx context.Context, boxes []*sandbox.Sandbox) ([]*sandbox.Sandbox, error) {
	var found []*sandbox.Sandbox
	for _, box := range boxes {
		latest, err := m.config.DB.Sandbox(ctx, box.Team, box.ID)
		if errors.Is(err, database.ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("read sandbox %s: %w", box.ID, err)
		}
		found = append(found, latest)
	}
	return found, nil
}

// readRecords returns the records that a reconciliation is about.
type readRecords func(context.Context) ([]*sandbox.Sandbox, error)

// reconcile gives supervisors to the sandboxes that lack one. It checks twice, because a commit can land late.
func (m *Manager) reconcile(read readRecords) {
	for _, delay := range []time.Duration{time.Second, 10 * time.Second} {
		for {
			if !ctxtime.Sleep(m.lifetime, delay) {
				return
			}
			if m.superviseMissing(read) == nil {
				break
			}
		}
	}
}

func (m *Manager) superviseMissing(read readRecords) error {
	// A trial read comes before the locks, so that no create waits behind an outage of the database.
	if _, err := read(m.lifetime); err != nil {
		return err
	}
	m.admission.Lock()
	defer m.admission.Unlock()
	m.adoption.Lock()
	defer m.adoption.Unlock()

	// The supervisors are listed before the records are read, since a supervisor writes its last record and then ends.
	m.mu.Lock()
	supervisors := maps.Clone(m.supervisors)
	m.mu.Unlock()

	boxes, err := read(m.lifetime)
	for _, box := range boxes {
		if !box.State.Live() || box.Deleted() || !m.config.Replicas.IsSelf(box.OwnerReplica) {
			continue
		}
		s := supervisors[box.ID]
		if s == nil || s.startIsOver() && s.epoch.Load() < box.Epoch {
			m.takeOver(m.lifetime, box)
		}
	}
	return err
}
