package database

import (
	"context"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// Command is the record of a command or a code cell that the server has given to a guest. The guest reports how the
// command ends, and the record is what lets the server check that report and attribute it.
//
// Like usage, the record is written in the transaction of the audit event that it follows from, so it costs no commit
// of its own and needs no place in the audit backlog. A start event whose DedupKey is the command's ID creates the
// record, and an end event whose DedupKey is CommandEndKey(ID) sets its EndedAt.
type Command struct {
	ID      string
	Team    string
	Sandbox string
	// Epoch is the sandbox's epoch when the command was started.
	Epoch int64
	// Target and Origin are those of the start event, which the end event repeats.
	Target string
	Origin audit.Origin

	StartedAt time.Time
	// EndedAt is zero until the command's end has been recorded.
	EndedAt time.Time
}

const commandEndSuffix = ":end"

// CommandEndKey returns the DedupKey for the event that records the end of a command.
func CommandEndKey(id string) string { return id + commandEndSuffix }

var commandsTable = newTable("commands", func(c *Command) []column {
	return []column{
		{"id", &c.ID},
		{"team_id", &c.Team},
		{"sandbox_id", &c.Sandbox},
		{"epoch", &c.Epoch},
		{"target", &c.Target},
		{"actor", &c.Origin.Actor},
		{"address", &c.Origin.Address},
		{"trace_id", &c.Origin.TraceID},
		{"span_id", &c.Origin.SpanID},
		{"parent_id", &c.Origin.ParentID},
		{"started_at", timeColumn{&c.StartedAt}},
		{"ended_at", timeColumn{&c.EndedAt}},
	}
})

// Command finds a command or a cell by ID.
func (db *DB) Command(ctx context.Context, id string) (*Command, error) {
	return commandsTable.find(ctx, db, `id = $1`, id)
}

// insertStartedCommands must be given only the events that are new, so that a retry cannot revive a pruned record.
func insertStartedCommands(ctx context.Context, tx transaction, events []*audit.Event) error {
	for _, e := range events {
		isStart := e.Type == audit.CommandStart || e.Type == audit.CodeStart
		if !isStart || e.DedupKey == "" {
			continue
		}

		err := commandsTable.insert(ctx, tx, &Command{
			ID:        e.DedupKey,
			Team:      e.Team,
			Sandbox:   e.Sandbox,
			Epoch:     int64(e.Details.Number("epoch")),
			Target:    e.Target,
			Origin:    e.Origin,
			StartedAt: e.Time,
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// markEndedCommands may be given events that were already in the log, since it keeps the first end of each command.
func markEndedCommands(ctx context.Context, tx transaction, events []*audit.Event) error {
	for _, e := range events {
		isEnd := e.Type == audit.CommandEnd || e.Type == audit.CodeEnd
		id, hasEndKey := strings.CutSuffix(e.DedupKey, commandEndSuffix)
		if !isEnd || !hasEndKey {
			continue
		}

		// The addition keeps the planner off the index on ended_at, where every running command has the value 0.
		const markEnded = `UPDATE commands SET ended_at = $2 WHERE id = $1 AND ended_at + 0 = 0`
		if err := exec(ctx, tx, markEnded, id, micros(e.Time)); err != nil {
			return err
		}
	}
	return nil
}
