package databasetest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

type chunksByPack = map[string]database.ChunkSet

func testPackUsage(t *testing.T, db *database.DB) {
	ctx := t.Context()
	want := map[string]chunksByPack{}
	saved := map[string]chunksByPack{} // unlike want, this keeps the purged snapshots
	commit := func(id, base, newPack string, chunks chunksByPack) {
		usage := &database.PackUsage{Chunks: chunks, Base: base, BaseChunks: saved[base]}
		if newPack != "" {
			pack := &database.Pack{ID: newPack, Team: "a", Key: "key", Contents: []byte("toc")}
			require.NoError(t, db.ReservePack(ctx, pack, time.Now().Add(time.Hour)))
			usage.Written = []*database.Pack{pack}
		}
		snap := sampleSnapshot(id, "", sandbox.Periodic)
		require.NoError(t, db.Commit(ctx, database.ChangeSet{Snapshot: snap, PackUsage: usage}))
		want[id] = chunks
		saved[id] = chunks
	}
	check := func(rows int) {
		t.Helper()
		needed, err := db.NeededChunks(ctx, "key")
		require.NoError(t, err)
		require.Equal(t, want, needed)
		refs, err := db.PackRefs(ctx, "key")
		require.NoError(t, err)
		require.Len(t, refs, rows)
	}
	purge := func(id string) {
		_, err := db.PurgeSnapshots(ctx, []*sandbox.Snapshot{sampleSnapshot(id, "", sandbox.Periodic)})
		require.NoError(t, err)
		delete(want, id)
	}

	commit("root", "", "large", chunksByPack{"large": {0b111, 1}})
	commit("middle", "root", "small", chunksByPack{"large": {0b111, 1}, "small": {1}})
	commit("left", "middle", "", chunksByPack{"large": {0b111, 1}})
	commit("right", "middle", "", chunksByPack{"large": {0b011}, "small": {1}})
	check(4)

	purge("middle")
	check(3)
	commit("orphan", "middle", "", chunksByPack{"small": {1}})
	check(4)
	purge("root")
	check(4)

	purge("right")
	purge("orphan")
	require.NoError(t, db.CondemnPacks(ctx))
	packs, err := db.RefreshPacks(ctx, "key", map[string]*database.Pack{"small": {ID: "small"}})
	require.NoError(t, err)
	require.Equal(t, []*database.Pack{{ID: "large", Team: "a", Key: "key", Contents: []byte("toc")}}, packs)
}
