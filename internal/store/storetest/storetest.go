// Package storetest is the suite that a store must pass on every database.
package storetest

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/ident"
	"github.com/paddock-run/paddock/internal/keys"
	"github.com/paddock-run/paddock/internal/policy"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/store"
)

// Run runs the suite. open returns an empty store.
func Run(t *testing.T, open func(*testing.T) *store.Store) {
	t.Helper()
	for name, test := range map[string]func(*testing.T, *store.Store){
		"records come back whole": roundTrip, "names and teams": names, "stale writes": staleWrites, "the limit": limit,
		"lists": lists, "attempts": attempts, "keys": apiKeys, "the audit log": auditLog, "secrets": secrets,
		"snapshots": snapshots, "packs": packs, "a legal hold": legalHold, "templates": templates, "builds": builds, "volumes": volumes,
		"passes": passes, "jobs": jobs, "meters": meters, "quotas": quotas, "sessions": sessions,
		"searching events": eventSearch, "counting events": eventCounts,
		"replicas": replicas, "the fence": fence, "leases": leases, "adoption": adoption, "volumes' writers": volumeWriters, "founding": founding,
		"any text": anyText, "large numbers": largeNumbers, "the order of text": textOrder, "sweeps": sweeps, "storage": storage,
		"crowded writes": crowdedWrites,
	} {
		t.Run(name, func(t *testing.T) {
			s := open(t)
			for _, team := range []string{"a", "b"} {
				require.NoError(t, s.InsertTeam(t.Context(), &keys.Team{ID: team, Name: "team " + team, CreatedAt: store.Now()}))
			}
			test(t, s)
		})
	}
}

// Sample returns a record with every field of the first schema set.
func Sample(id, team, name string) *sandbox.Sandbox {
	created := time.Date(2026, 1, 2, 3, 4, 5, 6000, time.UTC)
	return &sandbox.Sandbox{
		ID: id, Team: team, Name: name, History: sandbox.History{Lineage: id}, Labels: map[string]string{"k'": `"語%`}, Env: map[string]string{"A": "line\nbreak"},
		Template: "base", Image: "digest", Isolation: sandbox.GVisor, Background: 32,
		Shape:       sandbox.Shape{CPUs: 1.5, Memory: 1 << 33, Disk: 1 << 40, Processes: 9},
		Enforcement: sandbox.Enforcement{CPU: "a", Memory: "b", Processes: "c", Disk: "d", Output: "e"},
		State:       sandbox.Running, Failure: &sandbox.Failure{Reason: "r", Message: "m"}, Runner: "runner", Epoch: 2, Version: 1,
		Ephemeral: true, OnExpire: sandbox.ExpireDelete, CreatedAt: created, ExpiresAt: created.Add(time.Hour),
	}
}

func insert(t *testing.T, s *store.Store, team, name string) *sandbox.Sandbox {
	t.Helper()
	box := Sample(ident.New(ident.Sandbox), team, name)
	require.NoError(t, insertSandbox(t.Context(), s, box, 100))
	return box
}

func roundTrip(t *testing.T, s *store.Store) {
	box := insert(t, s, "a", "name")
	rules, err := policy.ParseAll("", []string{"GET a.example/x/*"})
	require.NoError(t, err)
	box.Network = sandbox.Network{
		Rules: []policy.Entry{{Deny: true, Rule: rules[0]}}, Grants: []sandbox.Grant{{Secret: "s", Variable: "v", Placeholder: "p"}},
		Ceilings: []policy.Ceiling{{Of: "k", Rules: []policy.Rule{}}}, Budget: policy.Budget{Connections: 1, Names: 2, Rate: 3, Bandwidth: 4},
	}
	box.Ports, box.Git, box.Claimed = []sandbox.Port{{Number: 80, Public: true, Nonce: "n"}}, sandbox.Repository{URL: "u", Ref: "r"}, true
	box.Network.Headers = []sandbox.Header{{Host: rules[0], Name: "n", Sealed: []byte{0, 255}, Secrets: []string{"s"}}}
	box.Lease = &sandbox.Lease{Term: 1, Manual: true, FilesOnly: true, Retention: 2, EndedAt: box.CreatedAt}
	box.Ingress, box.IDVariable = &sandbox.Ingress{Public: true, Host: "h", TLS: []uint16{443}}, "v"
	require.NoError(t, updateSandbox(t.Context(), s, box))
	found, err := s.Sandbox(t.Context(), "a", box.ID)
	require.NoError(t, err)
	require.Equal(t, box, found)

	box.Name, box.State, box.Failure, box.ExpiresAt, box.Epoch = "other", sandbox.Failed, nil, time.Time{}, 3
	require.NoError(t, updateSandbox(t.Context(), s, box))
	found, err = s.SandboxByName(t.Context(), "a", "other")
	require.NoError(t, err)
	require.Equal(t, box, found)
}

