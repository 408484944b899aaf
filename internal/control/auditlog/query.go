package auditlog

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// batch is how many events are read at a time.
const batch = 200

// Query selects events. Empty fields select all of the caller's team.
type Query struct {
	// Team may be another's, even a deleted one's ID, for an operator.
	Team string
	// Sandbox is an ID, or the name of one that has not been deleted.
	Sandbox        string
	Types          []string
	Actor, Outcome string
	Since, Until   time.Time
	// After is a sequence to start after. Last starts at the last so many of those that the rest select.
	After int64
	Last  int
	// Before is a sequence to stop short of.
	Before int64
	Search string
}

// Line is an event as JSON.
type Line struct {
	Sequence int64
	JSON     json.RawMessage
}

func (s *Service) team(ctx context.Context, caller *apikey.Key, ref string) (string, error) {
	if err := caller.Require(apikey.Read); err != nil || ref == "" {
		return caller.Team, err
	}
	team, err := s.store.Team(ctx, ref)
	if err == nil {
		ref = team.ID
	}
	if ref == caller.Team {
		return ref, nil
	}
	if err := caller.Require(apikey.Operator); err != nil {
		return "", err
	}
	if size, _, _ := s.store.AuditTree(ctx, ref); errors.Is(err, database.ErrNotFound) && size == 0 {
		return "", errdefs.New(errdefs.NotFound, "there is no team %.80q", ref).WithHint("list them with `paddock team ls`")
	}
	return ref, nil
}

func (s *Service) resolve(ctx context.Context, caller *apikey.Key, q Query) (team string, filter database.EventFilter, err error) {
	filter = database.EventFilter{After: q.After, Sandbox: q.Sandbox, Actor: q.Actor, Outcome: q.Outcome, Since: q.Since, Until: q.Until, Search: q.Search, Before: q.Before}
	if team, err = s.team(ctx, caller, q.Team); err != nil {
		return "", filter, err
	}
	if filter.Types, err = audit.SelectTypes(q.Types); err != nil {
		return "", filter, err
	}
	if q.Sandbox != "" {
		if filter.Sandbox, err = s.sandbox(ctx, team, q.Sandbox); err != nil {
			return "", filter, err
		}
	}
	s.CatchUp(ctx, team, filter.Sandbox)
	if q.Last > 0 {
		backward := filter
		backward.NewestFirst = true
		last, err := s.store.Events(ctx, team, backward, q.Last)
		if len(last) > 0 {
			filter.After = last[len(last)-1].Sequence - 1
		}
		return team, filter, err
	}
	return team, filter, nil
}

func (s *Service) sandbox(ctx context.Context, team, ref string) (string, error) {
	if ids.Valid(ref) {
		if first, err := s.store.Events(ctx, team, database.EventFilter{Sandbox: ref}, 1); err != nil || len(first) > 0 {
			return ref, err
		}
	} else if box, err := s.store.SandboxByName(ctx, team, ref); err == nil {
		return box.ID, nil
	} else if !errors.Is(err, database.ErrNotFound) {
		return "", err
	}
	return "", errdefs.New(errdefs.SandboxNotFound, "there is no sandbox %.80q", ref).
		WithHint("a deleted one goes by its ID, which `paddock audit ls --type sandbox.create` shows")
}

func (s *Service) lines(ctx context.Context, team string, filter database.EventFilter, limit int) ([]Line, error) {
	events, err := s.store.Events(ctx, team, filter, limit)
	lines := make([]Line, len(events))
	for i, e := range events {
		lines[i].Sequence = e.Sequence
		if lines[i].JSON, err = s.line(ctx, team, e); err != nil {
			return nil, err
		}
	}
	return lines, err
}

// List returns up to limit events, oldest first.
func (s *Service) List(ctx context.Context, caller *apikey.Key, q Query, limit int) ([]Line, error) {
	team, filter, err := s.resolve(ctx, caller, q)
	if err != nil {
		return nil, err
	}
	return s.lines(ctx, team, filter, limit)
}

// Follow calls begin with the sequence that it starts after, and then fn with each event, until either fails or ctx ends.
func (s *Service) Follow(ctx context.Context, caller *apikey.Key, q Query, begin func(after int64) error, fn func(Line) error) error {
	team, filter, err := s.resolve(ctx, caller, q)
	if err == nil {
		err = begin(filter.After)
	}
	if err != nil {
		return err
	}
	return s.Tail(ctx, team, filter, func(e *database.StoredEvent) error {
		line, err := s.line(ctx, team, e)
		if err != nil {
			return err
		}
		return fn(Line{e.Sequence, line})
	})
}

// Tail is Follow for the server's own use.
func (s *Service) Tail(ctx context.Context, team string, filter database.EventFilter, fn func(*database.StoredEvent) error) (err error) {
	for {
		s.mu.Lock()
		if s.grown[team] == nil {
			s.grown[team] = make(chan struct{})
		}
		grown := s.grown[team]
		s.mu.Unlock()
		if filter.Through, _, err = s.store.AuditTree(ctx, team); err != nil {
			return err
		}
		if err := s.each(ctx, team, filter, fn); err != nil {
			return err
		}
		filter.After = max(filter.After, filter.Through)
		select {
		case <-grown:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *Service) each(ctx context.Context, team string, filter database.EventFilter, fn func(*database.StoredEvent) error) error {
	for filter.After < filter.Through {
		events, err := s.store.Events(ctx, team, filter, batch)
		for _, e := range events {
			filter.After, err = e.Sequence, fn(e)
			if err != nil {
				return err
			}
		}
		if err != nil || len(events) < batch {
			return err
		}
	}
	return nil
}

// Checkpoint signs a team's log as it is now.
func (s *Service) Checkpoint(ctx context.Context, caller *apikey.Key, ref string) (signed string, size int64, err error) {
	team, err := s.team(ctx, caller, ref)
	if err != nil {
		return "", 0, err
	}
	s.CatchUp(ctx, team, "")
	return s.sign(ctx, team)
}

// Export calls write with each line of an export, newline included.
func (s *Service) Export(ctx context.Context, caller *apikey.Key, ref string, write func([]byte) error) error {
	team, err := s.team(ctx, caller, ref)
	if err != nil {
		return err
	}
	_, err = s.export(ctx, team, write)
	return err
}

// export returns the checkpoint that it ends with.
func (s *Service) export(ctx context.Context, team string, write func([]byte) error) (string, error) {
	s.CatchUp(ctx, team, "")
	signed, size, err := s.sign(ctx, team)
	if err != nil {
		return "", err
	}
	err = s.each(ctx, team, database.EventFilter{Through: size}, func(e *database.StoredEvent) error {
		line, err := s.line(ctx, team, e)
		if err != nil {
			return err
		}
		return write(append(slices.Clip(line), '\n'))
	})
	trailer, encodeErr := json.Marshal(audit.NewTrailer(signed, s.PublicKey))
	if err := errors.Join(err, encodeErr); err != nil {
		return "", err
	}
	return signed, write(append(trailer, '\n'))
}
