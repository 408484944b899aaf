//go:build !unit

package snapshot_test

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

func (s *testStore) state(t *testing.T, built *builtSnapshot) state {
	t.Helper()
	view := s.view(t, built)
	result := state{"/": describe(view.Root().Mode, nil)}
	require.NoError(t, view.Walk(t.Context(), view.Root(), 0, func(file *snapshot.File) error {
		var data bytes.Buffer
		err := view.Copy(t.Context(), &data, file, 0, file.Size)
		result["/"+file.Path] = describe(file.Mode, data.Bytes())
		return err
	}))
	return result
}

// requireExactUsage fails unless garbage collection keeps the chunks of each snapshot for it, and no others.
func (s *testStore) requireExactUsage(t *testing.T, snapshots []*builtSnapshot) {
	t.Helper()
	result, err := s.chunks.Check(t.Context(), s.key, true)
	require.NoError(t, err)
	require.Empty(t, result.Problems)
	needed, err := s.db.NeededChunks(t.Context(), s.key.ID)
	require.NoError(t, err)

	pages := snapshot.PageChunks{}
	for _, built := range snapshots {
		ids, err := s.open(t, built).FileChunks(t.Context(), pages)
		require.NoError(t, err)
		distinct := map[chunk.ID]bool{}
		for _, id := range ids {
			distinct[id] = true
		}
		require.Empty(t, slices.DeleteFunc(ids, result.IntactChunks(built.id)))

		recorded := 0
		for _, chunks := range needed[built.id] {
			recorded += len(slices.Collect(chunks.All()))
		}
		require.Len(t, distinct, recorded)
	}
}

func TestDeltasGiveTheSameTreeAsFullStreams(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			testDeltas(t, seed, []detail{changedFiles, changedPages}[seed%2])
		})
	}
}

func testDeltas(t *testing.T, seed uint64, detail detail) {
	t.Helper()
	store := newTestStore(t)
	m := newModel(seed)
	m.addTree(m.root, 4)
	head := store.mustBuild(t, nil, m.stream(everything))
	kept := []*builtSnapshot{head}
	states := map[*builtSnapshot]state{head: m.state()}

	for round := range 40 {
		m.settle()
		for range m.random.IntN(6) {
			m.mutate()
		}
		head = store.mustBuild(t, head, m.stream(detail))
		states[head] = m.state()

		full := store.mustBuild(t, nil, m.stream(everything))
		require.Empty(t, store.changedPaths(t, head, full), "round %d", round)
		require.Equal(t, full.Entries, head.Entries)
		if detail == changedFiles { // Keep frames can leave other boundaries between a file's pieces
			require.Equal(t, full.Tree, head.Tree, "round %d", round)
		}
		store.purge(t, full)

		earlier := kept[m.random.IntN(len(kept))]
		changed := states[earlier].changedPaths(states[head])
		require.Equal(t, changed, store.changedPaths(t, earlier, head))
		if len(changed) > 0 {
			rest := changed[m.random.IntN(len(changed)):]
			require.Equal(t, rest, store.changedPathsFrom(t, earlier, head, rest[0]))
		}
		if m.random.IntN(3) > 0 {
			store.purge(t, earlier)
			kept = slices.DeleteFunc(kept, func(built *builtSnapshot) bool { return built == earlier })
		}
		kept = append(kept, head)
		if round%8 == 7 {
			_, err := store.chunks.Collect(t.Context(), 0)
			require.NoError(t, err)
			store.requireExactUsage(t, kept)
		}
	}

	store.dropCaches()
	for _, built := range kept {
		require.Equal(t, states[built], store.state(t, built))
		store.purge(t, built)
	}
	_, err := store.chunks.Collect(t.Context(), 0)
	require.NoError(t, err)
	remaining, err := store.bucket.List(t.Context(), "packs")
	require.NoError(t, err)
	require.Empty(t, remaining)
}

// requireFewReads fails if more than limit bytes are read from the bucket while fn runs on cold caches.
func (s *testStore) requireFewReads(t *testing.T, limit int64, fn func()) {
	t.Helper()
	runtime.GC() // views share the pages that they have read until those are collected
	s.dropCaches()
	fn()
	require.Less(t, s.bucket.bytesRead.Load(), limit)
}

func TestOneChangedFileCostsLittleInALargeTree(t *testing.T) {
	t.Parallel()
	store := newTestStore(t)
	m := newModel(1)
	m.addTree(m.root, 6)
	first := store.mustBuild(t, nil, m.stream(everything))
	require.Greater(t, len(first.Pages), 500)

	store.dropCaches()
	_, err := store.open(t, first).Entries(t.Context())
	require.NoError(t, err)
	limit := store.bucket.bytesRead.Load() / 10

	// The first snapshot on top of a tree summarizes its pages.
	m.settle()
	head := store.mustBuild(t, first, m.stream(changedPages))
	require.Zero(t, head.newChunks)

	file := m.pick(isFile)
	file.write(0, []byte("edited"))
	store.requireFewReads(t, limit/2, func() { head = store.mustBuild(t, head, m.stream(changedPages)) })
	require.Equal(t, 3, head.newChunks, "the file, its page and the manifest")
	store.requireFewReads(t, limit, func() {
		require.Equal(t, []string{"/" + file.path}, store.changedPaths(t, first, head))
	})

	empty := store.mustBuild(t, nil, stream(dir("")))
	store.requireFewReads(t, limit, func() {
		count := 0
		comparison := snapshot.Comparison{From: store.view(t, empty), To: store.view(t, head)}
		err := comparison.Each(t.Context(), func(snapshot.Change) error {
			count++
			if count == 100 {
				return syscall.ECANCELED
			}
			return nil
		})
		require.ErrorIs(t, err, syscall.ECANCELED)
	})
	names := m.names()
	store.requireFewReads(t, limit, func() {
		require.Len(t, store.changedPathsFrom(t, empty, head, "/"+names[len(names)-100].path), 100)
	})
}

