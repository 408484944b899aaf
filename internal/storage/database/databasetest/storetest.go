// Package databasetest is the suite that a store must pass on every database.
package databasetest

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Run runs the suite. open returns an empty store.
func Run(t *testing.T, open func(*testing.T) *database.DB) {
	t.Helper()
	for name, test := range map[string]func(*testing.T, *database.DB){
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
				require.NoError(t, s.InsertTeam(t.Context(), &apikey.Team{ID: team, Name: "team " + team, CreatedAt: database.Now()}))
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
		Template: "base", Image: "digest", Isolation: sandbox.GVisor, MaxBackground: 32,
		Resources:   sandbox.Resources{CPUs: 1.5, Memory: 1 << 33, Disk: 1 << 40, Processes: 9},
		Enforcement: sandbox.Enforcement{CPU: "a", Memory: "b", Processes: "c", Disk: "d", Output: "e"},
		State:       sandbox.Running, Failure: &sandbox.Failure{Reason: "r", Message: "m"}, Runner: "runner", Epoch: 2, Version: 1,
		Ephemeral: true, OnExpire: sandbox.ExpireDelete, CreatedAt: created, ExpiresAt: created.Add(time.Hour),
	}
}

func insert(t *testing.T, s *database.DB, team, name string) *sandbox.Sandbox {
	t.Helper()
	box := Sample(ids.New(ids.Sandbox), team, name)
	require.NoError(t, insertSandbox(t.Context(), s, box, 100))
	return box
}

func roundTrip(t *testing.T, s *database.DB) {
	box := insert(t, s, "a", "name")
	rules, err := netpolicy.ParseAll("", []string{"GET a.example/x/*"})
	require.NoError(t, err)
	box.Network = sandbox.Network{
		Rules: []netpolicy.Entry{{Deny: true, Rule: rules[0]}}, Grants: []sandbox.Grant{{Secret: "s", Variable: "v", Placeholder: "p"}},
		Ceilings: []netpolicy.Ceiling{{Owner: "k", Rules: []netpolicy.Rule{}}}, Budget: netpolicy.Budget{Connections: 1, Names: 2, Rate: 3, Bandwidth: 4},
	}
	box.Ports = []sandbox.Port{{Number: 80, Public: true, Nonce: "n"}}
	box.Git = sandbox.Repository{URL: "u", Ref: "r"}
	box.Claimed = true
	box.Network.Headers = []sandbox.Header{{Host: rules[0], Name: "n", Ciphertext: []byte{0, 255}, Secrets: []string{"s"}}}
	box.Renewal = &sandbox.Renewal{Term: 1, Manual: true, FilesOnly: true, Retention: 2, EndedAt: box.CreatedAt}
	box.Ingress = &sandbox.Ingress{Public: true, Host: "h", TLS: []uint16{443}}
	box.IDVariable = "v"
	require.NoError(t, updateSandbox(t.Context(), s, box))
	found, err := s.Sandbox(t.Context(), "a", box.ID)
	require.NoError(t, err)
	require.Equal(t, box, found)

	box.Name = "other"
	box.State = sandbox.Failed
	box.Failure = nil
	box.ExpiresAt = time.Time{}
	box.Epoch = 3
	require.NoError(t, updateSandbox(t.Context(), s, box))
	found, err = s.SandboxByName(t.Context(), "a", "other")
	require.NoError(t, err)
	require.Equal(t, box, found)
}

