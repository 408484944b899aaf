package database_test

import (
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// releasedServer writes to a database as the first release does, which knows of commands only from their events.
type releasedServer struct {
	t        *testing.T
	raw      *sql.DB
	sequence int
}

var releasedOrigin = audit.Origin{
	Actor:    "key",
	Address:  "address",
	TraceID:  "trace",
	SpanID:   "span",
	ParentID: "parent",
}

func (s *releasedServer) appendEvent(eventType audit.Type, key string, at time.Time) {
	s.t.Helper()
	e := audit.Event{Type: eventType, Origin: releasedOrigin, Target: "echo 語", Details: audit.Details{"epoch": 7}}
	leaf, err := e.Leaf()
	require.NoError(s.t, err)
	s.sequence++
	_, err = s.raw.Exec(`INSERT INTO audit_events
		(team_id, sequence, time, type, sandbox_id, actor, outcome, once, leaf, hashes)
		VALUES ('a', $1, $2, $3, 'box', 'key', '', $4, $5, '')`,
		s.sequence, at.UnixMicro(), string(eventType), key, string(leaf))
	require.NoError(s.t, err)
}

func requireCommand(t *testing.T, db *database.DB, id string, startedAt, endedAt time.Time) {
	t.Helper()
	found, err := db.Command(t.Context(), id)
	require.NoError(t, err, id)
	require.Equal(t, &database.Command{
		ID:        id,
		Team:      "a",
		Sandbox:   "box",
		Epoch:     7,
		Target:    "echo 語",
		Origin:    releasedOrigin,
		StartedAt: startedAt,
		EndedAt:   endedAt,
	}, found)
}

// upgradeWithCommands runs some commands under the first release, upgrades the database, and checks their records.
func upgradeWithCommands(t *testing.T, s *releasedServer, upgrade func() *database.DB) *database.DB {
	t.Helper()
	_, err := s.raw.Exec(`INSERT INTO teams (id, name, created_at) VALUES ('a', 'a', 1);
		INSERT INTO sandboxes (id, team_id, name, state, runner_id, epoch, version, created_at, expires_at, deleted_at,
			details) VALUES ('box', 'a', '', 'running', '', 7, 1, 1, 0, 0, '{}')`)
	require.NoError(t, err)
	now := database.Now()
	longAgo := now.AddDate(0, 0, -2)
	s.appendEvent(audit.CommandStart, "running", longAgo)
	s.appendEvent(audit.CodeStart, "recent", longAgo)
	s.appendEvent(audit.CodeEnd, "recent:end", now)
	s.appendEvent(audit.CommandStart, "old", longAgo)
	s.appendEvent(audit.CommandEnd, "old:end", longAgo)

	db := upgrade()
	requireCommand(t, db, "running", longAgo, time.Time{})
	requireCommand(t, db, "recent", longAgo, now)
	_, err = db.Command(t.Context(), "old")
	require.ErrorIs(t, err, database.ErrNotFound)
	return db
}

func TestCommandsSurviveAnUpgradeOnSQLite(t *testing.T) {
	t.Parallel()
	path := releasedDatabase(t, "")
	released := &releasedServer{t: t, raw: openRaw(t, "sqlite", path)}
	upgradeWithCommands(t, released, func() *database.DB { return openSQLite(t, path) })
}
