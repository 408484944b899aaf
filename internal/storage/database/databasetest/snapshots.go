package databasetest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

func sampleSnapshot(id, parent string, reason sandbox.Reason) *sandbox.Snapshot {
	return &sandbox.Snapshot{
		ID:        id,
		Team:      "a",
		Name:      "name-" + id,
		Sandbox:   "box",
		Lineage:   "box",
		Parent:    parent,
		Reason:    reason,
		CreatedAt: database.Now(),
		Contents:  sandbox.Contents{Manifest: []byte{0, 255}, Runtime: "runtime", Size: 1 << 40},
	}
}

func testSnapshots(t *testing.T, db *database.DB) {
	ctx := t.Context()
	box := Sample("box", "a", "")
	box.Head = "head"
	require.ErrorIs(t, insertSandbox(ctx, db, box, 9), database.ErrNotFound)
	requested := sampleSnapshot("requested", "", sandbox.Requested)
	middle := sampleSnapshot("middle", "requested", sandbox.Periodic)
	head := sampleSnapshot("head", "middle", sandbox.ForFork)
	head.Pending = true
	head.CapturedBy = "boot"
	for _, w := range []database.ChangeSet{
		{Snapshot: requested},
		{Snapshot: middle},
		{Snapshot: head, Insert: []*sandbox.Sandbox{box}},
	} {
		require.NoError(t, db.Commit(ctx, w))
	}
	require.ErrorIs(t, db.Commit(ctx, database.ChangeSet{Snapshot: requested}), database.ErrExists)
	found, err := db.Snapshot(ctx, "a", "name-requested")
	require.NoError(t, err)
	require.Equal(t, requested, found)
	_, err = db.Snapshot(ctx, "b", "requested")
	require.ErrorIs(t, err, database.ErrNotFound)

	purge := func() []*sandbox.Snapshot {
		purged, err := db.PurgeSnapshots(ctx, []*sandbox.Snapshot{middle, head})
		require.NoError(t, err)
		return purged
	}
	isPending := func() bool {
		box, err := db.Sandbox(ctx, "a", "box")
		require.NoError(t, err)
		return box.HeadPending
	}
	require.True(t, isPending())
	require.Empty(t, purge(), "a sandbox depends on head, which is pending and so depends on middle")
	head.Pending = false
	require.NoError(t, db.Commit(ctx, database.ChangeSet{Snapshot: head}))
	require.False(t, isPending())
	require.Equal(t, []*sandbox.Snapshot{middle}, purge())
	found, err = db.Snapshot(ctx, "a", "head")
	require.NoError(t, err)
	require.Equal(t, "requested", found.Parent)

	box.DeletedAt = database.Now()
	require.NoError(t, updateSandbox(ctx, db, box))
	listed, err := db.Snapshots(ctx, "a", database.SnapshotFilter{Sandbox: "box"}, database.Page{Limit: 9})
	require.NoError(t, err)
	require.Equal(t, []*sandbox.Snapshot{requested}, listed)
	require.Contains(t, purge(), head)
	require.ErrorIs(t, db.Commit(ctx, database.ChangeSet{Snapshot: head}), database.ErrNotFound,
		"a purged snapshot is not inserted again")
	require.ErrorIs(t, db.DeleteTeam(ctx, "a"), database.ErrInUse)
}

func testAbandoningAChain(t *testing.T, db *database.DB) {
	ctx := t.Context()
	pending := func(id, parent string) *sandbox.Snapshot {
		snap := sampleSnapshot(id, parent, sandbox.ForFork)
		snap.Pending = true
		snap.CapturedBy = "boot"
		return snap
	}
	stored := sampleSnapshot("stored", "", sandbox.Requested)
	lost := pending("lost", "stored")
	for _, snap := range []*sandbox.Snapshot{
		stored, lost, pending("child", "lost"), pending("grandchild", "child"), pending("sibling", "stored"),
	} {
		require.NoError(t, db.Commit(ctx, database.ChangeSet{Snapshot: snap}))
	}
	box := Sample("box", "a", "")
	box.Lineage = "box"
	box.Origin = "child"
	box.Head = "grandchild"
	require.NoError(t, insertSandbox(ctx, db, box, 9))

	_, err := db.AbandonSnapshot(ctx, stored)
	require.ErrorIs(t, err, database.ErrNotFound, "only a pending snapshot is abandoned")
	abandoned, err := db.AbandonSnapshot(ctx, lost)
	require.NoError(t, err)
	require.Equal(t, []*string{new("lost"), new("child"), new("grandchild")}, abandoned)
	box, err = db.Sandbox(ctx, "a", "box")
	require.NoError(t, err)
	require.Equal(t, "stored", box.Head)
	require.Equal(t, "stored", box.Origin)
	require.ErrorIs(t, db.Commit(ctx, database.ChangeSet{Snapshot: pending("late", "child")}), database.ErrParentGone)
}

