// Package databasetest has the conformance suite that package database must pass on both SQLite and PostgreSQL, and
// sample records for other tests. It is used only by tests.
package databasetest

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Run runs the suite. open must return an empty database, to which Run adds the teams "a" and "b".
func Run(t *testing.T, open func(*testing.T) *database.DB) {
	t.Helper()
	for name, test := range map[string]func(*testing.T, *database.DB){
		"APIKeys":            testAPIKeys,
		"Adoption":           testAdoption,
		"ArbitraryText":      testArbitraryText,
		"AuditLog":           testAuditLog,
		"Builds":             testBuilds,
		"Commands":           testCommands,
		"EventCounts":        testEventCounts,
		"EventSearch":        testEventSearch,
		"Fencing":            testFencing,
		"GroupCommit":        testGroupCommit,
		"IdempotencyKeys":    testIdempotencyKeys,
		"Jobs":               testJobs,
		"LargeNumbers":       testLargeNumbers,
		"LegalHold":          testLegalHold,
		"LineageKeyDeletion": testLineageKeyDeletion,
		"LiveLimit":          testLiveLimit,
		"Membership":         testMembership,
		"Meters":             testMeters,
		"NamesAndTeams":      testNamesAndTeams,
		"PackUsage":          testPackUsage,
		"Packs":              testPacks,
		"Quotas":             testQuotas,
		"ReplicaLocks":       testReplicaLocks,
		"RoundTrip":          testRoundTrip,
		"SandboxLists":       testSandboxLists,
		"Secrets":            testSecrets,
		"Sessions":           testSessions,
		"Snapshots":          testSnapshots,
		"AbandoningAChain":   testAbandoningAChain,
		"Generations":        testGenerations,
		"StaleWrites":        testStaleWrites,
		"StorageMetering":    testStorageMetering,
		"Sweeps":             testSweeps,
		"Templates":          testTemplates,
		"TextOrder":          testTextOrder,
		"TokenGrants":        testTokenGrants,
		"VolumeWriters":      testVolumeWriters,
		"Volumes":            testVolumes,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := open(t)
			for _, team := range []string{"a", "b"} {
				require.NoError(t, db.InsertTeam(t.Context(), &apikey.Team{
					ID:        team,
					Name:      "team " + team,
					CreatedAt: database.Now(),
				}))
			}
			test(t, db)
		})
	}
}

// Sample returns the record of a running sandbox, with values that are awkward to store.
func Sample(id, team, name string) *sandbox.Sandbox {
	created := time.Date(2026, 1, 2, 3, 4, 5, 6000, time.UTC)
	return &sandbox.Sandbox{
		ID:       id,
		Team:     team,
		Name:     name,
		History:  sandbox.History{Lineage: id},
		Labels:   map[string]string{"k'": `"語%`},
		Env:      map[string]string{"A": "line\nbreak"},
		Template: "base", Image: "digest", Isolation: sandbox.GVisor, MaxBackground: 32,
		Resources:   sandbox.Resources{CPUs: 1.5, Memory: 1 << 33, Disk: 1 << 40, Processes: 9},
		Enforcement: sandbox.Enforcement{CPU: "a", Memory: "b", Processes: "c", Disk: "d", Output: "e"},
		State:       sandbox.Running,
		Failure:     &sandbox.Failure{Reason: "r", Message: "m"},
		Runner:      "runner",
		Epoch:       2,
		Version:     1,
		Ephemeral:   true, OnExpire: sandbox.ExpireDelete, CreatedAt: created, ExpiresAt: created.Add(time.Hour),
	}
}

func addSandbox(t *testing.T, db *database.DB, team, name string) *sandbox.Sandbox {
	t.Helper()
	box := Sample(ids.New(ids.Sandbox), team, name)
	require.NoError(t, insertSandbox(t.Context(), db, box, 100))
	return box
}

// race makes ten concurrent calls of try, and counts those that succeed. The others must fail with the error lost.
func race(t *testing.T, lost error, try func(i int) error) int {
	t.Helper()
	var won atomic.Int32
	var tries sync.WaitGroup
	errs := make([]error, 10)
	for i := range errs {
		tries.Go(func() {
			errs[i] = try(i)
			if errs[i] == nil {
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

func insertSandbox(ctx context.Context, db *database.DB, box *sandbox.Sandbox, limit int) error {
	return db.Commit(ctx, database.ChangeSet{Insert: []*sandbox.Sandbox{box}, MaxLive: limit})
}

func updateSandbox(ctx context.Context, db *database.DB, box *sandbox.Sandbox) error {
	return db.Commit(ctx, database.ChangeSet{Update: box})
}
