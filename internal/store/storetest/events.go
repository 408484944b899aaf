package storetest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/paddock-run/paddock/internal/audit"
	"github.com/paddock-run/paddock/internal/keys"
	"github.com/paddock-run/paddock/internal/store"
)

func auditLog(t *testing.T, s *store.Store) {
	ctx := t.Context()
	event := func(team string, i int) *audit.Event {
		e := audit.New(ctx, team, []audit.Type{audit.NetLookup, audit.NetRefusal}[i%2], "'", nil).In(fmt.Sprint("box", i%3))
		e.Once = fmt.Sprint(team, i)
		return e
	}
	require.Equal(t, 10, race(t, store.ErrStale, func(i int) error { return s.AppendEvents(ctx, event("a", i), event("b", i), event("a", i+1)) }))
	require.ErrorIs(t, s.InsertTeam(ctx, &keys.Team{ID: "a"}, event("a", 99)), store.ErrExists, "a write that fails leaves no event")

	all, err := s.Events(ctx, "a", store.EventFilter{}, 99)
	require.NoError(t, err)
	size, hashes, err := s.Tree(ctx, "a")
	require.NoError(t, err)
	require.Equal(t, []int{11, 11}, []int{len(all), int(size)}, "each is there once")
	root, err := tlog.TreeHash(size, hashes)
	require.NoError(t, err)
	for i, e := range all {
		proof, err := tlog.ProveRecord(size, int64(i), hashes)
		require.NoError(t, err)
		require.NoError(t, tlog.CheckRecord(proof, size, root, e.Sequence-1, tlog.RecordHash(e.Leaf)))
	}
	for want, filter := range map[int]store.EventFilter{
		4: {Sandbox: "box0"}, 2: {Sandbox: "box0", Types: []audit.Type{audit.NetLookup}}, 3: {After: 2, Through: 5}, 0: {Actor: "' OR ''='"},
	} {
		found, err := s.Events(ctx, "a", filter, 99)
		require.NoError(t, err)
		require.Len(t, found, want, "%+v", filter)
	}
}

func secrets(t *testing.T, s *store.Store) {
	ctx := t.Context()
	secret := store.Secret{ID: "id", Team: "a", Name: "name", Header: "h", Sealed: []byte{0, 255}, Version: 1, CreatedAt: store.Now(), UpdatedAt: store.Now()}
	require.Equal(t, 1, race(t, store.ErrExists, func(int) error { return s.SaveSecret(ctx, new(secret)) }))
	secret.Version, secret.Sealed = 2, []byte{1}
	secret.SecretDetails = store.SecretDetails{Labels: map[string]string{"k": "語"}, Guarded: true}
	require.Equal(t, 1, race(t, store.ErrStale, func(int) error { return s.SaveSecret(ctx, new(secret)) }))
	found, err := s.Secret(ctx, "a", "name")
	require.NoError(t, err)
	require.Equal(t, &secret, found)
	_, err = s.Secret(ctx, "b", "id")
	require.ErrorIs(t, err, store.ErrNotFound)
}
