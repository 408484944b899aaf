package databasetest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/storage/database"
)

func sessions(t *testing.T, s *database.DB) {
	ctx := t.Context()
	now := database.Now()
	require.NoError(t, s.InsertKey(ctx, &apikey.Key{ID: "k", Team: "a", Hash: "h", CreatedAt: now}))
	add := func(hash string, lifetime time.Duration) *database.Session {
		session := &database.Session{Hash: hash, Key: "k", Origin: "https://a.example", ExpiresAt: now.Add(lifetime)}
		require.NoError(t, s.InsertSession(ctx, session))
		return session
	}
	requireGone := func(hash, why string) {
		_, err := s.Session(ctx, hash)
		require.ErrorIs(t, err, database.ErrNotFound, why)
	}
	live := add("live", time.Hour)
	add("expired", -time.Second)
	requireGone("expired", "it ends on time, whether or not it has been cleared away")
	add("raced", time.Hour)
	require.ErrorIs(t, s.DeleteSession(ctx, "expired"), database.ErrNotFound, "an insert clears it away")
	require.Equal(t, 1, race(t, database.ErrNotFound, func(int) error { return s.DeleteSession(ctx, "raced") }))
	requireGone("raced", "it has been deleted")

	found, err := s.Session(ctx, "live")
	require.NoError(t, err)
	require.Equal(t, live, found)
	require.NoError(t, s.DeleteTeam(ctx, "a"))
	requireGone("live", "it goes with its key")
}
