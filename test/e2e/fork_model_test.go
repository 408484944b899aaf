package e2e

import (
	"flag"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/forkmodel"
)

// With -artifacts, a test keeps the log of every request that it made.
var (
	modelSeed  = flag.Uint64("model.seed", 1, "the first seed of the tests against the model of forks")
	modelSeeds = flag.Uint64("model.seeds", 1, "how many seeds those tests try")
	modelMoves = flag.Int("model.moves", 33, "how many forks, pauses, kills and other moves they make for each seed")
)

// modelMove is something that a user, or an accident, does to one sandbox of a tree of forks.
type modelMove struct {
	name   string
	weight int
	do     func(*forkTree, *treeMember)
}

var modelMoveKinds = []modelMove{
	{"work", 4, (*forkTree).workInBursts},
	{"churn", 1, (*forkTree).churn},
	{"fork", 5, (*forkTree).fork},
	{"fork during a command", 2, (*forkTree).forkDuringCommand},
	{"fork from a snapshot", 2, (*forkTree).forkFromSnapshot},
	{"pause", 3, (*forkTree).pause},
	{"snapshot", 3, (*forkTree).snapshot},
	{"rewind", 4, (*forkTree).rewind},
	{"undo", 3, (*forkTree).undo},
	{"delete", 2, (*forkTree).delete},
	{"kill the runner", 2, (*forkTree).killRunner},
	{"kill the server", 1, (*forkTree).killServer},
	{"collect garbage", 1, (*forkTree).collectGarbage},
}

func TestATreeOfForksMatchesItsModel(t *testing.T) {
	forEachModelSeed(t, func(tree *forkTree) {
		// The moves are dealt from a shuffled deck, so that even a short run has moves of every kind.
		var deck []modelMove
		for range *modelMoves {
			if len(deck) == 0 {
				for _, move := range modelMoveKinds {
					deck = append(deck, slices.Repeat([]modelMove{move}, move.weight)...)
				}
				tree.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
			}
			member := tree.someMember()
			tree.notef("%s: %s", deck[0].name, member.box.ID)
			deck[0].do(tree, member)
			deck = deck[1:]
			tree.work(tree.someMember(), 30)
		}
	})
}

// A sandbox can have only so many generations, so a chain of this length makes it merge them several times.
func TestALongChainOfForksMatchesItsModel(t *testing.T) {
	forEachModelSeed(t, func(tree *forkTree) {
		// The first sandbox stays, and must be unaffected by all that its descendants merge and free.
		tip := tree.forkOf(tree.members[0], paddock.ForkRequest{})[0]
		for i := range max(40, *modelMoves*2/3) {
			tree.work(tip, 15)
			if i%13 == 6 {
				tree.churn(tip)
			}
			if i%10 == 9 {
				tree.pause(tip)
				continue
			}
			pair := []*treeMember{tip, tree.forkOf(tip, paddock.ForkRequest{})[0]}
			kept := tree.random.IntN(2)
			tip = pair[kept]
			tree.remove(pair[1-kept])
		}
	})
}

// forEachModelSeed plays a test on a new server and a new sandbox for each seed, and then checks all that is left.
func forEachModelSeed(t *testing.T, play func(*forkTree)) {
	t.Helper()
	t.Parallel()
	for seed := *modelSeed; seed < *modelSeed+*modelSeeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			tree := newForkTree(t, seed)
			play(tree)
			tree.finish()
		})
	}
}

// workInBursts writes again while the snapshots of the earlier commands are still waiting to be stored.
func (f *forkTree) workInBursts(m *treeMember) {
	marks := []int{m.mark()}
	var commands []string
	for range 3 {
		commands = append(commands, f.work(m, 60))
		marks = append(marks, m.mark())
	}

	for i, command := range commands {
		step, err := m.box.Step(f.t.Context(), command)
		require.NoError(f.t, err)
		before, _ := f.markOf(step.Before)
		after, _ := f.markOf(step.After)
		require.Equal(f.t, marks[i:i+2], []int{before, after}, "the marks on both sides of %+v", step)
		if i == 0 {
			require.True(f.t, f.checkSnapshot(step.After))
		}
	}
}

