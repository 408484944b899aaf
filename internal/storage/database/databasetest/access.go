package databasetest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

func testTokenGrants(t *testing.T, db *database.DB) {
	running := addSandbox(t, db, "a", "")
	paused := addSandbox(t, db, "b", "")
	deleted := addSandbox(t, db, "b", "")
	paused.State = sandbox.Paused
	deleted.State = sandbox.Paused
	deleted.DeletedAt = database.Now()
	for _, box := range []*sandbox.Sandbox{running, running, paused, deleted} {
		require.NoError(t, updateSandbox(t.Context(), db, box))
		require.NoError(t, db.AddTokenGrant(t.Context(), database.TokenGrant{Sandbox: box.ID, Key: "k"}))
	}
	for _, box := range []*sandbox.Sandbox{running, paused} {
		found, err := db.AllTokenGrants(t.Context(), box.State.Live())
		require.NoError(t, err)
		require.Equal(t, []*database.TokenGrant{{Sandbox: box.ID, Key: "k"}}, found)
	}
	found, err := db.TokenGrants(t.Context(), deleted.ID)
	require.NoError(t, err)
	require.Len(t, found, 1)
}

func testIdempotencyKeys(t *testing.T, db *database.DB) {
	begin := func(team, seed string) database.IdempotentRequest {
		a := database.IdempotentRequest{
			Team:        team,
			Key:         "key",
			Fingerprint: "of " + seed,
			Seed:        seed,
			CreatedAt:   database.Now(),
		}
		require.NoError(t, db.BeginIdempotentRequest(t.Context(), &a))
		return a
	}
	first := begin("a", "first")
	require.Equal(t, first, begin("a", "second"))
	require.Equal(t, "other", begin("b", "other").Seed)
	require.NoError(t, db.FinishIdempotentRequest(t.Context(), "a", "key", true))
	require.True(t, begin("a", "third").Done)
	require.False(t, begin("b", "third").Done)
	require.NoError(t, db.Prune(t.Context(), time.Now().Add(time.Second)))
	require.Equal(t, "fourth", begin("a", "fourth").Seed)
}

func testAPIKeys(t *testing.T, db *database.DB) {
	ctx := t.Context()
	now := database.Now()
	key := &apikey.Key{
		ID:        "k",
		Team:      "a",
		Name:      "n",
		Hash:      "h",
		Hint:      "p",
		Scopes:    apikey.AllScopes,
		CreatedAt: now,
		ExpiresAt: now.Add(time.Hour),
	}
	require.NoError(t, db.InsertKey(ctx, key))
	require.ErrorIs(t, db.InsertKey(ctx, key), database.ErrExists)
	require.NoError(t, db.RevokeKey(ctx, "k", now))
	require.NoError(t, db.RevokeKey(ctx, "k", now.Add(time.Hour)))
	key.RevokedAt = now
	listed, err := db.Keys(ctx, "a", database.Page{Limit: 5})
	require.NoError(t, err)
	require.Equal(t, []*apikey.Key{key}, listed)
	require.NoError(t, db.DeleteTeam(ctx, "a"))
	_, err = db.KeyByHash(ctx, "h")
	require.ErrorIs(t, err, database.ErrNotFound, "a team's keys are deleted with the team")
}
