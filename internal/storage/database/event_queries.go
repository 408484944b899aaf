package database

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// EventFilter selects events. Empty fields select all.
type EventFilter struct {
	// After, and Through or Before, bound the sequence.
	After, Through, Before  int64
	Sandbox, Actor, Outcome string
	Types                   []audit.Type
	Since, Until            time.Time
	// Search has words, each of which must be in the target or the details.
	Search string
	// NewestFirst lists the newest first.
	NewestFirst bool
}

// StoredEvent is an event as the log has it.
type StoredEvent struct {
	Sequence int64
	// Leaf is JSON, and Content is sealed or nil.
	Leaf, Content []byte
}

const selectEvents = `SELECT sequence, leaf, content FROM audit_events WHERE `

func scanEvent(rows *sql.Rows) (*StoredEvent, error) {
	var e StoredEvent
	return &e, rows.Scan(&e.Sequence, &e.Leaf, &e.Content)
}

// where returns the filter's condition, and its arguments after the query's own.
func (f EventFilter) where(team string, args ...any) (string, []any) {
	place := func(value any) string {
		args = append(args, value)
		return fmt.Sprint("$", len(args))
	}
	query := `team_id = ` + place(team)
	if f.Sandbox != "" {
		// The concatenation keeps the planner off the team's whole log.
		query = strings.Replace(query, " =", " || '' =", 1) + ` AND sandbox_id <> '' AND sandbox_id = ` + place(f.Sandbox)
	}
	for _, c := range []struct {
		set    bool
		clause string
		value  any
	}{
		{true, "sequence > ", f.After}, {f.Through > 0, "sequence <= ", f.Through}, {f.Before > 0, "sequence < ", f.Before},
		{f.Actor != "", "actor = ", f.Actor}, {f.Outcome != "", "outcome = ", f.Outcome},
		{!f.Since.IsZero(), "time >= ", stamp(f.Since)}, {!f.Until.IsZero(), "time < ", stamp(f.Until)},
	} {
		if c.set {
			query += " AND " + c.clause + place(c.value)
		}
	}
	if len(f.Types) > 0 {
		places := make([]string, len(f.Types))
		for i, kind := range f.Types {
			places[i] = place(kind)
		}
		query += " AND type IN (" + strings.Join(places, ", ") + ")"
	}
	inDetails := containing(asInJSON.Replace(f.Search))
	for i, word := range containing(f.Search) {
		args = append(args, word, inDetails[i])
		query += " AND (" + has(`leaf ->> 'target'`, len(args)-1) + " OR " + has(`leaf ->> 'details'`, len(args)) + ")"
	}
	return query, args
}

// asInJSON spells a word as the details do, which are searched as the text of their object.
var asInJSON = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// Events lists some of a team's log.
func (s *DB) Events(ctx context.Context, team string, f EventFilter, limit int) ([]*StoredEvent, error) {
	query, args := f.where(team, limit)
	query += " ORDER BY sequence"
	if f.NewestFirst {
		query += " DESC"
	}
	return all(ctx, s, scanEvent, selectEvents+query+" LIMIT $1", args...)
}

// EventSpan returns the times of the earliest and the latest of some events, or zeros if there are none.
func (s *DB) EventSpan(ctx context.Context, team string, f EventFilter) (first, last time.Time, err error) {
	query, args := f.where(team)
	err = s.row(ctx, `SELECT coalesce(min(time), 0), coalesce(max(time), 0) FROM audit_events WHERE `+query, args...).Scan(into{&first}, into{&last})
	return first, last, err
}

// EventCount is how many events of one kind fall in a part of a span.
type EventCount struct {
	Bucket        int64
	Type, Outcome string
	Count         int64
}

// CountEvents counts them in steps from the filter's Since.
func (s *DB) CountEvents(ctx context.Context, team string, f EventFilter, step time.Duration) ([]*EventCount, error) {
	query, args := f.where(team, stamp(f.Since), step.Microseconds())
	return all(ctx, s, func(rows *sql.Rows) (*EventCount, error) {
		var c EventCount
		return &c, rows.Scan(&c.Bucket, &c.Type, &c.Outcome, &c.Count)
	}, `SELECT (time - $1) / $2, type, outcome, count(*) FROM audit_events WHERE `+query+` GROUP BY 1, 2, 3 ORDER BY 1, 2, 3`, args...)
}

// EventByDedupKey finds the event that has a value of Once.
func (s *DB) EventByDedupKey(ctx context.Context, once string) (*StoredEvent, error) {
	return one(ctx, s, scanEvent, selectEvents+`once = $1 AND once <> ''`, once)
}
