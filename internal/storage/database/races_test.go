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

	stores [2]*database.DB
	team   string
}

func joinPair(t *testing.T, url string) (stores [2]*database.DB) {
	t.Helper()
	for i := range stores {
		stores[i] = openPostgres(t, url)
		require.NoError(t, stores[i].Join(t.Context(), database.Replica{ID: fmt.Sprint(i)}))
	}
	return stores
}

// both has each replica try something at the same moment.
func (p pair) both(try func(i int, s *database.DB) error) (errs [2]error) {
	var tries sync.WaitGroup
	for i, s := range p.stores {
		tries.Go(func() { errs[i] = try(i, s) })
	}
	tries.Wait()
	return errs
}

// each requires that both succeed.
func (p pair) each(try func(i int, s *database.DB) error) {
	p.Helper()
	require.Equal(p, [2]error{}, p.both(try))
}

// either requires that one alone succeeds, and returns the other's error.
func (p pair) either(try func(i int, s *database.DB) error) error {
	p.Helper()
	errs := p.both(try)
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
	require.NoError(p, p.stores[0].Commit(p.Context(), w))
}

func inserting(box *sandbox.Sandbox, limit int) database.ChangeSet {
	return database.ChangeSet{Insert: []*sandbox.Sandbox{box}, MaxLive: limit}
}

func TestTwoReplicasKeepEachInvariant(t *testing.T) {
	t.Parallel()
	server := harness.Postgres(t)
	for name, round := range map[string]func(context.Context, pair){
		"the audit log": raceEvents, "the limit": raceLimit, "quotas": raceQuota, "mounts": raceMounts, "holds": raceHold, "heads": raceHead,
		"packs": racePack, "sealers": raceSealer, "founding": raceFounding, "meters": raceMeter, "jobs' numbers": raceJobs, "a team's end": raceTeam,
		"settings": raceSettings, "leases": raceLease, "adoption": raceAdoption,
	} {
		t.Run(name, func(t *testing.T) {
			stores := joinPair(t, server.Database(t))
			for i := range 25 {
				p := pair{t, stores, fmt.Sprint("team", i)}
				require.NoError(t, stores[0].InsertTeam(t.Context(), &apikey.Team{ID: p.team, Name: p.team}))
				round(t.Context(), p)
			}
		})
	}
}

func raceEvents(ctx context.Context, p pair) {
	teams := []string{p.team, p.id("other")}
	p.each(func(i int, s *database.DB) error {
		var events []*audit.Event
		for n := range 10 {
			events = append(events, audit.New(ctx, teams[(i+n)%2], audit.NetLookup, "", nil))
		}
		return s.AppendEvents(ctx, events...)
	})
	events, err := p.stores[0].Events(ctx, p.team, database.EventFilter{}, 99)
	require.NoError(p, err)
	size, hashes, err := p.stores[1].AuditTree(ctx, p.team)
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
	live, err := p.stores[0].LiveSandboxes(ctx)
	require.NoError(p, err)
	require.NoError(p, p.stores[0].InsertTeam(ctx, &apikey.Team{ID: p.id("other"), Name: p.id("other")}))
	boxes := []*sandbox.Sandbox{p.box(0), databasetest.Sample(p.id(1), p.id("other"), "")}
	require.ErrorIs(p, p.either(func(i int, s *database.DB) error { return s.Commit(ctx, inserting(boxes[i], len(live)+1)) }), database.ErrTooManySandboxes)
}

func raceQuota(ctx context.Context, p pair) {
	require.NoError(p, p.stores[0].SaveQuota(ctx, &database.Quota{Owner: p.team, Team: p.team, Quota: metering.Quota{Sandboxes: 1}}))
	err := p.either(func(i int, s *database.DB) error { return s.Commit(ctx, inserting(p.box(i), database.NoLimit)) })
	require.True(p, errdefs.Is(err, errdefs.QuotaExceeded), err)
}

func raceMounts(ctx context.Context, p pair) {
	p.commit(database.ChangeSet{Snapshot: p.snapshot(), Volumes: []*sandbox.Volume{{ID: p.id("volume"), Team: p.team, Head: p.snapshot().ID}}})
	require.ErrorIs(p, p.either(func(i int, s *database.DB) error {
		box := p.box(i)
		box.Mounts = []sandbox.Mount{{Volume: p.id("volume")}}
		return s.Commit(ctx, inserting(box, 0))
	}), database.ErrInUse)
}

// racePurge has a snapshot either purged, or kept by a write.
func racePurge(ctx context.Context, p pair, keep database.ChangeSet) {
	p.commit(database.ChangeSet{Snapshot: p.snapshot()})
	require.ErrorIs(p, p.either(func(i int, s *database.DB) error {
		if i == 0 {
			return s.Commit(ctx, keep)
		}
		purged, err := s.PurgeSnapshots(ctx, []*sandbox.Snapshot{p.snapshot()})
		if err == nil && len(purged) == 0 {
			return database.ErrNotFound
		}
		return err
	}), database.ErrNotFound)
}

func raceHold(ctx context.Context, p pair) {
	racePurge(ctx, p, database.ChangeSet{Pins: []database.Pin{{Owner: "holder", Snapshot: p.snapshot().ID}}})
}

func raceHead(ctx context.Context, p pair) {
	box := p.box(0)
	box.Head = p.snapshot().ID
	racePurge(ctx, p, inserting(box, 0))
}

