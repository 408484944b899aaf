package agents

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

const (
	maxChangedFiles = 1000
	// catchUpTimeout limits the wait for a runner's last audit events, at the end of a turn.
	catchUpTimeout = time.Minute
)

// ignoredPaths are left out of a turn's changed files, for every harness. Relative paths start from the home directory.
var ignoredPaths = []string{stateDir, ".cache", ".npm", "/tmp"}

// savedState is what the end of a turn records about the sandbox.
type savedState struct {
	files      []ChangedFile
	moreFiles  bool
	checkpoint string
	// unsaved explains why the checkpoint or the list of files is missing.
	unsaved string
}

// finish leaves the harness idle or dead, saves the sandbox, and only then ends the turn. Each step is safe to repeat.
func (wk *worker) finish(ctx context.Context) error {
	box, err := guestconn.Call(ctx, wk.Guests, wk.target, apikey.Exec, wk.releaseHarness)
	if err != nil {
		return err
	}
	after, err := wk.Lifecycle.SnapshotForJob(ctx, wk.target, lifecycle.JobSnapshot{
		ID:     ids.Derive(ids.Snapshot, wk.turn.ID),
		Reason: sandbox.ForTurn,
		Memory: !box.Ephemeral,
	})
	if err != nil {
		return err
	}

	saved := savedState{unsaved: wk.turn.Progress.Unsaved}
	if saved.unsaved == "" {
		saved.files, saved.moreFiles, err = wk.listChangedFiles(ctx, box, after)
		if err != nil {
			saved.unsaved = "the turn's changes could not be listed: " + err.Error()
		}
	}
	if box.Ephemeral {
		wk.discardSnapshots(ctx, after)
	} else {
		saved.checkpoint = after.ID
	}
	return wk.endWithOutcome(ctx, saved)
}

// releaseHarness marks the harness as idle if it can take another turn, and otherwise kills it.
func (wk *worker) releaseHarness(ctx context.Context, guest *guestconn.Conn) (*sandbox.Sandbox, error) {
	progress := &wk.turn.Progress
	wk.markToolCalls(ctx, guest, nil, "")
	if !progress.Client.Reusable {
		return guest.Sandbox, killHarness(ctx, guest, progress.Command, killWithChildren)
	}

	c := &conversation{worker: wk, guest: guest, savedSession: progress.Client.Session}
	flushErr := c.flushOutbox(ctx)
	// The session file is written even if the flush has failed, so that the next turn knows which turn it continues.
	writeErr := wk.writeSessionFile(ctx, guest, progress.Client.OutboxEnd())
	if flushErr != nil {
		return nil, flushErr
	}
	return guest.Sandbox, writeErr
}

// discardSnapshots removes the snapshots of an ephemeral sandbox, which were taken only to be compared. Any that cannot
// be removed now are deleted with the sandbox.
func (wk *worker) discardSnapshots(ctx context.Context, after *sandbox.Snapshot) {
	_ = wk.DB.RemoveSnapshot(ctx, after)
	before, err := wk.DB.Snapshot(ctx, wk.turn.Team, wk.turn.Progress.Before)
	if err == nil && before.Reason == sandbox.Periodic {
		_ = wk.DB.RemoveSnapshot(ctx, before)
	}
}

// listChangedFiles lists the files in the agent's working directory first, so that the files of an installed package
// cannot crowd them out of the list.
func (wk *worker) listChangedFiles(
	ctx context.Context, box *sandbox.Sandbox, after *sandbox.Snapshot,
) (files []ChangedFile, more bool, err error) {
	progress := &wk.turn.Progress
	var before *sandbox.Snapshot
	if progress.Before != "" {
		before, err = wk.DB.Snapshot(ctx, box.Team, progress.Before)
		if err != nil {
			return nil, false, fmt.Errorf("read the snapshot from before the turn: %w", err)
		}
	}

	isIgnored := wk.ignoreRule()
	for _, insideCwd := range []bool{true, false} {
		changes, err := wk.History.Between(ctx, box, before, after, history.Query{
			From:  progress.Before,
			Limit: maxChangedFiles - len(files),
			Except: func(name string, isDir bool) bool {
				return isDir || sandbox.IsWithin(name, progress.Cwd) != insideCwd || isIgnored(name)
			},
		})
		if err != nil {
			return files, false, err
		}
		for _, change := range changes.Items {
			entry := cmp.Or[*guestpb.Entry](change.After, change.Before)
			name := strings.ToValidUTF8(string(entry.GetPath()), "\ufffd")
			files = append(files, ChangedFile{Path: name, Type: change.Type()})
		}
		if changes.More {
			return files, true, nil
		}
	}
	return files, false, nil
}

// ignoredDirs returns the directories whose changes are not the agent's work: caches, and the harness's own state.
// A directory that contains the agent's working directory is never ignored.
func (wk *worker) ignoredDirs() []string {
	progress := &wk.turn.Progress
	var dirs []string
	for _, dir := range slices.Concat(ignoredPaths, wk.harness.State) {
		if !path.IsAbs(dir) {
			dir = path.Join(progress.Home, dir)
		}
		if !sandbox.IsWithin(progress.Cwd, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// ignoreRule returns a test for the files that are in ignoredDirs, or are Git's internals.
func (wk *worker) ignoreRule() func(name string) bool {
	dirs := wk.ignoredDirs()
	return func(name string) bool {
		inIgnoredDir := slices.ContainsFunc(dirs, func(dir string) bool { return sandbox.IsWithin(name, dir) })
		return inIgnoredDir || strings.Contains(name, "/.git/")
	}
}

// endWithOutcome ends the turn in the state that its client has reached.
func (wk *worker) endWithOutcome(ctx context.Context, saved savedState) error {
	state, reason := wk.turn.Progress.outcome()
	return wk.end(ctx, state, reason, saved)
}

func (wk *worker) end(ctx context.Context, state, reason string, saved savedState) error {
	// The turn's last requests must count towards its usage, and come before its end in the audit log.
	catchUpCtx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	wk.Log.CatchUp(catchUpCtx, wk.turn.Team, wk.turn.Sandbox)
	used, err := wk.sandboxUsage(ctx)
	if err != nil {
		return err
	}

	return wk.update(ctx, func(w *write) error {
		progress := &w.Progress
		progress.Used = used.Minus(progress.Used)
		progress.Files = saved.files
		progress.MoreFiles = saved.moreFiles
		progress.Checkpoint = saved.checkpoint
		progress.Unsaved = saved.unsaved
		endTurn(w, state, reason)
		return nil
	})
}
