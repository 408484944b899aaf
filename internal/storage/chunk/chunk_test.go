package chunk_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// testStore is a chunk store on SQLite and a temporary directory. Its tests refer to chunks by the number that content
// generates them from.
type testStore struct {
	*chunk.Store

	t   *testing.T
	db  *database.DB
	key *chunk.Key
}

func newTestStore(t *testing.T) *testStore {
	t.Helper()
	db, err := database.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "db"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	require.NoError(t, db.InsertTeam(t.Context(), &apikey.Team{ID: "team"}))
	key, err := chunk.NewKey("key", "team", []byte("secret"))
	require.NoError(t, err)

	store := &chunk.Store{Bucket: blob.Directory(t.TempDir()), DB: db}
	require.NoError(t, store.EnsureLabel(t.Context(), "owner"))
	return &testStore{Store: store, t: t, db: db, key: key}
}

// content returns the data of the chunk with a given number. Every third chunk is compressible.
func content(number int) []byte {
	maxSize := 60_000
	if testing.Short() {
		maxSize = 10_000
	}
	data := make([]byte, 1+number*7919%maxSize)
	_, _ = rand.NewChaCha8([32]byte{byte(number), byte(number >> 8)}).Read(data)
	if number%3 == 0 {
		clear(data[min(len(data), 16):])
	}
	return data
}

// numbersIn returns the numbers from start up to, but not including, end.
func numbersIn(start, end int) []int {
	var numbers []int
	for number := start; number < end; number++ {
		numbers = append(numbers, number)
	}
	return numbers
}