func racePack(ctx context.Context, p pair) {
	pack := &database.Pack{ID: p.id("pack"), Team: p.team, Key: p.id("key"), Contents: []byte{1}}
	require.NoError(p, p.stores[0].ReservePack(ctx, pack, time.Now().Add(-time.Hour)))
	errs := p.both(func(i int, s *database.DB) error {
		if i == 0 {
			return s.CondemnPacks(ctx)
		}
		return s.Commit(ctx, database.ChangeSet{Snapshot: p.snapshot(), PackUsage: &database.PackUsage{Written: []*database.Pack{pack}, Chunks: map[string]database.ChunkSet{pack.ID: {1}}}})
	})
	require.NoError(p, errs[0])
	live, err := p.stores[0].Packs(ctx, pack.Key)
	require.NoError(p, err)
	if len(live) == 0 {
		require.ErrorIs(p, errs[1], database.ErrCondemned)
	} else {
		require.NoError(p, errs[1])
	}
}

func raceSealer(ctx context.Context, p pair) {
	sealer := func(name string) *database.WrappedKey {
		return &database.WrappedKey{ID: p.id(name), Owner: p.team, Purpose: name, Ciphertext: []byte("by the old")}
	}
	require.NoError(p, p.stores[0].InsertWrappedKey(ctx, sealer("old"), ""))
	errs := p.both(func(i int, s *database.DB) error {
		if i == 0 {
			return s.InsertWrappedKey(ctx, sealer("below"), p.id("old"))
		}
		return s.ReplaceTeamKey(ctx, p.id("old"), sealer("new"), "", func(k *database.WrappedKey) error {
			k.Ciphertext = []byte("by the new")
			return nil
		})
	})
	require.NoError(p, errs[1])
	if below, err := p.stores[0].WrappedKey(ctx, p.id("below")); err == nil {
		require.Equal(p, "by the new", string(below.Ciphertext))
	} else {
		require.ErrorIs(p, errs[0], database.ErrStale)
	}
}

func raceFounding(ctx context.Context, p pair) {
	for i := range 4 { // the others keep the deletion open for longer
		require.NoError(p, p.stores[0].InsertWrappedKey(ctx, &database.WrappedKey{ID: p.id(i), Owner: p.team, Purpose: database.LineagePurpose + p.id(i), Ciphertext: []byte{1}}, ""))
	}
	var read error
	p.each(func(i int, s *database.DB) error {
		if i == 0 {
			return s.DeleteUnusedLineageKeys(ctx)
		}
		_, err := s.TryLock(ctx, database.FirstSnapshotLock+p.id(0))
		_, read = s.WrappedKey(ctx, p.id(0))
		return err
	})
	_, err := p.stores[0].WrappedKey(ctx, p.id(0))
	require.Equal(p, read, err, "a key that was read under the lease is still there")
}

func raceMeter(ctx context.Context, p pair) {
	box := p.box(0)
	p.commit(inserting(box, 0))
	before := database.Now()
	p.commit(database.ChangeSet{Update: box})
	opened := database.Now()
	box.State = sandbox.Failed
	box.DiedAt = database.Now()
	p.each(func(_ int, s *database.DB) error { return s.FlushMeters(ctx, "") })
	p.each(func(i int, s *database.DB) error {
		if i == 0 {
			return s.FlushMeters(ctx, p.team)
		}
		return s.Commit(ctx, database.ChangeSet{Update: box})
	})
	used, err := p.stores[0].SandboxUsage(ctx, box.ID)
	require.NoError(p, err)
	require.GreaterOrEqual(p, used.Seconds, box.DiedAt.Sub(opened).Seconds()-1e-6)
	require.LessOrEqual(p, used.Seconds, box.DiedAt.Sub(before).Seconds()+1e-6)
}

func raceJobs(ctx context.Context, p pair) {
	var jobs [2]database.Job
	p.each(func(i int, s *database.DB) error {
		jobs[i] = database.Job{ID: p.id(i), Team: p.team, Lineage: p.id(0), Session: "main", Ciphertext: []byte{1}}
		return s.InsertJob(ctx, &jobs[i], nil)
	})
	require.ElementsMatch(p, []int64{1, 2}, []int64{jobs[0].Number, jobs[1].Number})
}

func raceTeam(ctx context.Context, p pair) {
	require.Error(p, p.either(func(i int, s *database.DB) error {
		if i == 0 {
			return s.DeleteTeam(ctx, p.team)
		}
		return s.Commit(ctx, inserting(p.box(0), 0))
	}))
}

func raceSettings(ctx context.Context, p pair) {
	p.each(func(_ int, s *database.DB) error {
		return s.UpdateTeam(ctx, p.team, func(settings *apikey.Settings) { settings.Key += "x" })
	})
	team, err := p.stores[0].Team(ctx, p.team)
	require.NoError(p, err)
	require.Equal(p, "xx", team.Key)
}

func raceLease(ctx context.Context, p pair) {
	var has [2]bool
	p.each(func(i int, s *database.DB) (err error) {
		has[i], err = s.TryLock(ctx, p.team)
		return err
	})
	require.NotEqual(p, has[0], has[1])
}

func raceAdoption(ctx context.Context, p pair) {
	p.commit(database.ChangeSet{Insert: []*sandbox.Sandbox{p.box(0), p.box(1), p.box(2)}})
	var adopted [2][]*sandbox.Sandbox
	p.each(func(i int, s *database.DB) (err error) {
		adopted[i], err = s.Adopt(ctx, 2)
		return err
	})
	var ids []string
	for _, box := range append(adopted[0], adopted[1]...) {
		ids = append(ids, box.ID)
	}
	require.ElementsMatch(p, []string{p.id(0), p.id(1), p.id(2)}, ids)
}
