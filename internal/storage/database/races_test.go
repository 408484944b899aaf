//go:build !unit

package database_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/database/databasetest"
	"github.com/paddock-run/paddock/test/harness"
)

// pair is two replicas that share nothing but the database, and a team that is new in each round.
type pair struct {
	*testing.T

	replicas [2]*database.DB
	team     string
}

func joinPair(t *testing.T, url string) (replicas [2]*database.DB) {
	t.Helper()
	for i := range replicas {
		replicas[i] = openPostgres(t, url)
		require.NoError(t, replicas[i].Join(t.Context(), database.Replica{ID: fmt.Sprint(i)}))
	}
	return replicas
}

// race has both replicas call try at the same moment.
func (p pair) race(try func(i int, db *database.DB) error) (errs [2]error) {
	var tries sync.WaitGroup
	for i, db := range p.replicas {
		tries.Go(func() { errs[i] = try(i, db) })
	}
	tries.Wait()
	return errs
}

// bothSucceed is a race that both replicas must win.
func (p pair) bothSucceed(try func(i int, db *database.DB) error) {
	p.Helper()
	require.Equal(p, [2]error{}, p.race(try))
}

// oneSucceeds is a race that exactly one replica must win. It returns the loser's error.
func (p pair) oneSucceeds(try func(i int, db *database.DB) error) error {
	p.Helper()
	errs := p.race(try)
	require.NotEqual(p, errs[0] == nil, errs[1] == nil, "%v", errs)
	return errors.Join(errs[:]...)
}

func (p pair) id(name any) string { return fmt.Sprint(p.team, " ", name) }

func (p pair) box(name any) *sandbox.Sandbox { return databasetest.Sample(p.id(name), p.team, "") }

func (p pair) snapshot() *sandbox.Snapshot {
	return &sandbox.Snapshot{ID: p.id("snapshot"), Team: p.team, Lineage: p.id(0)}
}

func (p pair) commit(w database.ChangeSet) {
	p.Helper()
	require.NoError(p, p.replicas[0].Commit(p.Context(), w))
}

func inserting(box *sandbox.Sandbox, limit int) database.ChangeSet {
	return database.ChangeSet{Insert: []*sandbox.Sandbox{box}, MaxLive: limit}
}

func TestTwoReplicasKeepEachInvariant(t *testing.T) {
	t.Parallel()
	const rounds = 25
	server := harness.Postgres(t)
	for name, round := range map[string]func(context.Context, pair){
		"Events":        raceEvents,
		"Limit":         raceLimit,
		"Quota":         raceQuota,
		"Mounts":        raceMounts,
		"Pin":           racePin,
		"Head":          raceHead,
		"Pack":          racePack,
		"KeyRotation":   raceKeyRotation,
		"FirstSnapshot": raceFirstSnapshot,
		"Meter":         raceMeter,
		"Jobs":          raceJobs,
		"Team":          raceTeam,
		"Settings":      raceSettings,
		"Lock":          raceLock,
		"Adoption":      raceAdoption,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			replicas := joinPair(t, server.Database(t))
			for i := range rounds {
				p := pair{t, replicas, fmt.Sprint("team", i)}
				require.NoError(t, replicas[0].InsertTeam(t.Context(), &apikey.Team{ID: p.team, Name: p.team}))
				round(t.Context(), p)
			}
		})
	}
}

func raceEvents(ctx context.Context, p pair) {
	teams := []string{p.team, p.id("other")}
	p.bothSucceed(func(i int, db *database.DB) error {
		var events []*audit.Event
		for n := range 10 {
			events = append(events, audit.New(ctx, teams[(i+n)%2], audit.NetLookup, "", nil))
		}
		return db.AppendEvents(ctx, events...)
	})
	events, err := p.replicas[0].Events(ctx, p.team, database.EventFilter{}, 99)
	require.NoError(p, err)
	size, hashes, err := p.replicas[1].AuditTree(ctx, p.team)
	require.NoError(p, err)
	require.Equal(p, []int{10, 10}, []int{len(events), int(size)})
	root, err := tlog.TreeHash(size, hashes)
	require.NoError(p, err)
	for i, e := range events {
		proof, err := tlog.ProveRecord(size, int64(i), hashes)
		require.NoError(p, err)
		require.NoError(p, tlog.CheckRecord(proof, size, root, int64(i), tlog.RecordHash(e.Leaf)))
	}
}

