package sandboxes

import (
	"context"
	"errors"
	"time"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Marking describes an automatic snapshot that a job needs.
type Marking struct {
	ID     string
	Reason sandbox.Reason
	Memory bool
	// Holder, unless empty, has it for Keep so long.
	Holder string
	Keep   time.Duration
}

// Mark takes one, unless an earlier try has.
func (s *Service) Mark(ctx context.Context, t Target, m Marking) (snap *sandbox.Snapshot, err error) {
	_, err = s.request(ctx, t, apikey.Exec, func(ctx context.Context, st *step) (err error) {
		if snap, err = s.Store.Snapshot(ctx, st.box.Team, m.ID); errors.Is(err, database.ErrNotFound) {
			if err = t.check(st.box); err == nil {
				err = st.run(ctx)
			}
			if err == nil {
				snap, err = st.take(ctx, taking{id: m.ID, reason: m.Reason, memory: m.Memory})
			}
		}
		if err != nil || m.Holder == "" {
			return err
		}
		return s.Store.Commit(ctx, database.ChangeSet{Pins: []database.Pin{{Owner: m.Holder, Snapshot: snap.ID, Until: time.Now().Add(m.Keep)}}})
	})
	return snap, err
}
