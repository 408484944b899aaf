package chunk_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// derive stores a snapshot that has its parent's chunks but the first, as a group, and two more chunks. It calls
// beforeCommit, if that is not nil, between the last Put and the commit.
func (s *testStore) derive(
	id string, parent writtenSnapshot, number int, beforeCommit func(),
) (writtenSnapshot, error) {
	ctx := s.t.Context()
	child := writtenSnapshot{id: id, chunks: slices.Clone(parent.chunks[1:]), numbers: slices.Clone(parent.numbers[1:])}
	w, err := s.NewWriter(ctx, s.key)
	if err != nil {
		return child, err
	}
	defer w.Close()
	w.Identify(id, parent.id)

	group, err := w.Locate(child.chunks)
	if err != nil || !w.ReuseGroup(group) {
		return child, errors.New("the parent's chunks cannot be reused")
	}
	for _, added := range []int{number, number + 1} {
		chunkID, err := w.Put(content(added))
		if err != nil {
			return child, err
		}
		child.chunks = append(child.chunks, chunkID)
		child.numbers = append(child.numbers, added)
	}

	if beforeCommit != nil {
		beforeCommit()
	}
	return child, w.Commit(func(usage *database.PackUsage, _ int64) error {
		return s.db.Commit(ctx, database.ChangeSet{Snapshot: &sandbox.Snapshot{ID: id, Team: "team"}, PackUsage: usage})
	})
}

func (s *testStore) mustDerive(id string, parent writtenSnapshot, number int, beforeCommit func()) writtenSnapshot {
	child, err := s.derive(id, parent, number, beforeCommit)
	for errors.Is(err, chunk.ErrGone) { // a new chunk was taken for stored, and then collected
		child, err = s.derive(id, parent, number, beforeCommit)
	}
	assert.NoError(s.t, err)
	return child
}

func (s *testStore) writeRoot() writtenSnapshot {
	root := writtenSnapshot{id: "root", numbers: numbersIn(0, 20)}
	var err error
	root.chunks, err = s.write(root.id, root.numbers, nil)
	require.NoError(s.t, err)
	return root
}

// requireKept fails unless the snapshots can be read, and garbage collection would keep all their chunks for them.
func (s *testStore) requireKept(snapshots ...writtenSnapshot) {
	s.t.Helper()
	result, err := s.Check(s.t.Context(), s.key, true)
	require.NoError(s.t, err)
	for _, snap := range snapshots {
		require.NoError(s.t, s.verify(s.reader(), snap.chunks, snap.numbers))
		require.Empty(s.t, slices.DeleteFunc(slices.Clone(snap.chunks), result.IntactChunks(snap.id)), snap.id)
	}
}

func TestAWriterOutlivesItsParentAndItsParentsPacks(t *testing.T) {
	t.Parallel()
	s := newTestStore(t)
	head := s.writeRoot()
	for i := range 20 {
		head = s.mustDerive(fmt.Sprint("step ", i), head, 100+2*i, nil)
	}

	merged := s.mustDerive("merged", head, 200, func() { require.NoError(t, s.MergeSmallPacks(t.Context(), s.key.ID)) })
	next := s.mustDerive("next", merged, 202, nil)
	orphan := s.mustDerive("orphan", next, 204, func() { s.deleteSnapshot(next.id) })
	for i := range 20 {
		s.deleteSnapshot(fmt.Sprint("step ", i))
	}
	s.deleteSnapshot("root")
	require.Positive(t, s.collect().Rewritten)
	s.requireKept(merged, orphan)
}

// The chains add the same chunks at the same time, so that many chunks are in several packs.
func TestChainsOfSnapshotsAreSafeAlongsideCollections(t *testing.T) {
	t.Parallel()
	s := newTestStore(t)
	root := s.writeRoot()
	rounds := 40
	if testing.Short() {
		rounds = 6
	}

	collecting, stopCollecting := context.WithCancel(t.Context())
	var collector, writers sync.WaitGroup
	collector.Go(func() {
		for collecting.Err() == nil {
			s.collect()
		}
	})
	var chains [3][]writtenSnapshot
	for i := range chains {
		writers.Go(func() {
			random := rand.New(rand.NewPCG(uint64(i), 0))
			head := root
			for round := range rounds {
				head = s.mustDerive(fmt.Sprint(i, "-", round), head, 100+2*round, nil)
				if victim := random.IntN(len(chains[i]) + 2); victim < len(chains[i]) {
					s.deleteSnapshot(chains[i][victim].id)
					chains[i] = slices.Delete(chains[i], victim, victim+1)
				}
				chains[i] = append(chains[i], head)
			}
		})
	}
	writers.Wait()
	stopCollecting()
	collector.Wait()

	s.deleteSnapshot(root.id)
	s.collect()
	s.requireKept(slices.Concat(chains[:]...)...)
}
