package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/forkmodel"
	"github.com/paddock-run/paddock/test/harness"
)

// forkTree is the sandboxes of one lineage, each with its model.
type forkTree struct {
	t       *testing.T
	server  *harness.Server
	random  *rand.Rand
	log     *os.File
	members []*treeMember
	// marked has the model after each batch, under the number that the batch left in forkmodel.MarkFile. So any
	// snapshot says itself what it should contain, unless it has midBatch there.
	marked []*forkmodel.Model
	// checked has the IDs of the snapshots whose files have been read.
	checked map[string]bool
}

// modelDir is a small directory of the template, so the model also changes, hides and replaces the template's files.
const modelDir = "/usr/share/git-core"

// midBatch is the mark of a sandbox that is being changed.
const midBatch = 0

type treeMember struct {
	box   *paddock.Sandbox
	model *forkmodel.Model
	// recoverable has the marks that a crash may go back to: the last that was known to be saved, and all later ones.
	recoverable []int
}

func (m *treeMember) mark() int { return m.recoverable[len(m.recoverable)-1] }

// markSaved records that a crash must no longer lose any of the sandbox's files.
func (m *treeMember) markSaved() { m.recoverable = []int{m.mark()} }

func newForkTree(t *testing.T, seed uint64) *forkTree {
	t.Helper()
	log, err := os.Create(filepath.Join(t.ArtifactDir(), "requests"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, log.Close()) })
	// An automatic checkpoint could hold a command that has yet to make its first change, and would repeat it.
	server := newServer(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_CHECKPOINT_EVERY=0", "PADDOCK_STORAGE_GRACE=1s")
	tree := &forkTree{
		t:       t,
		server:  server,
		random:  rand.New(rand.NewPCG(seed, 0)),
		log:     log,
		marked:  []*forkmodel.Model{midBatch: nil},
		checked: map[string]bool{},
	}

	box, err := server.Client.Create(t.Context(), paddock.CreateRequest{Idle: new(paddock.Duration(0))})
	require.NoError(t, err)
	compile := "gcc -O1 -xc -o helper - && touch " + forkmodel.MarkFile
	requireRun(t, box, paddock.CommandRequest{Script: compile, Stdin: forkmodel.Helper})
	res := callOn(t, server.Client.Endpoint(), "GET /v1/sandboxes/"+box.ID+"/files/archive?path="+modelDir, "")
	model, err := forkmodel.FromTemplate(modelDir, strings.NewReader(res.body))
	require.NoError(t, err)
	first := &treeMember{box: box, model: model}
	tree.members = append(tree.members, first)
	tree.run(first, func(b *forkmodel.Batch) {
		b.CheckEmptyDisk()
		b.Plant()
		b.Change(20)
		b.CheckAll()
	})
	snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true})
	return tree
}

// notef writes to the test's log and, between the requests, to the log of requests.
func (f *forkTree) notef(format string, args ...any) {
	f.t.Helper()
	f.t.Logf(format, args...)
	fmt.Fprintf(f.log, "== "+format+"\n", args...)
}

func (f *forkTree) oneIn(n int) bool { return f.random.IntN(n) == 0 }

func (f *forkTree) someMember() *treeMember { return f.members[f.random.IntN(len(f.members))] }

// command returns the command that runs a batch.
func (f *forkTree) command(m *treeMember, batch *forkmodel.Batch) paddock.CommandRequest {
	fmt.Fprintf(f.log, "== in %s, towards mark %d\n%s", m.box.ID, len(f.marked), batch.Input())
	return paddock.CommandRequest{
		Argv:  append([]string{"./helper"}, batch.Args("/dev/shm")...),
		Stdin: batch.Input(),
		User:  "root",
		Cwd:   "/home/user",
	}
}

// run runs a batch as one command, checks the replies, and returns the command's ID.
func (f *forkTree) run(m *treeMember, add func(*forkmodel.Batch)) string {
	f.t.Helper()
	batch := m.model.Begin(f.random)
	batch.CheckDisk()
	batch.Mark(midBatch)
	add(batch)
	batch.Mark(len(f.marked))
	batch.CheckDisk()
	result := run(f.t, m.box, f.command(m, batch))
	require.NoError(f.t, batch.Verify(result.Stdout), "in %s, towards mark %d. %s%s",
		m.box.ID, len(f.marked), result.Stderr, result.Notice)
	f.recordMark(m)
	return result.ID
}

func (f *forkTree) recordMark(m *treeMember) {
	m.recoverable = append(m.recoverable, midBatch, len(f.marked))
	f.marked = append(f.marked, m.model.Copy())
}