func raceLimit(ctx context.Context, p pair) {
	live, err := p.replicas[0].LiveSandboxes(ctx)
	require.NoError(p, err)
	require.NoError(p, p.replicas[0].InsertTeam(ctx, &apikey.Team{ID: p.id("other"), Name: p.id("other")}))
	boxes := []*sandbox.Sandbox{p.box(0), databasetest.Sample(p.id(1), p.id("other"), "")}
	require.ErrorIs(p, p.oneSucceeds(func(i int, db *database.DB) error {
		return db.Commit(ctx, inserting(boxes[i], len(live)+1))
	}), database.ErrTooManySandboxes)
}

func raceQuota(ctx context.Context, p pair) {
	require.NoError(p, p.replicas[0].SaveQuota(ctx, &database.Quota{
		Owner: p.team,
		Team:  p.team,
		Quota: metering.Quota{Sandboxes: 1},
	}))
	err := p.oneSucceeds(func(i int, db *database.DB) error {
		return db.Commit(ctx, inserting(p.box(i), database.NoLimit))
	})
	require.True(p, errdefs.Is(err, errdefs.QuotaExceeded), err)
}

func raceMounts(ctx context.Context, p pair) {
	p.commit(database.ChangeSet{
		Snapshot: p.snapshot(),
		Volumes:  []*sandbox.Volume{{ID: p.id("volume"), Team: p.team, Head: p.snapshot().ID}},
	})
	require.ErrorIs(p, p.oneSucceeds(func(i int, db *database.DB) error {
		box := p.box(i)
		box.Mounts = []sandbox.Mount{{Volume: p.id("volume")}}
		return db.Commit(ctx, inserting(box, 0))
	}), database.ErrInUse)
}

// racePurge races a purge of a snapshot against a write that depends on the snapshot.
func racePurge(ctx context.Context, p pair, keep database.ChangeSet) {
	p.commit(database.ChangeSet{Snapshot: p.snapshot()})
	require.ErrorIs(p, p.oneSucceeds(func(i int, db *database.DB) error {
		if i == 0 {
			return db.Commit(ctx, keep)
		}
		purged, err := db.PurgeSnapshots(ctx, []*sandbox.Snapshot{p.snapshot()})
		if err == nil && len(purged) == 0 {
			return database.ErrNotFound
		}
		return err
	}), database.ErrNotFound)
}

func racePin(ctx context.Context, p pair) {
	racePurge(ctx, p, database.ChangeSet{Pins: []database.Pin{{Owner: "holder", Snapshot: p.snapshot().ID}}})
}

func raceHead(ctx context.Context, p pair) {
	box := p.box(0)
	box.Head = p.snapshot().ID
	racePurge(ctx, p, inserting(box, 0))
}

func racePack(ctx context.Context, p pair) {
	pack := &database.Pack{ID: p.id("pack"), Team: p.team, Key: p.id("key"), Contents: []byte{1}}
	require.NoError(p, p.replicas[0].ReservePack(ctx, pack, time.Now().Add(-time.Hour)))
	errs := p.race(func(i int, db *database.DB) error {
		if i == 0 {
			return db.CondemnPacks(ctx)
		}
		return db.Commit(ctx, database.ChangeSet{
			Snapshot:  p.snapshot(),
			PackUsage: &database.PackUsage{Written: []*database.Pack{pack}, Chunks: map[string]database.ChunkSet{pack.ID: {1}}},
		})
	})
	require.NoError(p, errs[0])
	live, err := p.replicas[0].Packs(ctx, pack.Key)
	require.NoError(p, err)
	if len(live) == 0 {
		require.ErrorIs(p, errs[1], database.ErrCondemned)
	} else {
		require.NoError(p, errs[1])
	}
}

func raceKeyRotation(ctx context.Context, p pair) {
	wrappedKey := func(name string) *database.WrappedKey {
		return &database.WrappedKey{ID: p.id(name), Owner: p.team, Purpose: name, Ciphertext: []byte("by the old")}
	}
	require.NoError(p, p.replicas[0].InsertWrappedKey(ctx, wrappedKey("old"), ""))
	errs := p.race(func(i int, db *database.DB) error {
		if i == 0 {
			return db.InsertWrappedKey(ctx, wrappedKey("below"), p.id("old"))
		}
		return db.ReplaceTeamKey(ctx, p.id("old"), wrappedKey("new"), "", func(k *database.WrappedKey) error {
			k.Ciphertext = []byte("by the new")
			return nil
		})
	})
	require.NoError(p, errs[1])
	if below, err := p.replicas[0].WrappedKey(ctx, p.id("below")); err == nil {
		require.Equal(p, "by the new", string(below.Ciphertext))
	} else {
		require.ErrorIs(p, errs[0], database.ErrStale)
	}
}

