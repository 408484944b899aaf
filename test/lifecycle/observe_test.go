package lifecycle

import (
	"bytes"
	"context"
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
)

// The helpers in this file read the state of the world without changing it.

// filePath is the one file that the tests write in a guest.
const filePath = "/file"

// content is all that the tests keep in a guest: the text of its file, and what its processes remember.
type content struct{ file, memory string }

// state is all that a user can tell about a sandbox.
type state struct {
	content

	state sandbox.State
}

func running(c content) state { return state{content: c, state: sandbox.Running} }

func paused(c content) state { return state{content: c, state: sandbox.Paused} }

// record reads a sandbox from the database.
func (w *world) record(id string) *sandbox.Sandbox {
	w.t.Helper()
	box, err := w.DB.Sandbox(w.t.Context(), w.Caller.Team, id)
	require.NoError(w.t, err)
	return box
}

// observe returns the state of every sandbox by its ID, with what its guest has, or would have if it resumed. It fails
// the test if a guest has been left frozen or a runner has been left behind.
func (w *world) observe() map[string]state {
	w.t.Helper()
	ctx := w.t.Context()
	boxes, err := w.DB.Sandboxes(ctx, w.Caller.Team, database.SandboxFilter{}, database.Page{Limit: 1000})
	require.NoError(w.t, err)

	states := map[string]state{}
	var inUse []string
	for _, box := range boxes {
		found := state{state: box.State}
		switch {
		case box.State.Live():
			inUse = append(inUse, box.Runner)
			found.content = w.guestContent(box)
		case box.Head != "":
			found.content = w.contentOf(box.Head)
		}
		states[box.ID] = found
	}

	runners, err := w.Host.List(ctx)
	require.NoError(w.t, err)
	require.ElementsMatch(w.t, inUse, runners, "the runners are those of the sandboxes that run")
	return states
}

func (w *world) guestContent(box *sandbox.Sandbox) content {
	w.t.Helper()
	runner := w.Host.Runner(box.Runner)
	require.NotNil(w.t, runner, "%s is %s and has no runner", box.ID, box.State)
	guest := runner.Guest()
	require.True(w.t, runner.Alive() && !guest.Frozen(), "%s is %s, and its guest is dead or frozen", box.ID, box.State)
	file, _ := guest.ReadFile(filePath) // it is missing until the first write
	return content{file: file, memory: guest.Memory()}
}

// contentOf reads a snapshot out of the store.
func (w *world) contentOf(id string) content {
	w.t.Helper()
	ctx := w.t.Context()
	snap, err := w.DB.Snapshot(ctx, w.Caller.Team, id)
	require.NoError(w.t, err, "the snapshot %s", id)

	var found content
	err = w.Snapshots.Read(ctx, []*sandbox.Snapshot{snap}, func(ctx context.Context, stored []*snapshot.Stored) error {
		var layer bytes.Buffer
		require.NoError(w.t, stored[0].Replay(ctx, &layer))
		found.file = w.fileIn(layer.Bytes())
		if stored[0].GetCheckpoint() != nil {
			checkpoint := w.checkpointContent(ctx, stored[0])
			require.Equal(w.t, found.file, checkpoint.file, "a checkpoint and its files are of one instant")
			found = checkpoint
		}
		return nil
	})
	require.NoError(w.t, err)
	return found
}

func (w *world) checkpointContent(ctx context.Context, stored *snapshot.Stored) content {
	w.t.Helper()
	dir, err := os.MkdirTemp(w.Home, "checkpoint")
	require.NoError(w.t, err)
	defer os.RemoveAll(dir)
	for _, part := range stored.GetCheckpoint().GetParts() {
		require.NoError(w.t, stored.WritePart(ctx, part, dir, 0o600))
	}

	disk, err := os.ReadFile(filepath.Join(dir, controltest.DiskPart))
	require.NoError(w.t, err)
	memory, err := os.ReadFile(filepath.Join(dir, controltest.MemoryPart))
	require.NoError(w.t, err)
	return content{file: w.fileIn(disk), memory: string(memory)}
}

// fileIn returns the text of the test's file in the stream of a layer.
func (w *world) fileIn(layer []byte) string {
	w.t.Helper()
	files, err := controltest.LayerFiles(bytes.NewReader(layer))
	require.NoError(w.t, err)
	return files[filePath]
}