func names(t *testing.T, s *database.DB) {
	ctx := t.Context()
	first := insert(t, s, "a", "name")
	insert(t, s, "b", "name")
	insert(t, s, "a", "")
	insert(t, s, "a", "")
	require.ErrorIs(t, insertSandbox(ctx, s, Sample("new", "a", "name"), 100), database.ErrExists)
	require.ErrorIs(t, insertSandbox(ctx, s, Sample(first.ID, "a", "new"), 100), database.ErrExists)
	_, err := s.Sandbox(ctx, "b", first.ID)
	require.ErrorIs(t, err, database.ErrNotFound)
	_, err = s.SandboxByName(ctx, "a", "")
	require.ErrorIs(t, err, database.ErrNotFound)
	require.ErrorIs(t, s.DeleteTeam(ctx, "a"), database.ErrInUse)

	first.DeletedAt = database.Now()
	require.NoError(t, updateSandbox(ctx, s, first))
	insert(t, s, "a", "name")
	require.NoError(t, s.Prune(ctx, first.DeletedAt))
	_, err = s.Sandbox(ctx, "a", first.ID)
	require.NoError(t, err, "the tombstone is not old enough to go")
	require.NoError(t, s.Prune(ctx, first.DeletedAt.Add(time.Second)))
	_, err = s.Sandbox(ctx, "a", first.ID)
	require.ErrorIs(t, err, database.ErrNotFound)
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

func staleWrites(t *testing.T, s *database.DB) {
	box := insert(t, s, "a", "")
	require.Equal(t, 1, race(t, database.ErrStale, func(int) error { return updateSandbox(t.Context(), s, new(*box)) }))
}

func limit(t *testing.T, s *database.DB) {
	require.Equal(t, 3, race(t, database.ErrTooManySandboxes, func(i int) error { return insertSandbox(t.Context(), s, Sample(fmt.Sprint(i), "a", ""), 3) }))
	live, err := s.LiveSandboxes(t.Context())
	require.NoError(t, err)
	require.Len(t, live, 3)
	live[0].State = sandbox.Failed
	require.NoError(t, updateSandbox(t.Context(), s, live[0]))
	require.NoError(t, insertSandbox(t.Context(), s, Sample("next", "b", ""), 3))
}

func lists(t *testing.T, s *database.DB) {
	for i := range 5 { // all made at the same instant
		box := Sample(fmt.Sprint(i), "a", "")
		box.Labels = map[string]string{"odd": fmt.Sprint(i%2 == 1), "all": "%"}
		box.ExpiresAt = box.ExpiresAt.Add(-time.Duration(i) * time.Second)
		require.NoError(t, insertSandbox(t.Context(), s, box, 100))
	}
	insert(t, s, "b", "")
	ids := func(filter database.SandboxFilter) (ids string) {
		for page := (database.Page{Limit: 2}); ; {
			boxes, err := s.Sandboxes(t.Context(), "a", filter, page)
			require.NoError(t, err)
			if len(boxes) == 0 {
				return ids
			}
			for _, box := range boxes {
				ids = ids + box.ID
				page.AfterTime = box.CreatedAt
				page.AfterID = box.ID
			}
		}
	}
	require.Equal(t, "01234", ids(database.SandboxFilter{State: sandbox.Running}))
	require.Equal(t, "43210", ids(database.SandboxFilter{NewestFirst: true, Since: Sample("", "", "").CreatedAt}))
	require.Equal(t, "01234", ids(database.SandboxFilter{Since: Sample("", "", "").CreatedAt}))
	require.Empty(t, ids(database.SandboxFilter{Since: database.Now()}))
	require.Equal(t, "13", ids(database.SandboxFilter{Labels: map[string]string{"odd": "true", "all": "%"}}))
	require.Empty(t, ids(database.SandboxFilter{Labels: map[string]string{"odd": "%"}}))
	require.Empty(t, ids(database.SandboxFilter{State: sandbox.Failed}))
	require.Equal(t, "31", ids(database.SandboxFilter{Search: "ODD=t bas =%", NewestFirst: true}))
	require.Empty(t, ids(database.SandboxFilter{Search: "odd=%"}))
	require.Equal(t, "2", ids(database.SandboxFilter{Lineage: "2"}))
	soonest, err := s.ExpiringSandboxes(t.Context(), 1)
	require.NoError(t, err)
	require.Equal(t, "4", soonest[0].ID)

	soonest[0].Labels["odd"] = "true"
	require.NoError(t, updateSandbox(t.Context(), s, soonest[0]))
	require.Equal(t, "431", ids(database.SandboxFilter{Labels: map[string]string{"odd": "true"}, Search: "odd=true", State: sandbox.Running, NewestFirst: true}))
	require.Equal(t, "02", ids(database.SandboxFilter{Labels: map[string]string{"odd": "false"}}))
}

func passes(t *testing.T, s *database.DB) {
	running := insert(t, s, "a", "")
	paused := insert(t, s, "b", "")
	deleted := insert(t, s, "b", "")
	paused.State, deleted.State, deleted.DeletedAt = sandbox.Paused, sandbox.Paused, database.Now()
	for _, box := range []*sandbox.Sandbox{running, running, paused, deleted} {
		require.NoError(t, updateSandbox(t.Context(), s, box))
		require.NoError(t, s.AddTokenGrant(t.Context(), database.TokenGrant{Sandbox: box.ID, Key: "k"}))
	}
	for live, box := range map[bool]*sandbox.Sandbox{true: running, false: paused} {
		found, err := s.AllTokenGrants(t.Context(), live)
		require.NoError(t, err)
		require.Equal(t, []*database.TokenGrant{{Sandbox: box.ID, Key: "k"}}, found)
	}
	found, err := s.TokenGrants(t.Context(), deleted.ID)
	require.NoError(t, err)
	require.Len(t, found, 1)
}

func attempts(t *testing.T, s *database.DB) {
	begin := func(team, seed string) database.IdempotentRequest {
		a := database.IdempotentRequest{Team: team, Key: "key", Fingerprint: "of " + seed, Seed: seed, CreatedAt: database.Now()}
		require.NoError(t, s.BeginIdempotentRequest(t.Context(), &a))
		return a
	}
	first := begin("a", "first")
	require.Equal(t, first, begin("a", "second"))
	require.Equal(t, "other", begin("b", "other").Seed)
	require.NoError(t, s.FinishIdempotentRequest(t.Context(), "a", "key", true))
	require.True(t, begin("a", "third").Done)
	require.False(t, begin("b", "third").Done)
	require.NoError(t, s.Prune(t.Context(), time.Now().Add(time.Second)))
	require.Equal(t, "fourth", begin("a", "fourth").Seed)
}

func apiKeys(t *testing.T, s *database.DB) {
	ctx := t.Context()
	now := database.Now()
	key := &apikey.Key{ID: "k", Team: "a", Name: "n", Hash: "h", Hint: "p", Scopes: apikey.AllScopes, CreatedAt: now, ExpiresAt: now.Add(time.Hour)}
	require.NoError(t, s.InsertKey(ctx, key))
	require.ErrorIs(t, s.InsertKey(ctx, key), database.ErrExists)
	require.NoError(t, s.RevokeKey(ctx, "k", now))
	require.NoError(t, s.RevokeKey(ctx, "k", now.Add(time.Hour)))
	key.RevokedAt = now
	listed, err := s.Keys(ctx, "a", database.Page{Limit: 5})
	require.NoError(t, err)
	require.Equal(t, []*apikey.Key{key}, listed)
	require.NoError(t, s.DeleteTeam(ctx, "a"))
	_, err = s.KeyByHash(ctx, "h")
	require.ErrorIs(t, err, database.ErrNotFound, "a team's keys go with it")
}

func insertSandbox(ctx context.Context, s *database.DB, box *sandbox.Sandbox, limit int) error {
	return s.Commit(ctx, database.ChangeSet{Insert: []*sandbox.Sandbox{box}, MaxLive: limit})
}

func updateSandbox(ctx context.Context, s *database.DB, box *sandbox.Sandbox) error {
	return s.Commit(ctx, database.ChangeSet{Update: box})
}