func raceFirstSnapshot(ctx context.Context, p pair) {
	for i := range 4 { // The extra keys keep the deleting transaction open for longer.
		require.NoError(p, p.replicas[0].InsertWrappedKey(ctx, &database.WrappedKey{
			ID:         p.id(i),
			Owner:      p.team,
			Purpose:    database.LineagePurpose + p.id(i),
			Ciphertext: []byte{1},
		}, ""))
	}
	var read error
	p.bothSucceed(func(i int, db *database.DB) error {
		if i == 0 {
			return db.DeleteUnusedLineageKeys(ctx)
		}
		_, err := db.TryLock(ctx, database.FirstSnapshotLock+p.id(0))
		_, read = db.WrappedKey(ctx, p.id(0))
		return err
	})
	_, err := p.replicas[0].WrappedKey(ctx, p.id(0))
	require.Equal(p, read, err, "a key that was read under the lock is still there")
}

func raceMeter(ctx context.Context, p pair) {
	box := p.box(0)
	p.commit(inserting(box, 0))
	before := database.Now()
	p.commit(database.ChangeSet{Update: box})
	opened := database.Now()
	box.State = sandbox.Failed
	box.DiedAt = database.Now()
	p.bothSucceed(func(_ int, db *database.DB) error { return db.FlushMeters(ctx, "") })
	p.bothSucceed(func(i int, db *database.DB) error {
		if i == 0 {
			return db.FlushMeters(ctx, p.team)
		}
		return db.Commit(ctx, database.ChangeSet{Update: box})
	})
	used, err := p.replicas[0].SandboxUsage(ctx, box.ID)
	require.NoError(p, err)
	require.GreaterOrEqual(p, used.Seconds, box.DiedAt.Sub(opened).Seconds()-1e-6)
	require.LessOrEqual(p, used.Seconds, box.DiedAt.Sub(before).Seconds()+1e-6)
}

func raceJobs(ctx context.Context, p pair) {
	var jobs [2]database.Job
	p.bothSucceed(func(i int, db *database.DB) error {
		jobs[i] = database.Job{ID: p.id(i), Team: p.team, Lineage: p.id(0), Session: "main", Ciphertext: []byte{1}}
		return db.InsertJob(ctx, &jobs[i], nil)
	})
	require.ElementsMatch(p, []int64{1, 2}, []int64{jobs[0].Number, jobs[1].Number})
}

func raceTeam(ctx context.Context, p pair) {
	require.Error(p, p.oneSucceeds(func(i int, db *database.DB) error {
		if i == 0 {
			return db.DeleteTeam(ctx, p.team)
		}
		return db.Commit(ctx, inserting(p.box(0), 0))
	}))
}

func raceSettings(ctx context.Context, p pair) {
	p.bothSucceed(func(_ int, db *database.DB) error {
		return db.UpdateTeam(ctx, p.team, func(settings *apikey.Settings) { settings.Key += "x" })
	})
	team, err := p.replicas[0].Team(ctx, p.team)
	require.NoError(p, err)
	require.Equal(p, "xx", team.Key)
}

func raceLock(ctx context.Context, p pair) {
	var has [2]bool
	p.bothSucceed(func(i int, db *database.DB) (err error) {
		has[i], err = db.TryLock(ctx, p.team)
		return err
	})
	require.NotEqual(p, has[0], has[1])
}

func raceAdoption(ctx context.Context, p pair) {
	p.commit(database.ChangeSet{Insert: []*sandbox.Sandbox{p.box(0), p.box(1), p.box(2)}})
	var adopted [2][]*sandbox.Sandbox
	p.bothSucceed(func(i int, db *database.DB) (err error) {
		adopted[i], err = db.Adopt(ctx, 2)
		return err
	})
	var ids []string
	for _, box := range append(adopted[0], adopted[1]...) {
		ids = append(ids, box.ID)
	}
	require.ElementsMatch(p, []string{p.id(0), p.id(1), p.id(2)}, ids)
}
