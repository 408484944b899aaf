package snapshot_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// countingBucket counts the bytes that are read from it.
type countingBucket struct {
	blob.Bucket

	bytesRead atomic.Int64
}

func (b *countingBucket) Read(ctx context.Context, name string, offset int64, into []byte) error {
	b.bytesRead.Add(int64(len(into)))
	return b.Bucket.Read(ctx, name, offset, into)
}

// testStore stores the snapshots of one lineage in SQLite and a temporary directory.
type testStore struct {
	db     *database.DB
	bucket *countingBucket
	chunks *chunk.Store
	key    *chunk.Key
}

func newTestStore(tb testing.TB) *testStore {
	tb.Helper()
	ctx := tb.Context()
	db, err := database.OpenSQLite(ctx, filepath.Join(tb.TempDir(), "db"))
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, db.Close()) })
	require.NoError(tb, db.InsertTeam(ctx, &apikey.Team{ID: "team"}))
	key, err := chunk.NewKey("key", "team", []byte(tb.Name()))
	require.NoError(tb, err)

	s := &testStore{db: db, bucket: &countingBucket{Bucket: blob.Directory(tb.TempDir())}, key: key}
	s.dropCaches()
	require.NoError(tb, s.chunks.EnsureLabel(ctx, "owner"))
	return s
}

// dropCaches makes the next reads go to the bucket, and starts the count of the bytes that they read.
func (s *testStore) dropCaches() {
	s.chunks = &chunk.Store{Bucket: s.bucket, DB: s.db}
	s.bucket.bytesRead.Store(0)
}

// builtSnapshot is a snapshot that a test has stored.
type builtSnapshot struct {
	*snapshot.Tree

	id       string
	manifest []byte
	// newChunks is how many chunks were written for the snapshot, including its pages and its manifest.
	newChunks int
}

// build stores a stream as a snapshot. It returns Build's error, and fails the test on any other error.
func (s *testStore) build(tb testing.TB, parent *builtSnapshot, stream []byte) (*builtSnapshot, error) {
	tb.Helper()
	ctx := tb.Context()
	w, err := s.chunks.NewWriter(ctx, s.key)
	require.NoError(tb, err)
	defer w.Close()

	built := &builtSnapshot{id: ids.New(ids.Snapshot)}
	record := &sandbox.Snapshot{ID: built.id, Team: "team"}
	var base *snapshot.Stored
	if parent != nil {
		record.Parent = parent.id
		base, err = snapshot.Open(ctx, w.Reader, parent.manifest)
		require.NoError(tb, err)
	}
	w.Identify(record.ID, record.Parent)

	built.Tree, err = snapshot.Build(ctx, w, bytes.NewReader(stream), base)
	if err != nil {
		return nil, err
	}
	built.manifest, err = snapshot.WriteManifest(w, &snapshotpb.Manifest{Pages: built.Pages})
	require.NoError(tb, err)
	require.NoError(tb, w.Commit(func(usage *database.PackUsage, _ int64) error {
		const rowSize = sha256.Size + 4
		for _, pack := range usage.Written {
			built.newChunks += len(pack.Contents) / rowSize
		}
		return s.db.Commit(ctx, database.ChangeSet{Snapshot: record, PackUsage: usage})
	}))
	return built, nil
}

func (s *testStore) mustBuild(tb testing.TB, parent *builtSnapshot, stream []byte) *builtSnapshot {
	tb.Helper()
	built, err := s.build(tb, parent, stream)
	require.NoError(tb, err)
	return built
}

func (s *testStore) open(tb testing.TB, built *builtSnapshot) *snapshot.Stored {
	tb.Helper()
	reader, err := s.chunks.NewReader(tb.Context(), s.key)
	require.NoError(tb, err)
	stored, err := snapshot.Open(tb.Context(), reader, built.manifest)
	require.NoError(tb, err)
	return stored
}

func (s *testStore) view(tb testing.TB, built *builtSnapshot) *snapshot.View {
	tb.Helper()
	view, err := s.open(tb, built).View(tb.Context(), nil)
	require.NoError(tb, err)
	return view
}

// changedPaths lists the paths that differ between two snapshots.
func (s *testStore) changedPaths(tb testing.TB, from, to *builtSnapshot) []string {
	tb.Helper()
	return s.changedPathsFrom(tb, from, to, "")
}

func (s *testStore) changedPathsFrom(tb testing.TB, from, to *builtSnapshot, start string) []string {
	tb.Helper()
	var paths []string
	comparison := snapshot.Comparison{From: s.view(tb, from), To: s.view(tb, to), Start: start}
	require.NoError(tb, comparison.Each(tb.Context(), func(change snapshot.Change) error {
		paths = append(paths, change.Path())
		return nil
	}))
	return paths
}

func (s *testStore) purge(tb testing.TB, built *builtSnapshot) {
	tb.Helper()
	_, err := s.db.PurgeSnapshots(tb.Context(), []*sandbox.Snapshot{{ID: built.id, Team: "team"}})
	require.NoError(tb, err)
}