func testGenerations(t *testing.T, db *database.DB) {
	ctx := t.Context()
	snap := sampleSnapshot("checkpoint", "", sandbox.Periodic)
	snap.Generations = map[string][]byte{"pages": {0, 255}}
	require.NoError(t, db.Commit(ctx, database.ChangeSet{Snapshot: snap}))
	part, err := db.Generation(ctx, snap.Lineage, "pages")
	require.NoError(t, err)
	require.Equal(t, snap.Generations["pages"], part)
	_, err = db.Generation(ctx, "another lineage", "pages")
	require.ErrorIs(t, err, database.ErrNotFound)

	_, err = db.PurgeSnapshots(ctx, []*sandbox.Snapshot{snap})
	require.NoError(t, err)
	found, err := db.LineageHasGenerations(ctx, snap.Lineage)
	require.NoError(t, err)
	require.False(t, found)
}

func testPacks(t *testing.T, db *database.DB) {
	ctx := t.Context()
	reserved := &database.Pack{ID: "reserved", Key: "key", Contents: []byte("toc")}
	expired := &database.Pack{ID: "expired", Key: "key", Contents: []byte("toc")}
	require.NoError(t, db.ReservePack(ctx, reserved, time.Now().Add(time.Hour)))
	require.NoError(t, db.ReservePack(ctx, expired, time.Now().Add(-time.Hour)))
	condemned := func() (ids []string) {
		require.NoError(t, db.CondemnPacks(ctx))
		packs, err := db.CondemnedPacks(ctx, time.Now())
		require.NoError(t, err)
		for _, p := range packs {
			ids = append(ids, p.ID)
		}
		return ids
	}
	require.Equal(t, []string{"expired"}, condemned())
	snap := sampleSnapshot("one", "", sandbox.Requested)
	commit := func(written *database.Pack, used string) error {
		return db.Commit(ctx, database.ChangeSet{
			Snapshot:  snap,
			PackUsage: &database.PackUsage{Written: []*database.Pack{written}, Chunks: map[string]database.ChunkSet{used: {1}}},
		})
	}
	require.ErrorIs(t, commit(expired, "reserved"), database.ErrCondemned)
	require.ErrorIs(t, commit(reserved, "expired"), database.ErrCondemned)
	live, err := db.Packs(ctx, "key")
	require.NoError(t, err)
	require.Empty(t, live, "nobody builds on a pack before its commit")
	require.NoError(t, commit(reserved, "reserved"))
	require.Equal(t, []string{"expired"}, condemned())
	_, err = db.PurgeSnapshots(ctx, []*sandbox.Snapshot{snap})
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"expired", "reserved"}, condemned())
}

func testLegalHold(t *testing.T, db *database.DB) {
	ctx := t.Context()
	box := Sample("box", "a", "")
	snap := sampleSnapshot("one", "", sandbox.Periodic)
	box.Ephemeral = false
	box.Claimed = true
	require.NoError(t, db.Commit(ctx, database.ChangeSet{Snapshot: snap, Insert: []*sandbox.Sandbox{box}}))
	require.NoError(t, db.UpdateTeam(ctx, "a", func(settings *apikey.Settings) { settings.LegalHold = true }))
	box.DeletedAt = database.Now()
	_, err := db.PurgeSnapshots(ctx, []*sandbox.Snapshot{snap})
	for _, err := range []error{err, updateSandbox(ctx, db, box), db.RemoveSnapshot(ctx, snap), db.DeleteTeam(ctx, "a")} {
		require.ErrorIs(t, err, database.ErrLegalHold)
	}
}