func names(t *testing.T, s *store.Store) {
	ctx, first := t.Context(), insert(t, s, "a", "name")
	insert(t, s, "b", "name")
	insert(t, s, "a", "")
	insert(t, s, "a", "")
	require.ErrorIs(t, insertSandbox(ctx, s, Sample("new", "a", "name"), 100), store.ErrExists)
	require.ErrorIs(t, insertSandbox(ctx, s, Sample(first.ID, "a", "new"), 100), store.ErrExists)
	_, err := s.Sandbox(ctx, "b", first.ID)
	require.ErrorIs(t, err, store.ErrNotFound)
	_, err = s.SandboxByName(ctx, "a", "")
	require.ErrorIs(t, err, store.ErrNotFound)
	require.ErrorIs(t, s.DeleteTeam(ctx, "a"), store.ErrInUse)

	first.DeletedAt = store.Now()
	require.NoError(t, updateSandbox(ctx, s, first))
	insert(t, s, "a", "name")
	require.NoError(t, s.Forget(ctx, first.DeletedAt))
	_, err = s.Sandbox(ctx, "a", first.ID)
	require.NoError(t, err, "the tombstone is not old enough to go")
	require.NoError(t, s.Forget(ctx, first.DeletedAt.Add(time.Second)))
	_, err = s.Sandbox(ctx, "a", first.ID)
	require.ErrorIs(t, err, store.ErrNotFound)
}

// race counts the tries that succeed, of ten at once. The rest must fail with lost.
func race(t *testing.T, lost error, try func(i int) error) int {
	t.Helper()
	var won atomic.Int32
	var tries sync.WaitGroup
	errs := make([]error, 10)
	for i := range errs {
		tries.Go(func() {
			if errs[i] = try(i); errs[i] == nil {
				errs[i] = lost
				won.Add(1)
			}
		})
	}
	tries.Wait()
	for _, err := range errs {
		require.ErrorIs(t, err, lost)
	}
	return int(won.Load())
}

func staleWrites(t *testing.T, s *store.Store) {
	box := insert(t, s, "a", "")
	require.Equal(t, 1, race(t, store.ErrStale, func(int) error { return updateSandbox(t.Context(), s, new(*box)) }))
}

func limit(t *testing.T, s *store.Store) {
	require.Equal(t, 3, race(t, store.ErrFull, func(i int) error { return insertSandbox(t.Context(), s, Sample(fmt.Sprint(i), "a", ""), 3) }))
	live, err := s.LiveSandboxes(t.Context())
	require.NoError(t, err)
	require.Len(t, live, 3)
	live[0].State = sandbox.Failed
	require.NoError(t, updateSandbox(t.Context(), s, live[0]))
	require.NoError(t, insertSandbox(t.Context(), s, Sample("next", "b", ""), 3))
}

func lists(t *testing.T, s *store.Store) {
	for i := range 5 { // all made at the same instant
		box := Sample(fmt.Sprint(i), "a", "")
		box.Labels, box.ExpiresAt = map[string]string{"odd": fmt.Sprint(i%2 == 1), "all": "%"}, box.ExpiresAt.Add(-time.Duration(i)*time.Second)
		require.NoError(t, insertSandbox(t.Context(), s, box, 100))
	}
	insert(t, s, "b", "")
	ids := func(filter store.SandboxFilter) (ids string) {
		for page := (store.Page{Limit: 2}); ; {
			boxes, err := s.Sandboxes(t.Context(), "a", filter, page)
			require.NoError(t, err)
			if len(boxes) == 0 {
				return ids
			}
			for _, box := range boxes {
				ids, page.AfterTime, page.AfterID = ids+box.ID, box.CreatedAt, box.ID
			}
		}
	}
	require.Equal(t, "01234", ids(store.SandboxFilter{State: sandbox.Running}))
	require.Equal(t, "43210", ids(store.SandboxFilter{Backward: true, Since: Sample("", "", "").CreatedAt}))
	require.Equal(t, "01234", ids(store.SandboxFilter{Since: Sample("", "", "").CreatedAt}))
	require.Empty(t, ids(store.SandboxFilter{Since: store.Now()}))
	require.Equal(t, "13", ids(store.SandboxFilter{Labels: map[string]string{"odd": "true", "all": "%"}}))
	require.Empty(t, ids(store.SandboxFilter{Labels: map[string]string{"odd": "%"}}))
	require.Empty(t, ids(store.SandboxFilter{State: sandbox.Failed}))
	require.Equal(t, "31", ids(store.SandboxFilter{Search: "ODD=t bas =%", Backward: true}))
	require.Empty(t, ids(store.SandboxFilter{Search: "odd=%"}))
	require.Equal(t, "2", ids(store.SandboxFilter{Lineage: "2"}))
	soonest, err := s.ExpiringSandboxes(t.Context(), 1)
	require.NoError(t, err)
	require.Equal(t, "4", soonest[0].ID)

	soonest[0].Labels["odd"] = "true"
	require.NoError(t, updateSandbox(t.Context(), s, soonest[0]))
	require.Equal(t, "431", ids(store.SandboxFilter{Labels: map[string]string{"odd": "true"}, Search: "odd=true", State: sandbox.Running, Backward: true}))
	require.Equal(t, "02", ids(store.SandboxFilter{Labels: map[string]string{"odd": "false"}}))
}

