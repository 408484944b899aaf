package databasetest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// join returns a DB that shares the connections of db, and has joined as a replica.
func join(t *testing.T, db *database.DB, id string) *database.DB {
	t.Helper()
	replica := new(*db)
	require.NoError(t, replica.Join(t.Context(), database.Replica{ID: id, Address: "at " + id}))
	return replica
}

func testMembership(t *testing.T, db *database.DB) {
	ctx := t.Context()
	one := join(t, db, "one")
	two := join(t, db, "two")
	require.ErrorIs(t, new(*db).Join(ctx, database.Replica{ID: "one"}), database.ErrExists)
	require.NoError(t, two.Heartbeat(ctx))
	listed, err := one.Replicas(ctx)
	require.NoError(t, err)
	require.Equal(t, []*database.Replica{
		{ID: "one", Address: "at one"},
		{ID: "two", Address: "at two", Heartbeats: 1},
	}, listed)
	require.ErrorIs(t, one.Fence(ctx, database.Replica{ID: "two"}), database.ErrStale)
	require.NoError(t, one.Fence(ctx, *listed[1]))
	require.ErrorIs(t, one.Fence(ctx, *listed[1]), database.ErrStale)
	require.NoError(t, one.Leave(ctx))
	listed, err = db.Replicas(ctx)
	require.NoError(t, err)
	require.Empty(t, listed)
}

func testFencing(t *testing.T, db *database.DB) {
	ctx := t.Context()
	gone := join(t, db, "gone")
	other := join(t, db, "other")
	require.True(t, tryLock(t, other, "taken"))
	require.NoError(t, other.Fence(ctx, database.Replica{ID: "gone"}))
	_, free := gone.TryLock(ctx, "free")
	_, taken := gone.TryLock(ctx, "taken")
	_, firstSnapshot := gone.TryLock(ctx, database.FirstSnapshotLock+"lineage")
	for i, err := range []error{
		free,
		taken,
		firstSnapshot,
		gone.Unlock(ctx, "taken"),
		gone.Heartbeat(ctx),
		gone.Leave(ctx),
		gone.Fence(ctx, database.Replica{ID: "other"}),
		insertSandbox(ctx, gone, Sample("box", "a", ""), 9),
		gone.AppendEvents(ctx, audit.New(ctx, "a", audit.NetLookup, "", nil)),
		gone.BeginIdempotentRequest(ctx, &database.IdempotentRequest{}),
		gone.SetVolumeWriter(ctx, "volume", "runner"),
		gone.CondemnPacks(ctx),
	} {
		require.ErrorIs(t, err, database.ErrFenced, i)
		require.True(t, errdefs.Is(err, errdefs.Unavailable), i)
	}
	_, err := gone.Sandbox(ctx, "a", "box")
	require.ErrorIs(t, err, database.ErrNotFound, "a fenced replica can still read, and has written nothing")
	addSandbox(t, other, "a", "")
}

func tryLock(t *testing.T, db *database.DB, name string) bool {
	t.Helper()
	has, err := db.TryLock(t.Context(), name)
	require.NoError(t, err)
	return has
}

func testReplicaLocks(t *testing.T, db *database.DB) {
	ctx := t.Context()
	one := join(t, db, "one")
	two := join(t, db, "two")
	name := strings.Repeat("\x00\xff", 200)
	holder := func() string {
		replica, err := db.LockHolder(ctx, name)
		require.NoError(t, err)
		return replica
	}
	require.Empty(t, holder())
	require.Equal(t, []bool{true, true, false, true}, []bool{
		tryLock(t, one, name),
		tryLock(t, one, name),
		tryLock(t, two, name),
		tryLock(t, two, name[:398]),
	})
	require.NoError(t, two.Unlock(ctx, name))
	require.Equal(t, "one", holder())
	require.NoError(t, one.Unlock(ctx, name))
	require.True(t, tryLock(t, two, name))
	require.NoError(t, one.Fence(ctx, database.Replica{ID: "two"}))
	require.True(t, tryLock(t, one, name))
	require.NoError(t, one.Leave(ctx))
	require.Empty(t, holder())
}