// work makes up to the given number of changes. It often checks nothing beforehand, so that a write is the first use of
// a shared page or of an idle directory.
func (f *forkTree) work(m *treeMember, most int) (command string) {
	f.t.Helper()
	return f.run(m, func(b *forkmodel.Batch) {
		if f.oneIn(2) {
			b.CheckSome()
		}
		b.Change(1 + f.random.IntN(most))
		if f.oneIn(8) {
			b.CheckAll()
		} else if f.oneIn(2) {
			b.CheckSome()
		}
	})
}

// markOf returns the mark in a snapshot. It returns false if the snapshot has been pruned, or is from the middle of a
// batch or from before the first batch.
func (f *forkTree) markOf(snapshot string) (int, bool) {
	f.t.Helper()
	entry, err := f.server.Client.SnapshotFiles(snapshot).Stat(f.t.Context(), forkmodel.MarkFile)
	if slices.Contains([]string{"snapshot_not_found", "file_not_found"}, paddock.ErrorCode(err)) {
		return midBatch, false
	}
	require.NoError(f.t, err)
	return int(entry.Size), entry.Size != midBatch
}

// useSomeSnapshot calls use with a snapshot of any member, living or deleted, and returns that snapshot and its mark.
// It tries another snapshot if the first is pruned meanwhile.
func (f *forkTree) useSomeSnapshot(use func(id string) error) (snap paddock.SnapshotInfo, mark int) {
	// Checkpoints are few, so they are often put first.
	prefersMemory := !f.oneIn(3)
	all := f.shuffledSnapshots(paddock.SnapshotFilter{})
	checkpoints := slices.DeleteFunc(slices.Clone(all), func(snap paddock.SnapshotInfo) bool { return !snap.Memory })
	if prefersMemory {
		all = append(checkpoints, all...)
	}
	for _, snap := range all {
		mark, known := f.markOf(snap.ID)
		if !known {
			continue
		}
		if err := use(snap.ID); paddock.ErrorCode(err) != "snapshot_not_found" {
			require.NoError(f.t, err)
			return snap, mark
		}
	}
	require.FailNow(f.t, "no snapshot has a mark")
	return snap, mark
}

func (f *forkTree) shuffledSnapshots(filter paddock.SnapshotFilter) []paddock.SnapshotInfo {
	all, err := f.server.Client.ListSnapshots(f.t.Context(), filter)
	require.NoError(f.t, err)
	// The server decides how many snapshots there are, which must not shift the rest of a seed's choices.
	random := rand.New(rand.NewPCG(f.random.Uint64(), 0))
	random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

// restored sets the model of a sandbox that has just started from a snapshot, and checks the sandbox.
func (f *forkTree) restored(m *treeMember, mark int, withMemory bool) {
	f.t.Helper()
	f.notef("  %s is back at mark %d, with memory: %t", m.box.ID, mark, withMemory)
	m.recoverable = []int{mark}
	if withMemory {
		m.model = f.marked[mark].Copy()
		f.work(m, 30)
		return
	}
	m.model = f.marked[mark].CopyFiles()
	f.run(m, (*forkmodel.Batch).CheckAll)
}

// checkSnapshots reads the files of up to most snapshots that have not been read yet.
func (f *forkTree) checkSnapshots(filter paddock.SnapshotFilter, most int) {
	for _, snap := range f.shuffledSnapshots(filter) {
		if most > 0 && !f.checked[snap.ID] && f.checkSnapshot(snap.ID) {
			most--
		}
	}
}

// checkSnapshot reads a snapshot's files from the store, and reports whether it had a model to check them against.
func (f *forkTree) checkSnapshot(id string) bool {
	f.t.Helper()
	mark, known := f.markOf(id)
	if !known {
		return false
	}
	route := fmt.Sprintf("GET /v1/snapshots/%s/files/archive?path=%s", id, modelDir)
	res := callOn(f.t, f.server.Client.Endpoint(), route, "")
	if res.StatusCode == http.StatusNotFound && res.problem(f.t).Code == "snapshot_not_found" {
		return false
	}
	require.Equal(f.t, http.StatusOK, res.StatusCode, res.body)
	require.NoError(f.t, f.marked[mark].CheckArchive(strings.NewReader(res.body)), "in %s, with mark %d", id, mark)
	f.checked[id] = true
	return true
}

// finish checks the store, and every sandbox that is left. Each must get all of its disk back by deleting its files.
func (f *forkTree) finish() {
	f.notef("the end")
	f.checkSnapshots(paddock.SnapshotFilter{}, *modelMoves/3)
	for _, m := range f.members {
		f.run(m, func(b *forkmodel.Batch) {
			b.CheckAll()
			b.Clear()
			b.CheckEmptyDisk()
		})
	}
	requireStorageIntact(f.t, f.server.Client)
	require.NotEmpty(f.t, f.checked)
	f.notef("%d batches were run, and %d snapshots were read", len(f.marked)-1, len(f.checked))
}
