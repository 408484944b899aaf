package databasetest

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

func testArbitraryText(t *testing.T, db *database.DB) {
	ctx := t.Context()
	box := Sample("box", "a", "name")
	box.Env = map[string]string{"A": "\x00 \\u0000 \\\x00"}
	require.NoError(t, insertSandbox(ctx, db, box, 9))
	for _, text := range []string{
		"name\x00",
		"name\xff",
		"name\xfe",
		"name\ufffd",
		"name\U0010FE00",
		"name\U0010FEFF",
		"name\U0010FFFD\xf4\x8f",
	} {
		_, err := db.SandboxByName(ctx, "a", text)
		require.ErrorIs(t, err, database.ErrNotFound, "%q", text)
		_, err = db.Team(ctx, text)
		require.ErrorIs(t, err, database.ErrNotFound, "%q", text)
		found, err := db.Sandboxes(ctx, "a", database.SandboxFilter{
			Search: "no" + text,
			Labels: map[string]string{text: text},
		}, database.Page{AfterID: text, Limit: 9})
		require.NoError(t, err)
		require.Empty(t, found)

		// Each text is a distinct key, and is read back unchanged.
		a := &database.IdempotentRequest{Team: "a", Key: text, Seed: text}
		require.NoError(t, db.BeginIdempotentRequest(ctx, a))
		require.Equal(t, text, a.Seed)
	}
	found, err := db.Sandboxes(ctx, "a", database.SandboxFilter{Search: "base"}, database.Page{Limit: 9})
	require.NoError(t, err)
	require.Equal(t, []*sandbox.Sandbox{box}, found)

	require.NoError(t, db.AppendEvents(ctx, audit.New(ctx, "a", audit.NetRefusal, "École", audit.Details{
		"a": "\x00\x00 \\\x00",
		"b": `\u0000z`,
	})))
	for search, want := range map[string]int{"ÉCOLE": 1, "école": 0, `\u0000z`: 1} {
		events, err := db.Events(ctx, "a", database.EventFilter{Search: search}, 9)
		require.NoError(t, err)
		require.Len(t, events, want, search)
	}
}

func testLargeNumbers(t *testing.T, db *database.DB) {
	const large = 1<<53 + 1
	ctx := t.Context()
	box := Sample("box", "a", "")
	box.Version = large
	box.Epoch = large
	box.Resources.Memory = large
	require.NoError(t, insertSandbox(ctx, db, box, math.MaxInt))
	require.NoError(t, updateSandbox(ctx, db, box))
	found, err := db.Sandboxes(ctx, "a", database.SandboxFilter{}, database.Page{Limit: math.MaxInt})
	require.NoError(t, err)
	require.Equal(t, []*sandbox.Sandbox{box}, found)
	used, err := db.QuotaUsed(ctx, &database.Quota{Owner: "a", Team: "a"})
	require.NoError(t, err)
	require.Equal(t, int64(large), used.Memory)
	require.ErrorIs(t, db.SaveSecret(ctx, &database.Secret{Team: "a", Version: large}), database.ErrStale)
	_, err = db.Events(ctx, "a", database.EventFilter{After: large, Through: large, Before: large}, large)
	require.NoError(t, err)
	_, err = db.JobLog(ctx, "job", large, large)
	require.NoError(t, err)
	_, err = db.Jobs(ctx, database.JobFilter{Number: large, Active: true}, database.Page{})
	require.NoError(t, err)
}

func testTextOrder(t *testing.T, db *database.DB) {
	ctx := t.Context()
	ids := []string{"B", "Z", "_z", "a-c", "aB", "ab", "z", "é"}
	for _, id := range slices.Backward(ids) {
		require.NoError(t, db.InsertKey(ctx, &apikey.Key{ID: id, Team: "a", Hash: id}))
	}
	for i, id := range ids {
		rest, err := db.Keys(ctx, "a", database.Page{AfterID: id, Limit: 9})
		require.NoError(t, err)
		require.True(t, slices.EqualFunc(rest, ids[i+1:], func(k *apikey.Key, id string) bool { return k.ID == id }), id)
	}
}
