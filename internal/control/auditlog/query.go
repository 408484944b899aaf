package auditlog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// readBatchSize is how many events are read from the database at a time.
const readBatchSize = 200

// Query selects events. An empty field matches every event.
type Query struct {
	// Team defaults to the caller's team. An operator may name another team, or give the ID of a deleted team.
	Team string
	// Sandbox is an ID, or the name of a sandbox that has not been deleted.
	Sandbox string
	// Types are patterns for audit.SelectTypes.
	Types        []string
	Actor        string
	Outcome      string
	Search       string
	Since, Until time.Time
	// After and Before are exclusive bounds on the sequence number.
	After, Before int64
	// Last, if set, skips all but that many of the newest matching events.
	Last int
}

// Line is an event as JSON, with its content if that can still be decrypted.
type Line struct {
	Sequence int64
	JSON     json.RawMessage
}

// List returns up to limit events, oldest first.
func (s *Service) List(ctx context.Context, caller *apikey.Key, q Query, limit int) ([]Line, error) {
	team, filter, err := s.resolveQuery(ctx, caller, q)
	if err != nil {
		return nil, err
	}
	events, err := s.db.Events(ctx, team, filter, limit)
	if err != nil {
		return nil, err
	}

	lines := make([]Line, len(events))
	for i, e := range events {
		lines[i], err = s.lineOf(ctx, team, e)
		if err != nil {
			return nil, err
		}
	}
	return lines, nil
}

// resolveQuery checks that the caller may make a query, and turns the query into a filter on a team's log.
// It also collects the events that are still on their way, so that the caller sees everything that has happened.
func (s *Service) resolveQuery(
	ctx context.Context, caller *apikey.Key, q Query,
) (team string, filter database.EventFilter, err error) {
	team, err = s.resolveTeam(ctx, caller, q.Team)
	if err != nil {
		return "", filter, err
	}

	filter = database.EventFilter{
		After:   q.After,
		Before:  q.Before,
		Since:   q.Since,
		Until:   q.Until,
		Actor:   q.Actor,
		Outcome: q.Outcome,
		Search:  q.Search,
	}
	filter.Types, err = audit.SelectTypes(q.Types)
	if err != nil {
		return "", filter, err
	}
	if q.Sandbox != "" {
		filter.Sandbox, err = s.resolveSandbox(ctx, team, q.Sandbox)
		if err != nil {
			return "", filter, err
		}
	}

	s.CatchUp(ctx, team, filter.Sandbox)
	if q.Last > 0 {
		filter.After, err = s.startOfLast(ctx, team, filter, q.Last)
	}
	return team, filter, err
}

// startOfLast returns the sequence number after which only the last count matching events remain.
func (s *Service) startOfLast(ctx context.Context, team string, filter database.EventFilter, count int) (int64, error) {
	filter.NewestFirst = true
	newest, err := s.db.Events(ctx, team, filter, count)
	if err != nil || len(newest) == 0 {
		return filter.After, err
	}
	return newest[len(newest)-1].Sequence - 1, nil
}

// resolveTeam returns the ID of the team that a caller asks about, if the caller may read that team's log.
func (s *Service) resolveTeam(ctx context.Context, caller *apikey.Key, ref string) (string, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return "", err
	}
	if ref == "" {
		return caller.Team, nil
	}

	// A log outlives its team, so a reference that is not found is taken as an ID.
	id := ref
	team, lookupErr := s.db.Team(ctx, ref)
	if lookupErr == nil {
		id = team.ID
	}
	if id == caller.Team {
		return id, nil
	}
	if err := caller.Require(apikey.Operator); err != nil {
		return "", err
	}

	if errors.Is(lookupErr, database.ErrNotFound) {
		if size, _ := s.logSize(ctx, id); size == 0 {
			return "", errdefs.New(errdefs.NotFound, "there is no team %.80q", ref).
				WithHint("list the teams with `paddock team ls`")
		}
	}
	return id, nil
}

// resolveSandbox returns the ID of a sandbox. An ID is looked up in the log, which outlives the sandbox's record.
func (s *Service) resolveSandbox(ctx context.Context, team, ref string) (string, error) {
	if ids.Valid(ref) {
		events, err := s.db.Events(ctx, team, database.EventFilter{Sandbox: ref}, 1)
		if err != nil {
			return "", err
		}
		if len(events) == 0 {
			return "", sandboxNotFound(ref)
		}
		return ref, nil
	}

	sb, err := s.db.SandboxByName(ctx, team, ref)
	if errors.Is(err, database.ErrNotFound) {
		return "", sandboxNotFound(ref)
	}
	if err != nil {
		return "", err
	}
	return sb.ID, nil
}

func sandboxNotFound(ref string) error {
	return errdefs.New(errdefs.SandboxNotFound, "there is no sandbox %.80q", ref).
		WithHint("if the sandbox has been deleted, give its ID, which `paddock audit ls --type sandbox.create` shows")
}

// logSize returns the number of events in a team's log, which is also the sequence number of the last.
func (s *Service) logSize(ctx context.Context, team string) (int64, error) {
	size, _, err := s.db.AuditTree(ctx, team)
	return size, err
}

// lineOf leaves out content whose key has been deleted or revoked.
func (s *Service) lineOf(ctx context.Context, team string, e *database.StoredEvent) (Line, error) {
	if e.Content == nil {
		return Line{Sequence: e.Sequence, JSON: e.Leaf}, nil
	}

	attachment, err := s.ring.Decrypt(ctx, e.Content, team)
	keyIsGone := errors.Is(err, database.ErrNotFound) || errdefs.Is(err, errdefs.KeyUnavailable)
	if err != nil && !keyIsGone {
		return Line{}, fmt.Errorf("the content of event %d cannot be decrypted: %w", e.Sequence, err)
	}
	return Line{Sequence: e.Sequence, JSON: audit.ExportLine(e.Leaf, attachment)}, nil
}

// forEachStored calls fn with each matching event, up to the filter's Through.
func (s *Service) forEachStored(
	ctx context.Context, team string, filter database.EventFilter, fn func(*database.StoredEvent) error,
) error {
	for filter.After < filter.Through {
		events, err := s.db.Events(ctx, team, filter, readBatchSize)
		if err != nil {
			return err
		}
		for _, e := range events {
			if err := fn(e); err != nil {
				return err
			}
			filter.After = e.Sequence
		}
		if len(events) < readBatchSize {
			break
		}
	}
	return nil
}

// forEachEvent calls fn with each matching event that is in the log now. The events have no content.
func (s *Service) forEachEvent(
	ctx context.Context, team string, filter database.EventFilter, fn func(*audit.Event),
) error {
	size, err := s.logSize(ctx, team)
	if err != nil {
		return err
	}

	filter.Through = size
	return s.forEachStored(ctx, team, filter, func(stored *database.StoredEvent) error {
		var e audit.Event
		if err := json.Unmarshal(stored.Leaf, &e); err != nil {
			return fmt.Errorf("decode event %d: %w", stored.Sequence, err)
		}
		fn(&e)
		return nil
	})
}

// LostSnapshotSince reports whether a pending snapshot of a sandbox has been abandoned since a time.
func (s *Service) LostSnapshotSince(ctx context.Context, team, sandboxID string, since time.Time) (bool, error) {
	filter := database.EventFilter{Sandbox: sandboxID, Since: since, Types: []audit.Type{audit.SnapshotFail}}
	lost := false
	// A snapshot that could not be taken in the first place has no ID, and has lost nothing.
	err := s.forEachEvent(ctx, team, filter, func(e *audit.Event) { lost = lost || e.Target != "" })
	return lost, err
}
