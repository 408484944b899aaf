package snapshots_test

import (
	"bytes"
	"context"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/host/launcher/local"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

func serviceForSaves(t *testing.T) *snapshots.Service {
	t.Helper()
	dir := t.TempDir()
	db, err := database.OpenSQLite(t.Context(), filepath.Join(dir, "db"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	require.NoError(t, db.InsertTeam(t.Context(), &apikey.Team{ID: "team"}))
	ring, err := keyring.Load(t.Context(), db, filepath.Join(dir, "master.key"))
	require.NoError(t, err)
	chunks := &chunk.Store{Bucket: blob.Directory(filepath.Join(dir, "store")), DB: db}
	require.NoError(t, chunks.EnsureLabel(t.Context(), "owner"))
	host, err := local.New(local.Options{Dir: dir})
	require.NoError(t, err)
	config := snapshots.Config{DB: db, Replicas: &cluster.Group{}, Chunks: chunks, Ring: ring, Host: host}
	return snapshots.New(t.Context(), config)
}

// saveFile stores a tree with one file of so many mebibytes. It calls written when it has sent them, or has failed to.
func saveFile(ctx context.Context, s *snapshots.Service, mebibytes int, written func(error)) (int64, error) {
	snap := &sandbox.Snapshot{ID: ids.New(ids.Snapshot), Team: "team", Lineage: ids.New(ids.Volume)}
	err := s.StoreTree(ctx, snap, database.ChangeSet{}, func(out *layerstream.Writer, _ []*snapshotpb.Entry) error {
		if err := out.Entry(layerstream.Entry, &snapshotpb.Entry{Inode: 1, Mode: syscall.S_IFDIR}); err != nil {
			return err
		}
		err := out.Entry(layerstream.Entry, &snapshotpb.Entry{Path: []byte("f"), Inode: 2, Mode: syscall.S_IFREG})
		content := bytes.Repeat([]byte("x"), 1<<20)
		file := out.File()
		for i := 0; i < mebibytes && err == nil; i++ {
			_, err = file.Write(content)
		}
		written(err)
		return err
	})
	return snap.Size, err
}

func TestLargeSavesDoNotHoldUpASmallOne(t *testing.T) {
	const large = 6
	s := serviceForSaves(t)
	s.LimitSmallestLane(2 << 20)
	var saving, begun sync.WaitGroup
	finish := make(chan struct{})
	for range 2 * runtime.NumCPU() {
		begun.Add(1)
		hasBegun := sync.OnceFunc(begun.Done)
		saving.Go(func() {
			size, err := saveFile(t.Context(), s, large, func(err error) {
				hasBegun()
				if err == nil {
					<-finish
				}
			})
			assert.NoError(t, err)
			assert.EqualValues(t, large<<20, size)
		})
	}
	begun.Wait()

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // it only turns a hang into a failure
	defer cancel()
	_, err := saveFile(ctx, s, 1, func(error) {})
	assert.NoError(t, err)
	close(finish)
	saving.Wait()
}
