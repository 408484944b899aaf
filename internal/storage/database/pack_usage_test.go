package database_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

func TestNoSnapshotGetsABaseWhileAnOutdatedReplicaRuns(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	path := filepath.Join(t.TempDir(), "db")
	db, err := database.OpenSQLite(ctx, path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	require.NoError(t, db.InsertTeam(ctx, &apikey.Team{ID: "team"}))
	pack := &database.Pack{ID: "pack", Team: "team", Key: "key", Contents: []byte("toc")}
	require.NoError(t, db.ReservePack(ctx, pack, time.Now().Add(time.Hour)))

	chunks := map[string]database.ChunkSet{pack.ID: {1}}
	rowsAfterCommit := func(id string) int {
		usage := &database.PackUsage{Written: []*database.Pack{pack}, Chunks: chunks}
		if id != "base" {
			usage.Base = "base"
			usage.BaseChunks = chunks
		}
		snap := &sandbox.Snapshot{ID: id, Team: "team"}
		require.NoError(t, db.Commit(ctx, database.ChangeSet{Snapshot: snap, PackUsage: usage}))
		refs, err := db.PackRefs(ctx, "key")
		require.NoError(t, err)
		return len(refs)
	}
	require.Equal(t, 1, rowsAfterCommit("base"))

	raw := openRaw(t, "sqlite", path)
	_, err = raw.ExecContext(ctx, `INSERT INTO replicas VALUES ('old', '', 0);
		INSERT INTO sealing_backlog VALUES ('replica', 'old')`)
	require.NoError(t, err)
	require.Equal(t, 2, rowsAfterCommit("during"))

	_, err = raw.ExecContext(ctx, `DELETE FROM replicas`)
	require.NoError(t, err)
	require.Equal(t, 2, rowsAfterCommit("after"))
}