// undo takes back a command, and sometimes takes back the undo too. An undo refuses to replace files that are open for
// writing, so the processes let go of theirs.
func (f *forkTree) undo(m *treeMember) {
	f.run(m, func(b *forkmodel.Batch) {
		b.LetGo()
		b.CheckAll()
	})
	marks := []int{m.mark()}
	step := f.run(m, func(b *forkmodel.Batch) {
		b.Change(1 + f.random.IntN(80))
		b.LetGo()
		b.CheckAll()
	})
	marks = append(marks, m.mark())

	for _, mark := range marks[:1+f.random.IntN(2)] {
		result, err := m.box.Undo(f.t.Context(), paddock.UndoRequest{Command: step})
		require.NoError(f.t, err)
		f.notef("  %s has undone %s, and is back at mark %d", m.box.ID, step, mark)
		step = result.ID
		m.model = f.marked[mark].CopyForUndo()
		m.recoverable = append(m.recoverable, mark)
	}
	f.run(m, (*forkmodel.Batch).CheckAll)
}

// churn leaves most of the sandbox's generations dead, so that its next checkpoint moves what still lives in them.
func (f *forkTree) churn(m *treeMember) { f.run(m, (*forkmodel.Batch).Churn) }

// maxMembers bounds the sandboxes that exist at once, apart from the newest forks.
const maxMembers = 5

// forkOf forks a sandbox's present state.
func (f *forkTree) forkOf(parent *treeMember, req paddock.ForkRequest) (children []*treeMember) {
	f.t.Helper()
	boxes, err := parent.box.Fork(f.t.Context(), req)
	require.NoError(f.t, err)
	for _, box := range boxes {
		f.notef("  %s is a fork of %s", box.ID, parent.box.ID)
		children = append(children, &treeMember{box: box, model: parent.model.Copy(), recoverable: []int{parent.mark()}})
	}
	f.members = append(f.members, children...)
	return children
}

func (f *forkTree) makeRoom(keep *treeMember) {
	for len(f.members) >= maxMembers {
		if member := f.someMember(); member != keep {
			f.delete(member)
		}
	}
}

func (f *forkTree) fork(parent *treeMember) {
	f.makeRoom(parent)
	children := f.forkOf(parent, paddock.ForkRequest{Count: 1 + f.random.IntN(2)})
	f.work(parent, 60)
	f.work(children[0], 60)
}

// inodeNumbers matches the inode numbers in a listing, which two forks need not choose alike.
var inodeNumbers = regexp.MustCompile(`:\d+`)

// forkDuringCommand forks a sandbox that is busy writing. Both sides must then finish the command in the same way.
func (f *forkTree) forkDuringCommand(parent *treeMember) {
	f.makeRoom(parent)
	begin := parent.model.Begin(f.random)
	begin.Mark(midBatch)
	require.NoError(f.t, begin.Verify(run(f.t, parent.box, f.command(parent, begin)).Stdout))

	batch := parent.model.Begin(f.random)
	batch.Change(400)
	batch.Mark(len(f.marked))
	command := start(f.t, parent.box, f.command(parent, batch))
	boxes, err := parent.box.Fork(f.t.Context(), paddock.ForkRequest{})
	require.NoError(f.t, err)
	f.notef("  %s is a fork of %s", boxes[0].ID, parent.box.ID)

	inParent, err := command.Wait(f.t.Context())
	require.NoError(f.t, err)
	require.NoError(f.t, batch.Verify(inParent.Stdout))
	inChild, err := boxes[0].Command(command.ID).Wait(f.t.Context())
	require.NoError(f.t, err)
	require.Equal(f.t,
		inodeNumbers.ReplaceAllString(inParent.Stdout, ""),
		inodeNumbers.ReplaceAllString(inChild.Stdout, ""))

	f.recordMark(parent)
	child := &treeMember{box: boxes[0], model: parent.model.Copy(), recoverable: []int{midBatch, parent.mark()}}
	f.members = append(f.members, child)
	f.run(parent, (*forkmodel.Batch).CheckAll)
	f.run(child, (*forkmodel.Batch).CheckAll)
}

func (f *forkTree) pause(m *treeMember) {
	pause(f.t, m.box)
	m.markSaved()
	if len(f.members) < maxMembers && f.oneIn(3) {
		f.forkOf(m, paddock.ForkRequest{})
	}
}

func (f *forkTree) snapshot(m *treeMember) {
	snap := snapshot(f.t, m.box, paddock.SnapshotRequest{FilesOnly: f.oneIn(3)})
	m.markSaved()
	f.work(m, 60)
	mark, _ := f.markOf(snap.ID)
	require.Equal(f.t, m.recoverable[0], mark, "the mark in %s", snap.ID)
	require.True(f.t, f.checkSnapshot(snap.ID))
}

