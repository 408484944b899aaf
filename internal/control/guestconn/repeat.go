package guestconn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// AlreadyStarted reports whether a retry must not give the guest a command or a cell again. The guest would recognise
// the ID by itself, unless it has forgotten it or has gone back to before it. What the work did outside the sandbox
// has not gone back.
func (s *Service) AlreadyStarted(ctx context.Context, guest *Conn, id string) (bool, error) {
	if idempotency.AlreadyDone(ctx) {
		return true, nil
	}
	if !idempotency.IsRetry(ctx) {
		return false, nil
	}
	stored, err := s.db.EventByDedupKey(ctx, id)
	if errors.Is(err, database.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("look for an earlier start: %w", err)
	}
	var start audit.Event
	if err := json.Unmarshal(stored.Leaf, &start); err != nil {
		return false, fmt.Errorf("decode the earlier start: %w", err)
	}
	return sandboxes.WentBackSince(guest.Sandbox, int64(start.Details.Number("epoch"))), nil
}
