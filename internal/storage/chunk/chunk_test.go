package chunk_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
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

type rig struct {
	*chunk.Store

	t   *testing.T
	db  *database.DB
	key *chunk.Key
}

func newRig(t *testing.T) *rig {
	t.Helper()
	db, err := database.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "db"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	require.NoError(t, db.InsertTeam(t.Context(), &apikey.Team{ID: "team"}))
	key, err := chunk.NewKey("key", "team", []byte("secret"))
	require.NoError(t, err)
	r := &rig{Store: &chunk.Store{Bucket: blob.Directory(t.TempDir()), DB: db}, t: t, db: db, key: key}
	require.NoError(t, r.EnsureLabel(t.Context(), "owner"))
	return r
}

// content is the same for the same number, and compresses for every third.
func content(n int) []byte {
	data := make([]byte, 1+n*7919%60_000)
	_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 8)}).Read(data)
	if n%3 == 0 {
		clear(data[min(len(data), 16):])
	}
	return data
}

// write calls between after the chunks have been put, and before they are committed.
func (r *rig) write(name string, numbers []int, between func()) (ids []chunk.ID, err error) {
	w, err := r.NewWriter(r.t.Context(), r.key)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	for _, n := range numbers {
		id, err := w.Put(content(n))
		ids = append(ids, id)
		if err != nil {
			return nil, err
		}
	}
	between()
	return ids, w.Commit(func(usage *database.PackUsage, _ int64) error {
		return r.db.Commit(r.t.Context(), database.ChangeSet{Snapshot: &sandbox.Snapshot{ID: name, Team: "team"}, PackUsage: usage})
	})
}

func (r *rig) read(reader *chunk.Reader, ids []chunk.ID, numbers []int) error {
	return reader.Each(r.t.Context(), ids, func(got []byte) error {
		if want := content(numbers[0]); !bytes.Equal(want, got) {
			return errors.New("it is another chunk")
		}
		numbers = numbers[1:]
		return nil
	})
}

func (r *rig) reader() *chunk.Reader {
	reader, err := r.NewReader(r.t.Context(), r.key)
	assert.NoError(r.t, err)
	return reader
}

func (r *rig) purge(name string) {
	_, err := r.db.PurgeSnapshots(r.t.Context(), []*sandbox.Snapshot{{ID: name, Team: "team"}})
	assert.NoError(r.t, err)
}

func (r *rig) collect() chunk.CollectResult {
	c, err := r.Collect(r.t.Context(), 0)
	assert.NoError(r.t, err)
	return c
}

func span(from, to int) (numbers []int) {
	for n := from; n < to; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

func TestReadersAndWritersFollowARewrite(t *testing.T) {
	r := newRig(t)
	_, err := r.write("all", span(0, 100), func() {})
	require.NoError(t, err)
	ids, err := r.write("some", span(0, 30), func() {})
	require.NoError(t, err)
	early := r.reader()
	r.purge("all")
	_, err = r.write("moved", span(0, 20), func() { require.Equal(t, 1, r.collect().Rewritten) })
	require.NoError(t, err, "its chunks are in another pack by then")
	require.NoError(t, r.read(early, ids, span(0, 30)))

	r.purge("some")
	_, err = r.write("late", span(20, 30), func() { r.collect() })
	require.ErrorIs(t, err, chunk.ErrGone, "it counted on chunks that nothing needed")
	require.True(t, errdefs.Is(r.read(early, ids[20:], span(20, 30)), errdefs.SnapshotDamaged))
}

// With no grace at all, so that only the rules keep a chunk.
func TestCollectionIsSafeBesideWritersAndItself(t *testing.T) {
	r := newRig(t)
	ctx, stop := context.WithCancel(t.Context())
	var writers, collectors sync.WaitGroup
	for range 2 {
		collectors.Go(func() {
			for ctx.Err() == nil {
				r.collect()
			}
		})
	}
	var mu sync.Mutex
	kept := map[string]func() error{}
	for seed := range uint64(4) {
		writers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for round := range 40 {
				name := fmt.Sprint(seed, "-", round)
				from := random.IntN(300)
				numbers := span(from, from+1+random.IntN(60))
				ids, err := r.write(name, numbers, func() {})
				for errors.Is(err, chunk.ErrGone) {
					ids, err = r.write(name, numbers, func() {})
				}
				assert.NoError(t, err)
				if assert.NoError(t, r.read(r.reader(), ids, numbers)) && random.IntN(20) == 0 {
					mu.Lock()
					kept[name] = func() error { return r.read(r.reader(), ids, numbers) }
					mu.Unlock()
				} else {
					r.purge(name)
				}
			}
		})
	}
	writers.Wait()
	stop()
	collectors.Wait()
	r.collect()
	found, err := r.Check(t.Context(), r.key, false)
	require.NoError(t, err)
	require.Empty(t, found.Problems)
	require.Positive(t, found.Packs)
	for name, read := range kept {
		require.NoError(t, read())
		r.purge(name)
	}
	r.collect()
	left, err := r.Bucket.List(t.Context(), "packs")
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestAnotherKeyReadsNothing(t *testing.T) {
	r := newRig(t)
	ids, err := r.write("one", span(1, 2), func() {})
	require.NoError(t, err)
	r.key, err = chunk.NewKey("key", "team", []byte("another"))
	require.NoError(t, err)
	require.ErrorContains(t, r.read(r.reader(), ids, span(1, 2)), "fails its checksum")
	other, err := r.write("two", span(1, 2), func() {})
	require.NoError(t, err)
	require.NotEqual(t, ids, other, "nor can it tell that the content is the same")
}

func TestASplitDoesNotDependOnTheWrites(t *testing.T) {
	data := make([]byte, 3<<20)
	random := rand.New(rand.NewPCG(1, 1))
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	var sizes [][]int
	var whole []byte
	splitter := chunk.NewSplitter(func(c []byte) error {
		sizes[len(sizes)-1] = append(sizes[len(sizes)-1], len(c))
		whole = append(whole, c...)
		return nil
	})
	for _, longest := range []int{len(data), 100, 100_000} {
		sizes = append(sizes, nil)
		whole = nil
		for rest := data; len(rest) > 0; {
			n, err := splitter.Write(rest[:min(len(rest), 1+random.IntN(longest))])
			require.NoError(t, err)
			rest = rest[n:]
		}
		require.NoError(t, splitter.Flush())
		require.True(t, bytes.Equal(data, whole))
		require.Equal(t, sizes[0], sizes[len(sizes)-1])
	}
	require.Greater(t, len(sizes[0]), 12)
}