func (f *forkTree) forkFromSnapshot(parent *treeMember) {
	f.makeRoom(parent)
	var boxes []*paddock.Sandbox
	snap, mark := f.useSomeSnapshot(func(id string) (err error) {
		boxes, err = parent.box.Fork(f.t.Context(), paddock.ForkRequest{Snapshot: id})
		return err
	})
	child := &treeMember{box: boxes[0]}
	f.members = append(f.members, child)
	f.restored(child, mark, snap.Memory)
}

func (f *forkTree) rewind(m *treeMember) {
	before := m.mark()
	undo := f.rewindToSomeSnapshot(m)
	if f.oneIn(3) {
		require.True(f.t, rewind(f.t, m.box, paddock.RewindRequest{Snapshot: undo}).Memory)
		f.restored(m, before, true)
	}
}

func (f *forkTree) rewindToSomeSnapshot(m *treeMember) (undo string) {
	filesOnly := f.oneIn(5)
	var result *paddock.RewindResult
	snap, mark := f.useSomeSnapshot(func(id string) (err error) {
		result, err = m.box.Rewind(f.t.Context(), paddock.RewindRequest{Snapshot: id, FilesOnly: filesOnly})
		return err
	})
	require.Equal(f.t, snap.Memory && !filesOnly, result.Memory)
	f.restored(m, mark, result.Memory)
	return result.Undo
}

// delete deletes a sandbox that may have forks, after checking all that it has.
func (f *forkTree) delete(m *treeMember) {
	if len(f.members) > 1 {
		f.run(m, (*forkmodel.Batch).CheckAll)
		f.remove(m)
	}
}

func (f *forkTree) remove(m *treeMember) {
	f.checkSnapshots(paddock.SnapshotFilter{Sandbox: m.box.ID}, 1)
	f.notef("  %s is deleted", m.box.ID)
	require.NoError(f.t, m.box.Delete(f.t.Context()))
	f.members = slices.DeleteFunc(f.members, func(other *treeMember) bool { return other == m })
}

func (f *forkTree) killRunner(m *treeMember) {
	f.work(m, 30)
	epoch := info(f.t, m.box).Epoch
	killRunner(f.t, runnerDirOf(f.t, f.server.Home, f.server.Client, m.box))
	await(f.t, "the sandbox to recover", func() bool {
		now := info(f.t, m.box)
		if now.State == "failed" { // The server gives up on a sandbox that keeps dying.
			require.NoError(f.t, errOf(m.box.Resume(f.t.Context(), paddock.ResumeRequest{})))
		}
		return now.Epoch > epoch && now.State == "running"
	})

	recovery := info(f.t, m.box).Recovery
	require.NotNil(f.t, recovery)
	mark, known := f.markOf(recovery.Snapshot)
	require.Contains(f.t, m.recoverable, mark, "the recovery lost saved files: %+v", recovery)
	if known {
		f.restored(m, mark, recovery.Memory)
	} else {
		f.rewindToSomeSnapshot(m)
	}
}

// runnerDirOf returns the directory of a running sandbox's runner.
func runnerDirOf(t *testing.T, home string, client *paddock.Client, box *paddock.Sandbox) string {
	t.Helper()
	starts := events(t, client, box.ID, "sandbox.start")
	return filepath.Join(home, "runners", fmt.Sprint(starts[len(starts)-1].Details["runner"]))
}

// killServer kills the server while it has snapshots to store. No sandbox may notice.
func (f *forkTree) killServer(m *treeMember) {
	f.work(m, 60)
	require.NoError(f.t, f.server.Signal(syscall.SIGKILL))
	require.NoError(f.t, f.server.Start())
}

// collectGarbage deletes some of the snapshots that were asked for, and frees their data.
func (f *forkTree) collectGarbage(*treeMember) {
	requested, err := f.server.Client.ListSnapshots(f.t.Context(), paddock.SnapshotFilter{Reason: "requested"})
	require.NoError(f.t, err)
	// The first stays, so that there is always a snapshot to go back to.
	for i := 1; i < len(requested); i += 2 {
		require.NoError(f.t, f.server.Client.DeleteSnapshot(f.t.Context(), requested[i].ID))
	}
	require.NoError(f.t, errOf(f.server.Client.CollectStorage(f.t.Context())))
}
