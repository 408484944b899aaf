package sandboxes

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Begun reports whether the current sandbox must not be given a command or a cell again. Its guest would know
// the ID, unless it has forgotten it or has gone back to before it. What the work did outside has not gone back.
func (s *Service) Begun(ctx context.Context, id string) (bool, error) {
	if done := idempotency.AlreadyDone(ctx); done || !idempotency.IsRetry(ctx) {
		return done, nil
	}
	var start audit.Event
	stored, err := s.Store.EventByDedupKey(ctx, id)
	if errors.Is(err, database.ErrNotFound) {
		return false, nil
	} else if err == nil {
		err = json.Unmarshal(stored.Leaf, &start)
	}
	box := Current(ctx)
	epoch := int64(start.Details.Number("epoch"))
	return box.Timeline > epoch || box.Recovery != nil && box.Recovery.Epoch > epoch, err
}