// write stores a snapshot that consists of the numbered chunks. It calls beforeCommit, if that is not nil, between the
// last Put and the commit.
func (s *testStore) write(snapshotID string, numbers []int, beforeCommit func()) ([]chunk.ID, error) {
	ctx := s.t.Context()
	w, err := s.NewWriter(ctx, s.key)
	if err != nil {
		return nil, err
	}
	defer w.Close()

	var ids []chunk.ID
	for _, number := range numbers {
		id, err := w.Put(content(number))
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	if beforeCommit != nil {
		beforeCommit()
	}
	return ids, w.Commit(func(usage *database.PackUsage, _ int64) error {
		snap := &sandbox.Snapshot{ID: snapshotID, Team: "team"}
		return s.db.Commit(ctx, database.ChangeSet{Snapshot: snap, PackUsage: usage})
	})
}

// verify fails unless the chunks with the given IDs have the content of the given numbers.
func (s *testStore) verify(reader *chunk.Reader, ids []chunk.ID, numbers []int) error {
	return reader.Each(s.t.Context(), ids, func(got []byte) error {
		if !bytes.Equal(content(numbers[0]), got) {
			return fmt.Errorf("chunk %d has the wrong content", numbers[0])
		}
		numbers = numbers[1:]
		return nil
	})
}

func (s *testStore) reader() *chunk.Reader {
	reader, err := s.NewReader(s.t.Context(), s.key)
	assert.NoError(s.t, err)
	return reader
}

func (s *testStore) deleteSnapshot(id string) {
	_, err := s.db.PurgeSnapshots(s.t.Context(), []*sandbox.Snapshot{{ID: id, Team: "team"}})
	assert.NoError(s.t, err)
}

// collect runs a garbage collection with no grace period.
func (s *testStore) collect() chunk.CollectResult {
	result, err := s.Collect(s.t.Context(), 0)
	assert.NoError(s.t, err)
	return result
}

func TestReadersAndWritersFollowCompaction(t *testing.T) {
	t.Parallel()
	s := newTestStore(t)
	_, err := s.write("all", numbersIn(0, 100), nil)
	require.NoError(t, err)
	ids, err := s.write("some", numbersIn(0, 30), nil)
	require.NoError(t, err)
	staleReader := s.reader()

	s.deleteSnapshot("all")
	_, err = s.write("moved", numbersIn(0, 20), func() { require.Equal(t, 1, s.collect().Rewritten) })
	require.NoError(t, err, "the writer finds its reused chunks in their new pack")
	require.NoError(t, s.verify(staleReader, ids, numbersIn(0, 30)))

	s.deleteSnapshot("some")
	_, err = s.write("late", numbersIn(20, 30), func() { s.collect() })
	require.ErrorIs(t, err, chunk.ErrGone, "the writer reused chunks that were collected before its commit")
	require.True(t, errdefs.Is(s.verify(staleReader, ids[20:], numbersIn(20, 30)), errdefs.SnapshotDamaged))
}

// writtenSnapshot is a snapshot that a test expects to stay readable.
type writtenSnapshot struct {
	id      string
	chunks  []chunk.ID
	numbers []int
}

// churn writes and verifies snapshots whose chunks overlap. It deletes most of them, and returns the others.
func (s *testStore) churn(seed uint64, rounds int) []writtenSnapshot {
	random := rand.New(rand.NewPCG(seed, 0))
	var kept []writtenSnapshot
	for round := range rounds {
		id := fmt.Sprint(seed, "-", round)
		first := random.IntN(300)
		numbers := numbersIn(first, first+1+random.IntN(60))
		chunks, err := s.write(id, numbers, nil)
		for errors.Is(err, chunk.ErrGone) {
			chunks, err = s.write(id, numbers, nil)
		}
		assert.NoError(s.t, err)
		assert.NoError(s.t, s.verify(s.reader(), chunks, numbers))

		if round%20 == 2 {
			kept = append(kept, writtenSnapshot{id: id, chunks: chunks, numbers: numbers})
		} else {
			s.deleteSnapshot(id)
		}
	}
	return kept
}

// There is no grace period here, so only the crash rules of docs/storage-format.md protect the chunks.
func TestCollectionIsSafeAlongsideWritersAndOtherCollections(t *testing.T) {
	t.Parallel()
	s := newTestStore(t)
	rounds := 40
	if testing.Short() {
		rounds = 4
	}

	collecting, stopCollecting := context.WithCancel(t.Context())
	var collectors sync.WaitGroup
	for range 2 {
		collectors.Go(func() {
			for collecting.Err() == nil {
				s.collect()
			}
		})
	}
	var writers sync.WaitGroup
	var kept [4][]writtenSnapshot
	for i := range kept {
		writers.Go(func() { kept[i] = s.churn(uint64(i), rounds) })
	}
	writers.Wait()
	stopCollecting()
	collectors.Wait()

	s.collect()
	result, err := s.Check(t.Context(), s.key, false)
	require.NoError(t, err)
	require.Empty(t, result.Problems)
	require.Positive(t, result.Packs)
	for _, snap := range slices.Concat(kept[:]...) {
		require.NoError(t, s.verify(s.reader(), snap.chunks, snap.numbers))
		s.deleteSnapshot(snap.id)
	}

	s.collect()
	remaining, err := s.Bucket.List(t.Context(), "packs")
	require.NoError(t, err)
	require.Empty(t, remaining)
}

func TestAnotherKeyCannotReadOrRecognizeChunks(t *testing.T) {
	t.Parallel()
	s := newTestStore(t)
	numbers := []int{1}
	ids, err := s.write("first", numbers, nil)
	require.NoError(t, err)

	s.key, err = chunk.NewKey("key", "team", []byte("another secret"))
	require.NoError(t, err)
	require.ErrorContains(t, s.verify(s.reader(), ids, numbers), "its checksum does not match")
	otherIDs, err := s.write("second", numbers, nil)
	require.NoError(t, err)
	require.NotEqual(t, ids, otherIDs, "the same content has another ID under another key")
}

// unmountingBucket turns into an empty directory at its first deletion, as a disk does that goes offline.
type unmountingBucket struct {
	blob.Bucket

	empty blob.Directory
}

func (b *unmountingBucket) Delete(ctx context.Context, name string) error {
	b.Bucket = b.empty
	return b.Bucket.Delete(ctx, name)
}

func TestAStoreThatGoesOfflineDuringACollectionKeepsNoStrays(t *testing.T) {
	s := newTestStore(t)
	_, err := s.write("snapshot", numbersIn(0, 3), nil)
	require.NoError(t, err)
	s.deleteSnapshot("snapshot")

	mounted := s.Bucket
	s.Bucket = &unmountingBucket{Bucket: mounted, empty: blob.Directory(t.TempDir())}
	_, err = s.Collect(t.Context(), 0)
	require.Error(t, err)

	s.Bucket = mounted
	require.Equal(t, 1, s.collect().Deleted)
	objects, err := mounted.List(t.Context(), "packs")
	require.NoError(t, err)
	require.Empty(t, objects)
}
