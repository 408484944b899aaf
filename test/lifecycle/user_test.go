package lifecycle

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
)

// These are a user's calls, each of which must succeed, and the ways to look at the result without changing it.

// neverIdle keeps a sandbox running for as long as a test likes.
var neverIdle = new(time.Duration)

var serial atomic.Int64

// target names a sandbox for a call. It lets a moment pass, so that no two calls are made at the same instant.
func target(id string) sandboxes.Target {
	time.Sleep(time.Millisecond)
	return sandboxes.Target{Caller: caller, Ref: id}
}

func (w *world) create(req lifecycle.Request) string {
	w.t.Helper()
	box, _, err := w.lifecycle.Create(w.t.Context(), caller, req)
	require.NoError(w.t, err)
	return box.ID
}

// newVolume returns the mounts of a sandbox that can write to a new volume.
func (w *world) newVolume() []sandbox.Mount {
	w.t.Helper()
	name := fmt.Sprint("volume-", serial.Add(1))
	_, err := w.volumes.Create(w.t.Context(), caller, volumes.Request{Name: name})
	require.NoError(w.t, err)
	return []sandbox.Mount{{Volume: name, Path: "/data"}}
}

func newContent() content {
	n := serial.Add(1)
	return content{file: fmt.Sprint("file ", n), memory: fmt.Sprint("memory ", n)}
}

// put replaces what a guest has, as a command would. It wakes a sandbox that is paused.
func (w *world) put(ctx context.Context, id string, c content) error {
	return w.guests.Use(ctx, target(id), apikey.Exec, func(ctx context.Context, guest *guestconn.Conn) error {
		r := w.host.runner(guest.Sandbox.Runner)
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.frozen || !r.alive() {
			return fmt.Errorf("a command was sent to a guest that is frozen (%t) or dead", r.frozen)
		}
		r.guest = c
		return nil
	})
}

// write gives a guest a file and memory that no other has had.
func (w *world) write(id string) content {
	w.t.Helper()
	c := newContent()
	require.NoError(w.t, w.put(w.t.Context(), id, c))
	return c
}

func (w *world) snapshot(id string, filesOnly bool) string {
	w.t.Helper()
	snap, err := w.lifecycle.Snapshot(w.t.Context(), target(id), lifecycle.SnapshotRequest{FilesOnly: filesOnly})
	require.NoError(w.t, err)
	return snap.ID
}

func (w *world) pause(id string) {
	w.t.Helper()
	_, err := w.lifecycle.Pause(w.t.Context(), target(id))
	require.NoError(w.t, err)
}

func (w *world) fork(id string) *sandbox.Sandbox {
	w.t.Helper()
	children, err := w.lifecycle.Fork(w.t.Context(), target(id), lifecycle.ForkRequest{})
	require.NoError(w.t, err)
	return children[0]
}

// rewind returns the snapshot that undoes the rewind.
func (w *world) rewind(id, snapshot string) string {
	w.t.Helper()
	result, err := w.lifecycle.Rewind(w.t.Context(), target(id), lifecycle.RewindRequest{Snapshot: snapshot})
	require.NoError(w.t, err)
	return result.Undo
}

func (w *world) rewindTo(id string, at time.Time) {
	w.t.Helper()
	_, err := w.lifecycle.Rewind(w.t.Context(), target(id), lifecycle.RewindRequest{Ago: time.Since(at)})
	require.NoError(w.t, err)
}

func (w *world) delete(id string) {
	w.t.Helper()
	require.NoError(w.t, w.lifecycle.Delete(w.t.Context(), caller, id))
}

// setQuota bounds the team's running sandboxes. Zero is no bound.
func (w *world) setQuota(n int) {
	w.t.Helper()
	quota := &database.Quota{Quota: metering.Quota{Sandboxes: n}, Owner: caller.Team, Team: caller.Team}
	require.NoError(w.t, w.db.SaveQuota(w.t.Context(), quota))
}

func (w *world) record(id string) *sandbox.Sandbox {
	w.t.Helper()
	box, err := w.db.Sandbox(w.t.Context(), caller.Team, id)
	require.NoError(w.t, err)
	return box
}

// state is all that a user can tell about a sandbox.
type state struct {
	content

	state sandbox.State
}

func running(c content) state { return state{content: c, state: sandbox.Running} }

func paused(c content) state { return state{content: c, state: sandbox.Paused} }

// look returns the state of every sandbox: what its guest has, or would have if it woke.
// It fails if a guest has been left frozen, or a runner has been left behind.
func (w *world) look() map[string]state {
	w.t.Helper()
	ctx := w.t.Context()
	boxes, err := w.db.Sandboxes(ctx, caller.Team, database.SandboxFilter{}, database.Page{Limit: 1000})
	require.NoError(w.t, err)
	states := map[string]state{}
	var inUse []string
	for _, box := range boxes {
		found := state{state: box.State}
		switch {
		case box.State.Live():
			inUse = append(inUse, box.Runner)
			found.content = w.guestOf(box)
		case box.Head != "":
			found.content = w.contentOf(box.Head)
		}
		states[box.ID] = found
	}
	runners, err := w.host.List(ctx)
	require.NoError(w.t, err)
	require.ElementsMatch(w.t, inUse, runners, "the runners are those of the sandboxes that run")
	return states
}

func (w *world) guestOf(box *sandbox.Sandbox) content {
	w.t.Helper()
	r := w.host.runner(box.Runner)
	require.NotNil(w.t, r, "%s is %s and has no runner", box.ID, box.State)
	r.mu.Lock()
	defer r.mu.Unlock()
	require.True(w.t, r.alive() && !r.frozen, "%s is %s, and its guest is dead or frozen", box.ID, box.State)
	return r.guest
}

// contentOf reads a snapshot out of the store.
func (w *world) contentOf(id string) content {
	w.t.Helper()
	ctx := w.t.Context()
	snap, err := w.db.Snapshot(ctx, caller.Team, id)
	require.NoError(w.t, err, "the snapshot %s", id)
	var found content
	err = w.snapshots.Read(ctx, []*sandbox.Snapshot{snap}, func(ctx context.Context, stored []*snapshot.Stored) error {
		var stream bytes.Buffer
		require.NoError(w.t, stored[0].Replay(ctx, &stream))
		file, err := readFile(&stream)
		require.NoError(w.t, err)
		found.file = file
		if stored[0].GetCheckpoint() == nil {
			return nil
		}
		dir, err := os.MkdirTemp(w.host.dir, "checkpoint")
		require.NoError(w.t, err)
		require.NoError(w.t, stored[0].WriteParts(ctx, dir))
		found, err = readCheckpoint(dir)
		require.NoError(w.t, err)
		require.Equal(w.t, file, found.file, "a checkpoint and its files are of one instant")
		return os.RemoveAll(dir)
	})
	require.NoError(w.t, err)
	return found
}
