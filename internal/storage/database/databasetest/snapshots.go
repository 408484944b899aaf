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
		ID: id, Team: "a", Name: "name-" + id, Sandbox: "box", Lineage: "box", Parent: parent, Reason: reason, CreatedAt: database.Now(),
		Contents: sandbox.Contents{Manifest: []byte{0, 255}, Runtime: "runtime", Size: 1 << 40},
	}
}

func snapshots(t *testing.T, s *database.DB) {
	ctx := t.Context()
	box := Sample("box", "a", "")
	box.Head = "head"
	require.ErrorIs(t, insertSandbox(ctx, s, box, 9), database.ErrNotFound)
	asked := sampleSnapshot("asked", "", sandbox.Requested)
	middle := sampleSnapshot("middle", "asked", sandbox.Periodic)
	head := sampleSnapshot("head", "middle", sandbox.ForFork)
	head.Pending = true
	head.CapturedBy = "boot"
	for _, w := range []database.ChangeSet{{Snapshot: asked}, {Snapshot: middle}, {Snapshot: head, Insert: []*sandbox.Sandbox{box}}} {
		require.NoError(t, s.Commit(ctx, w))
	}
	require.ErrorIs(t, s.Commit(ctx, database.ChangeSet{Snapshot: asked}), database.ErrExists)
	found, err := s.Snapshot(ctx, "a", "name-asked")
	require.NoError(t, err)
	require.Equal(t, asked, found)
	_, err = s.Snapshot(ctx, "b", "asked")
	require.ErrorIs(t, err, database.ErrNotFound)

	purge := func() []*sandbox.Snapshot {
		purged, err := s.PurgeSnapshots(ctx, []*sandbox.Snapshot{middle, head})
		require.NoError(t, err)
		return purged
	}
	isPending := func() bool {
		box, err := s.Sandbox(ctx, "a", "box")
		require.NoError(t, err)
		return box.HeadPending
	}
	require.True(t, isPending())
	require.Empty(t, purge(), "a sandbox rests on one, and that is still to be built on the other")
	head.Pending = false
	require.NoError(t, s.Commit(ctx, database.ChangeSet{Snapshot: head}))
	require.False(t, isPending())
	require.Equal(t, []*sandbox.Snapshot{middle}, purge())
	found, err = s.Snapshot(ctx, "a", "head")
	require.NoError(t, err)
	require.Equal(t, "asked", found.Parent)

	box.DeletedAt = database.Now()
	require.NoError(t, updateSandbox(ctx, s, box))
	listed, err := s.Snapshots(ctx, "a", database.SnapshotFilter{Sandbox: "box"}, database.Page{Limit: 9})
	require.NoError(t, err)
	require.Equal(t, []*sandbox.Snapshot{asked}, listed)
	require.Contains(t, purge(), head)
	require.ErrorIs(t, s.Commit(ctx, database.ChangeSet{Snapshot: head}), database.ErrNotFound, "one that was pending does not come back")
	require.ErrorIs(t, s.DeleteTeam(ctx, "a"), database.ErrInUse)
}

func packs(t *testing.T, s *database.DB) {
	ctx := t.Context()
	leased := &database.Pack{ID: "leased", Key: "key", Contents: []byte("toc")}
	lapsed := &database.Pack{ID: "lapsed", Key: "key", Contents: []byte("toc")}
	require.NoError(t, s.ReservePack(ctx, leased, time.Now().Add(time.Hour)))
	require.NoError(t, s.ReservePack(ctx, lapsed, time.Now().Add(-time.Hour)))
	condemned := func() (ids []string) {
		require.NoError(t, s.CondemnPacks(ctx))
		packs, err := s.CondemnedPacks(ctx, time.Now())
		require.NoError(t, err)
		for _, p := range packs {
			ids = append(ids, p.ID)
		}
		return ids
	}
	require.Equal(t, []string{"lapsed"}, condemned())
	snap := sampleSnapshot("one", "", sandbox.Requested)
	commit := func(written *database.Pack, used string) error {
		return s.Commit(ctx, database.ChangeSet{Snapshot: snap, PackUsage: &database.PackUsage{Written: []*database.Pack{written}, Chunks: map[string]database.ChunkSet{used: {1}}}})
	}
	require.ErrorIs(t, commit(lapsed, "leased"), database.ErrCondemned)
	require.ErrorIs(t, commit(leased, "lapsed"), database.ErrCondemned)
	live, err := s.Packs(ctx, "key")
	require.NoError(t, err)
	require.Empty(t, live, "nobody builds on a pack before its commit")
	require.NoError(t, commit(leased, "leased"))
	require.Equal(t, []string{"lapsed"}, condemned())
	_, err = s.PurgeSnapshots(ctx, []*sandbox.Snapshot{snap})
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"lapsed", "leased"}, condemned())
}

func legalHold(t *testing.T, s *database.DB) {
	ctx := t.Context()
	box := Sample("box", "a", "")
	snap := sampleSnapshot("one", "", sandbox.Periodic)
	box.Ephemeral = false
	box.Claimed = true
	require.NoError(t, s.Commit(ctx, database.ChangeSet{Snapshot: snap, Insert: []*sandbox.Sandbox{box}}))
	require.NoError(t, s.UpdateTeam(ctx, "a", func(settings *apikey.Settings) { settings.LegalHold = true }))
	box.DeletedAt = database.Now()
	_, err := s.PurgeSnapshots(ctx, []*sandbox.Snapshot{snap})
	for _, err := range []error{err, updateSandbox(ctx, s, box), s.RemoveSnapshot(ctx, snap), s.DeleteTeam(ctx, "a")} {
		require.ErrorIs(t, err, database.ErrLegalHold)
	}
}