func testAdoption(t *testing.T, db *database.DB) {
	ctx := t.Context()
	me := join(t, db, "me")
	boxes := map[string]*sandbox.Sandbox{}
	join(t, db, "other")
	for i, owner := range []string{"", "dead", "dead", "zombie", "me", "other", "dead", "dead"} {
		box := Sample(fmt.Sprint(i), "a", "")
		box.OwnerReplica = owner
		boxes[box.ID] = box
		require.NoError(t, insertSandbox(ctx, db, box, 100))
	}
	boxes["6"].State = sandbox.Paused
	boxes["7"].DeletedAt = database.Now()
	require.NoError(t, updateSandbox(ctx, db, boxes["6"]))
	require.NoError(t, updateSandbox(ctx, db, boxes["7"]))
	adopt := func(limit int) (ids []string) {
		adopted, err := me.Adopt(ctx, limit)
		require.NoError(t, err)
		for _, box := range adopted {
			was := boxes[box.ID]
			require.ErrorIs(t, updateSandbox(ctx, db, was), database.ErrStale)
			was.OwnerReplica = "me"
			was.Version++
			require.Equal(t, was, box)
			ids = append(ids, box.ID)
		}
		return ids
	}
	first := adopt(2)
	require.Len(t, first, 2)
	require.ElementsMatch(t, []string{"0", "1", "2", "3"}, append(first, adopt(9)...))
	require.Empty(t, adopt(9))
	boxes["4"].OwnerReplica = "other"
	require.NoError(t, updateSandbox(ctx, db, boxes["4"]))
	require.NoError(t, me.Fence(ctx, database.Replica{ID: "other"}))
	require.ElementsMatch(t, []string{"4", "5"}, adopt(9))
}

func testVolumeWriters(t *testing.T, db *database.DB) {
	ctx := t.Context()
	for _, w := range [][2]string{{"b", "old"}, {"b", "new"}, {"a", "new"}, {"c", "new"}, {"c", ""}, {"d", ""}} {
		require.NoError(t, db.SetVolumeWriter(ctx, w[0], w[1]))
		runner, err := db.VolumeWriter(ctx, w[0])
		require.NoError(t, err)
		require.Equal(t, w[1], runner)
	}
	for runner, want := range map[string][]*string{"new": {new("a"), new("b")}, "old": nil, "": nil} {
		volumes, err := db.VolumesWrittenBy(ctx, runner)
		require.NoError(t, err)
		require.Equal(t, want, volumes)
	}
}

func testLineageKeyDeletion(t *testing.T, db *database.DB) {
	ctx := t.Context()
	me := join(t, db, "me")
	for _, lineage := range []string{"locked", "unused", "box", addSandbox(t, db, "a", "").Lineage} {
		require.NoError(t, db.InsertWrappedKey(ctx, &database.WrappedKey{
			ID:         lineage,
			Owner:      "a",
			Purpose:    database.LineagePurpose + lineage,
			Ciphertext: []byte{1},
		}, ""))
	}
	require.NoError(t, db.InsertWrappedKey(ctx, &database.WrappedKey{
		ID:         "other",
		Owner:      "a",
		Purpose:    "secrets",
		Ciphertext: []byte{1},
	}, "box"))
	require.NoError(t, db.Commit(ctx, database.ChangeSet{Snapshot: sampleSnapshot("one", "", sandbox.Requested)}))
	left := func() (ids []string) {
		require.NoError(t, db.DeleteUnusedLineageKeys(ctx))
		for _, id := range []string{"locked", "unused", "box", "other"} {
			if _, err := db.WrappedKey(ctx, id); err == nil {
				ids = append(ids, id)
			}
		}
		return ids
	}
	require.True(t, tryLock(t, me, database.FirstSnapshotLock+"locked"))
	require.Equal(t, []string{"locked", "box", "other"}, left())
	require.NoError(t, me.Unlock(ctx, database.FirstSnapshotLock+"locked"))
	require.Equal(t, []string{"box", "other"}, left())
}