func passes(t *testing.T, s *store.Store) {
	running, paused, deleted := insert(t, s, "a", ""), insert(t, s, "b", ""), insert(t, s, "b", "")
	paused.State, deleted.State, deleted.DeletedAt = sandbox.Paused, sandbox.Paused, store.Now()
	for _, box := range []*sandbox.Sandbox{running, running, paused, deleted} {
		require.NoError(t, updateSandbox(t.Context(), s, box))
		require.NoError(t, s.AddPass(t.Context(), store.Pass{Sandbox: box.ID, Key: "k"}))
	}
	for live, box := range map[bool]*sandbox.Sandbox{true: running, false: paused} {
		found, err := s.AllPasses(t.Context(), live)
		require.NoError(t, err)
		require.Equal(t, []*store.Pass{{Sandbox: box.ID, Key: "k"}}, found)
	}
	found, err := s.Passes(t.Context(), deleted.ID)
	require.NoError(t, err)
	require.Len(t, found, 1)
}

func attempts(t *testing.T, s *store.Store) {
	begin := func(team, seed string) store.Attempt {
		a := store.Attempt{Team: team, Key: "key", Fingerprint: "of " + seed, Seed: seed, CreatedAt: store.Now()}
		require.NoError(t, s.BeginAttempt(t.Context(), &a))
		return a
	}
	first := begin("a", "first")
	require.Equal(t, first, begin("a", "second"))
	require.Equal(t, "other", begin("b", "other").Seed)
	require.NoError(t, s.FinishAttempt(t.Context(), "a", "key", true))
	require.True(t, begin("a", "third").Done)
	require.False(t, begin("b", "third").Done)
	require.NoError(t, s.Forget(t.Context(), time.Now().Add(time.Second)))
	require.Equal(t, "fourth", begin("a", "fourth").Seed)
}

func apiKeys(t *testing.T, s *store.Store) {
	ctx, now := t.Context(), store.Now()
	key := &keys.Key{ID: "k", Team: "a", Name: "n", Hash: "h", Hint: "p", Scopes: keys.AllScopes, CreatedAt: now, ExpiresAt: now.Add(time.Hour)}
	require.NoError(t, s.InsertKey(ctx, key))
	require.ErrorIs(t, s.InsertKey(ctx, key), store.ErrExists)
	require.NoError(t, s.RevokeKey(ctx, "k", now))
	require.NoError(t, s.RevokeKey(ctx, "k", now.Add(time.Hour)))
	key.RevokedAt = now
	listed, err := s.Keys(ctx, "a", store.Page{Limit: 5})
	require.NoError(t, err)
	require.Equal(t, []*keys.Key{key}, listed)
	require.NoError(t, s.DeleteTeam(ctx, "a"))
	_, err = s.KeyByHash(ctx, "h")
	require.ErrorIs(t, err, store.ErrNotFound, "a team's keys go with it")
}

func insertSandbox(ctx context.Context, s *store.Store, box *sandbox.Sandbox, limit int) error {
	return s.Commit(ctx, store.Write{Insert: []*sandbox.Sandbox{box}, Limit: limit})
}

func updateSandbox(ctx context.Context, s *store.Store, box *sandbox.Sandbox) error {
	return s.Commit(ctx, store.Write{Update: box})
}
