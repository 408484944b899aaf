package databasetest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
)

func testCommands(t *testing.T, db *database.DB) {
	ctx := t.Context()
	box := addSandbox(t, db, "a", "")
	start := func(id string) *audit.Event {
		e := audit.New(ctx, "a", audit.CommandStart, "echo 語", audit.Details{"epoch": box.Epoch}).WithSandbox(box.ID)
		e.Time = database.Now()
		e.Origin = audit.Origin{Actor: "key", Address: "address", TraceID: "trace", SpanID: "span", ParentID: "parent"}
		e.DedupKey = id
		require.NoError(t, db.AppendEvents(ctx, e))
		return e
	}
	end := func(started *audit.Event, key string) time.Time {
		e := started.FollowUp(audit.CommandEnd, audit.OK, nil)
		e.Time = database.Now()
		e.DedupKey = key
		require.NoError(t, db.AppendEvents(ctx, e))
		return e.Time
	}
	remaining := func() (ids []string) {
		for _, id := range []string{"finished", "running"} {
			if _, err := db.Command(ctx, id); err == nil {
				ids = append(ids, id)
			}
		}
		return ids
	}

	finished := start("finished")
	start("finished")
	endedAt := end(finished, database.CommandEndKey("finished"))
	end(finished, database.CommandEndKey("finished"))
	found, err := db.Command(ctx, "finished")
	require.NoError(t, err)
	require.Equal(t, &database.Command{
		ID:        "finished",
		Team:      "a",
		Sandbox:   box.ID,
		Epoch:     box.Epoch,
		Target:    finished.Target,
		Origin:    finished.Origin,
		StartedAt: finished.Time,
		EndedAt:   endedAt,
	}, found)

	// An end under another key records a start that failed, which may be tried again.
	end(start("running"), "another key")
	require.NoError(t, db.Prune(ctx, endedAt))
	require.Equal(t, []string{"finished", "running"}, remaining())
	require.NoError(t, db.Prune(ctx, time.Now().Add(time.Second)))
	require.Equal(t, []string{"running"}, remaining())

	box.DeletedAt = database.Now()
	require.NoError(t, updateSandbox(ctx, db, box))
	require.NoError(t, db.Prune(ctx, time.Now().Add(time.Second)))
	require.Empty(t, remaining())
}
