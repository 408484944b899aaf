package sandboxes

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/paddock-run/paddock/internal/audit"
	"github.com/paddock-run/paddock/internal/control/once"
	"github.com/paddock-run/paddock/internal/store"
)

// earlier returns the event that an earlier try of this call recorded under a name, or nil.
func (s *Service) earlier(ctx context.Context, name string) (e *audit.Event, err error) {
	if !once.Repeated(ctx) {
		return e, nil
	}
	stored, err := s.Store.EventOnce(ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		return e, nil
	} else if err == nil {
		err = json.Unmarshal(stored.Leaf, &e)
	}
	return e, err
}

// Begun reports whether the current sandbox must not be given a command or a cell again. Its guest would know
// the ID, unless it has forgotten it or has gone back to before it. What the work did outside has not gone back.
func (s *Service) Begun(ctx context.Context, id string) (bool, error) {
	if once.Done(ctx) {
		return true, nil
	}
	start, err := s.earlier(ctx, id)
	if start == nil {
		return false, err
	}
	box, epoch := Current(ctx), int64(start.Details.Number("epoch"))
	return box.Timeline > epoch || box.Recovery != nil && box.Recovery.Epoch > epoch, nil
}
