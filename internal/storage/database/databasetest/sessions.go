package databasetest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/storage/database"
)

func testSessions(t *testing.T, db *database.DB) {
	ctx := t.Context()
	now := database.Now()
	require.NoError(t, db.InsertKey(ctx, &apikey.Key{ID: "k", Team: "a", Hash: "h", CreatedAt: now}))
	add := func(hash string, lifetime time.Duration) *database.Session {
		session := &database.Session{Hash: hash, Key: "k", Origin: "https://a.example", ExpiresAt: now.Add(lifetime)}
		require.NoError(t, db.InsertSession(ctx, session))
		return session
	}
	requireGone := func(hash, why string) {
		_, err := db.Session(ctx, hash)
		require.ErrorIs(t, err, database.ErrNotFound, why)
	}
	live := add("live", time.Hour)
	add("expired", -time.Second)
	requireGone("expired", "a session expires on time, even if its row is still there")
	add("raced", time.Hour)
	require.ErrorIs(t, db.DeleteSession(ctx, "expired"), database.ErrNotFound, "an insert deletes the expired sessions")
	require.Equal(t, 1, race(t, database.ErrNotFound, func(int) error { return db.DeleteSession(ctx, "raced") }))
	requireGone("raced", "the session has been deleted")

	found, err := db.Session(ctx, "live")
	require.NoError(t, err)
	require.Equal(t, live, found)
	require.NoError(t, db.DeleteTeam(ctx, "a"))
	requireGone("live", "a session is deleted with its API key")
}
