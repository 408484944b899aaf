package sandboxes

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// outageRetryInterval is how often RetryOutage tries again.
const outageRetryInterval = 500 * time.Millisecond

// ErrUnchanged is returned by a Mutation that finds nothing to write.
var ErrUnchanged = errors.New("the sandbox needs no change")

// Mutation changes a record, and returns the audit events to write with the change. It runs again, on a fresh
// record, whenever another write comes first, so it must be quick and have no other effect.
type Mutation func(*sandbox.Sandbox) ([]*audit.Event, error)

// Event returns an audit event about a sandbox.
func Event(ctx context.Context, box *sandbox.Sandbox, kind audit.Type, details audit.Details) *audit.Event {
	return audit.New(ctx, box.Team, kind, box.Name, details).WithSandbox(box.ID)
}

// Mutate applies a mutation to the newest version of a record, and commits the result together with other changes.
// Even when the mutation or the commit fails, it returns the record that the mutation was given.
func (s *Service) Mutate(
	ctx context.Context, team, ref string, with database.ChangeSet, mutation Mutation,
) (*sandbox.Sandbox, error) {
	for {
		box, err := s.Load(ctx, team, ref)
		if err != nil {
			return nil, err
		}
		events, err := mutation(box)
		if err != nil {
			return box, err
		}

		changes := with
		changes.Update = box
		changes.Events = slices.Concat(with.Events, events)
		err = s.DB.Commit(ctx, changes)
		if errors.Is(err, database.ErrCommitUnknown) {
			s.Runners.Disown(box.Runner) // if the write was made, it may have left the runner without a sandbox
		}
		if !errors.Is(err, database.ErrStale) {
			return box, err
		}
		ref = box.ID // the write that came first may have moved the name
	}
}

// Update changes a record for a caller who has the scope. change returns the one audit event, if any, to write with
// the record. A retry of an update that was already made only reads the record.
func (s *Service) Update(
	ctx context.Context, target Target, scope apikey.Scope, change func(*sandbox.Sandbox) (*audit.Event, error),
) (*sandbox.Sandbox, error) {
	if err := target.Caller.Require(scope); err != nil {
		return nil, err
	}
	team := target.Caller.Team
	if idempotency.AlreadyDone(ctx) {
		return s.Load(ctx, team, target.Ref)
	}
	return s.Mutate(ctx, team, target.Ref, database.ChangeSet{}, func(box *sandbox.Sandbox) ([]*audit.Event, error) {
		if err := target.CheckIsolation(scope, box); err != nil {
			return nil, err
		}
		event, err := change(box)
		if err != nil {
			return nil, err
		}
		return []*audit.Event{idempotency.CommitWith(ctx, event)}, nil
	})
}

// RetryOutage repeats step for as long as it fails as unavailable, since an outage of the database is no reason for a
// sandbox to fail. When ctx ends, it returns the step's last error.
func RetryOutage(ctx context.Context, step func() error) error {
	for {
		err := step()
		if !errdefs.Is(err, errdefs.Unavailable) {
			return err
		}
		select {
		case <-time.After(outageRetryInterval):
		case <-ctx.Done():
			return err
		}
	}
}
