package lifecycle

import (
	"context"
	"fmt"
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
)

// The helpers in this file are a user's calls, each of which must succeed.

// neverIdle keeps a sandbox running for as long as a test likes.
var neverIdle = new(time.Duration)

// serial makes names and contents unique.
var serial atomic.Int64

// target names a sandbox for a call. It lets a moment pass, so that no two calls are made at the same instant.
func (w *world) target(id string) sandboxes.Target {
	time.Sleep(time.Millisecond)
	return w.Target(id)
}

func (w *world) create(req lifecycle.Request) string {
	w.t.Helper()
	return w.Create(req).ID
}

// newVolume returns the mounts of a sandbox that can write to a new volume.
func (w *world) newVolume() []sandbox.Mount {
	w.t.Helper()
	name := fmt.Sprint("volume-", serial.Add(1))
	_, err := w.Volumes.Create(w.t.Context(), w.Caller, volumes.Request{Name: name})
	require.NoError(w.t, err)
	return []sandbox.Mount{{Volume: name, Path: "/data"}}
}

// write gives a guest a file and memory that no other guest has had, as a command would. It resumes a paused sandbox.
func (w *world) write(id string) content {
	w.t.Helper()
	n := serial.Add(1)
	written := content{file: fmt.Sprint("file ", n), memory: fmt.Sprint("memory ", n)}
	err := w.Guests.Use(w.t.Context(), w.target(id), apikey.Exec, func(_ context.Context, conn *guestconn.Conn) error {
		runner := w.Host.Runner(conn.Sandbox.Runner)
		guest := runner.Guest()
		if guest.Frozen() || !runner.Alive() {
			return fmt.Errorf("a command was sent to a guest that is frozen (%t) or dead", guest.Frozen())
		}
		guest.SetMemory(written.memory)
		return guest.WriteFile(filePath, written.file)
	})
	require.NoError(w.t, err)
	return written
}

func (w *world) snapshot(id string, filesOnly bool) string {
	w.t.Helper()
	snap, err := w.Lifecycle.Snapshot(w.t.Context(), w.target(id), lifecycle.SnapshotRequest{FilesOnly: filesOnly})
	require.NoError(w.t, err)
	return snap.ID
}

func (w *world) pause(id string) {
	w.t.Helper()
	_, err := w.Lifecycle.Pause(w.t.Context(), w.target(id))
	require.NoError(w.t, err)
}

func (w *world) fork(id string) *sandbox.Sandbox {
	w.t.Helper()
	children, err := w.Lifecycle.Fork(w.t.Context(), w.target(id), lifecycle.ForkRequest{})
	require.NoError(w.t, err)
	return children[0]
}

// rewind returns the snapshot that undoes the rewind.
func (w *world) rewind(id, snapshot string) string {
	w.t.Helper()
	result, err := w.Lifecycle.Rewind(w.t.Context(), w.target(id), lifecycle.RewindRequest{Snapshot: snapshot})
	require.NoError(w.t, err)
	return result.Undo
}

func (w *world) rewindTo(id string, at time.Time) {
	w.t.Helper()
	_, err := w.Lifecycle.Rewind(w.t.Context(), w.target(id), lifecycle.RewindRequest{Ago: time.Since(at)})
	require.NoError(w.t, err)
}

func (w *world) delete(id string) {
	w.t.Helper()
	require.NoError(w.t, w.Lifecycle.Delete(w.t.Context(), w.Caller, id))
}

// setQuota limits the team's running sandboxes. Zero means no limit.
func (w *world) setQuota(n int) {
	w.t.Helper()
	quota := &database.Quota{Quota: metering.Quota{Sandboxes: n}, Owner: w.Caller.Team, Team: w.Caller.Team}
	require.NoError(w.t, w.DB.SaveQuota(w.t.Context(), quota))
}

func (w *world) updateTeam(change func(*apikey.Settings)) {
	w.t.Helper()
	require.NoError(w.t, w.DB.UpdateTeam(w.t.Context(), w.Caller.Team, change))
}