func TestSnapshotsRecordOnlyThePacksInWhichTheyDiffer(t *testing.T) {
	t.Parallel()
	const rounds = 40
	store := newTestStore(t)
	m := newModel(1)
	m.addTree(m.root, 3)
	head := store.mustBuild(t, nil, m.stream(everything))
	all := []*builtSnapshot{head}
	for range rounds {
		m.settle()
		m.addFile(m.root, 100)
		head = store.mustBuild(t, head, m.stream(changedPages))
		all = append(all, head)
	}

	// Each snapshot needs every earlier pack. It differs in its own, and in those of a page or two and of a manifest.
	refs, err := store.db.PackRefs(t.Context(), store.key.ID)
	require.NoError(t, err)
	require.LessOrEqual(t, len(refs), 4*rounds)

	require.NoError(t, store.chunks.MergeSmallPacks(t.Context(), store.key.ID))
	packs, err := store.db.Packs(t.Context(), store.key.ID)
	require.NoError(t, err)
	require.Len(t, packs, 1)
	m.settle()
	m.addFile(m.root, 100)
	store.requireExactUsage(t, append(all, store.mustBuild(t, head, m.stream(changedPages))))
}

func (s *testStore) onlyFile(t *testing.T, built *builtSnapshot) *snapshotpb.Entry {
	t.Helper()
	entries, err := s.open(t, built).Entries(t.Context())
	require.NoError(t, err)
	require.Len(t, entries, 2)
	return entries[1]
}

func TestSmallWritesToALargeFileCostLittle(t *testing.T) {
	t.Parallel()
	const size = 6 << 20
	for title, test := range map[string]struct {
		// halfEmpty makes every page end in zeros, in which the splitter cuts at its shortest length.
		halfEmpty bool
		change    func(m *model, file *inode)
	}{
		"chmod": {change: func(_ *model, file *inode) { file.resize(size) }},
		"log": {change: func(m *model, file *inode) {
			file.write(len(file.data), m.randomBytes(pageSize))
		}},
		"database": {change: func(m *model, file *inode) {
			file.write(m.random.IntN(size/pageSize)*pageSize, m.randomBytes(pageSize-1))
		}},
		"half-empty database": {halfEmpty: true, change: func(m *model, file *inode) {
			// Filling the last page of a chunk moves every later boundary that splitting the whole file would find.
			file.write((8*m.random.IntN(40)+7)*pageSize, m.randomBytes(pageSize-1))
		}},
	} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			store := newTestStore(t)
			m := newModel(1)
			m.addFile(m.root, size)
			file := m.pick(isFile).inode
			for offset := 0; test.halfEmpty && offset < size; offset += pageSize {
				clear(file.data[offset+pageSize/2 : offset+pageSize])
			}
			head := store.mustBuild(t, nil, m.stream(everything))

			for range 40 {
				m.settle()
				test.change(m, file)
				store.dropCaches()
				head = store.mustBuild(t, head, m.stream(changedPages))
				require.Less(t, store.bucket.bytesRead.Load(), int64(size/6))
				require.LessOrEqual(t, head.newChunks, 10)
			}

			require.Equal(t, m.state(), store.state(t, head))
			full := store.mustBuild(t, nil, m.stream(everything))
			require.Empty(t, store.changedPaths(t, full, head))
			require.LessOrEqual(t, len(store.onlyFile(t, head).GetPieces()), len(store.onlyFile(t, full).GetPieces())+10)
		})
	}
}

func TestDamageInTheBaseMakesItUnusable(t *testing.T) {
	t.Parallel()
	store := newTestStore(t)
	m := newModel(1)
	m.addTree(m.root, 3)
	first := store.mustBuild(t, nil, m.stream(everything))
	m.settle()
	head := store.mustBuild(t, first, m.stream(changedPages))

	packs, err := store.db.Packs(t.Context(), store.key.ID)
	require.NoError(t, err)
	require.NoError(t, store.db.SetPackDamaged(t.Context(), packs[0].ID, true))
	_, err = store.build(t, head, m.stream(changedPages))
	require.ErrorIs(t, err, snapshot.ErrUnusableBase)

	healed := store.mustBuild(t, head, m.stream(everything))
	require.Equal(t, first.newChunks, healed.newChunks)
	store.mustBuild(t, healed, m.stream(changedPages))
}
