package database

import (
	"context"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// EventFilter selects audit events. An empty field matches every event.
type EventFilter struct {
	// After and Before are exclusive bounds on the sequence number. Through is an inclusive upper bound.
	After, Before, Through int64
	// Since is an inclusive bound on the time, and Until an exclusive one.
	Since, Until time.Time

	Sandbox string
	Actor   string
	Outcome string
	Types   []audit.Type
	// Search has words, each of which must occur in the target or the details.
	Search      string
	NewestFirst bool
}

// StoredEvent is an audit event in its stored form.
type StoredEvent struct {
	Sequence int64
	// Leaf is the event's JSON, exactly as it was hashed.
	Leaf []byte
	// Content is the event's encrypted attachment, or nil.
	Content []byte
}

var eventsTable = newTable("audit_events", func(e *StoredEvent) []column {
	return []column{
		{"sequence", &e.Sequence},
		{"leaf", &e.Leaf},
		{"content", &e.Content},
	}
})

// jsonEscaper spells a word as it appears in an event's details, which are searched as JSON text.
var jsonEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// condition returns the filter as SQL, and adds its arguments to args.
func (f EventFilter) condition(team string, args *params) string {
	var where conditions
	if f.Sandbox == "" {
		where.add(`team_id = ` + args.add(team))
	} else {
		where.add(unindexedTeam + ` = ` + args.add(team))
		// Repeating the condition of the partial index lets the planner use that index for any argument.
		where.add(`sandbox_id <> '' AND sandbox_id = ` + args.add(f.Sandbox))
	}

	where.add(`sequence > ` + args.add(f.After))
	if f.Through > 0 {
		where.add(`sequence <= ` + args.add(f.Through))
	}
	if f.Before > 0 {
		where.add(`sequence < ` + args.add(f.Before))
	}
	if f.Actor != "" {
		where.add(`actor = ` + args.add(f.Actor))
	}
	if f.Outcome != "" {
		where.add(`outcome = ` + args.add(f.Outcome))
	}
	if !f.Since.IsZero() {
		where.add(`time >= ` + args.add(micros(f.Since)))
	}
	if !f.Until.IsZero() {
		where.add(`time < ` + args.add(micros(f.Until)))
	}

	if len(f.Types) > 0 {
		placeholders := make([]string, len(f.Types))
		for i, eventType := range f.Types {
			placeholders[i] = args.add(eventType)
		}
		where.add(`type IN (` + strings.Join(placeholders, ", ") + `)`)
	}

	jsonPatterns := searchPatterns(jsonEscaper.Replace(f.Search))
	for i, pattern := range searchPatterns(f.Search) {
		inTarget := like(`lower(leaf ->> 'target')`, args.add(pattern))
		inDetails := like(`lower(leaf ->> 'details')`, args.add(jsonPatterns[i]))
		where.add(`(` + inTarget + ` OR ` + inDetails + `)`)
	}
	return where.sql()
}

// Events lists up to limit events of a team's audit log.
func (db *DB) Events(ctx context.Context, team string, f EventFilter, limit int) ([]*StoredEvent, error) {
	order := ` ORDER BY sequence`
	if f.NewestFirst {
		order += ` DESC`
	}
	args := params{limit}
	condition := f.condition(team, &args)
	return eventsTable.list(ctx, db, condition+order+` LIMIT $1`, args...)
}

// EventSpan returns the times of the earliest and the latest matching event, or zero times if no event matches.
func (db *DB) EventSpan(ctx context.Context, team string, f EventFilter) (first, last time.Time, err error) {
	var args params
	statement := `SELECT coalesce(min(time), 0), coalesce(max(time), 0) FROM audit_events
		WHERE ` + f.condition(team, &args)
	err = db.readRow(ctx, statement, args...)(timeColumn{&first}, timeColumn{&last})
	return first, last, err
}

// EventCount is the number of events with one type and outcome in one bucket of time.
type EventCount struct {
	// Bucket counts from 0, which starts at the filter's Since.
	Bucket  int64
	Type    string
	Outcome string
	Count   int64
}

// CountEvents counts the matching events in buckets of time, each of which is step long.
func (db *DB) CountEvents(ctx context.Context, team string, f EventFilter, step time.Duration) ([]*EventCount, error) {
	scanCount := func(scan row) (*EventCount, error) {
		var c EventCount
		err := scan(&c.Bucket, &c.Type, &c.Outcome, &c.Count)
		return &c, err
	}
	args := params{micros(f.Since), step.Microseconds()}
	statement := `SELECT (time - $1) / $2, type, outcome, count(*) FROM audit_events
		WHERE ` + f.condition(team, &args) + ` GROUP BY 1, 2, 3 ORDER BY 1, 2, 3`
	return readAll(ctx, db, scanCount, statement, args...)
}
