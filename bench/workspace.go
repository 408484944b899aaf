package main

import (
	"context"
	"fmt"
	"strings"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// slowRounds is the number of samples for work whose preparation takes seconds.
const slowRounds = 3

// unpooledRow repeats the row "empty" on a server that keeps no runners waiting.
const unpooledRow = "unpooled"

// workspaceParts measure sandboxes that hold a real project. Each has a new server and new sandboxes, so that no part
// gains from the work of another. All other settings are the defaults, so snapshots are being taken.
func (b *bench) workspaceParts(group string, rootless bool) []part {
	var parts []part
	for _, row := range []struct {
		name    string
		measure func(*workspace, context.Context) error
	}{
		{"empty", (*workspace).emptyFork},
		{unpooledRow, (*workspace).emptyFork},
		{"fork", (*workspace).fork},
		{"first", (*workspace).first},
		{"touched", (*workspace).touched},
		{"tenfold", (*workspace).tenfold},
		{"memory", (*workspace).memory},
		{"forks", (*workspace).tenForks},
		{"rewind", (*workspace).rewind},
		{"pause", (*workspace).pause},
		{"changes", (*workspace).changes},
		{"command", (*workspace).command},
		{"storage", (*workspace).storage},
	} {
		pool := *workspacePool
		if row.name == unpooledRow {
			pool = 0
		}
		parts = append(parts, part{
			name:     group + "/" + row.name,
			env:      []string{fmt.Sprint("PADDOCK_POOL_SIZE=", pool)},
			rootless: rootless,
			measure: func(ctx context.Context, s *harness.Server) error {
				empty, err := s.Client.Create(ctx, paddock.CreateRequest{Idle: new(paddock.Duration(0))})
				if err != nil {
					return err
				}
				return row.measure(&workspace{bench: b, server: s, pool: pool, empty: empty}, ctx)
			},
		})
	}
	return parts
}

// workspace is the state of one of the workspaceParts.
type workspace struct {
	*bench

	server *harness.Server
	// pool is the server's pool size. Unless it is 0, the server also keeps runners waiting for a checkpoint.
	pool int
	// empty is a sandbox in which nothing has been done. Its fork is the baseline E, and it runs the no-op commands.
	empty *paddock.Sandbox
	// edits counts the calls of edit.
	edits int
}

// label adds to a row's name the circumstances that a reader must know about.
func (w *workspace) label(work string) string {
	if w.server.User != nil {
		work += ", without root"
	}
	if w.pool == 0 {
		return work + ", no pool"
	}
	return work + ", pool ready"
}

// againstE adds a row that compares a sample with the fork of the empty sandbox.
func (w *workspace) againstE(ctx context.Context, most int, work string, ours sample, judge judge) error {
	e := w.withFullPools(ctx, forkAnd(ctx, w.empty, sayHi))
	return w.compare(min(*rounds, most), w.label(work), w.withFullPools(ctx, ours), "E", e, judge)
}

// againstNoOp adds a row that compares a sample with a command in the empty sandbox.
func (w *workspace) againstNoOp(ctx context.Context, most int, work string, ours sample, judge judge) error {
	noOp := timed(nil, func() error { return sayHi(ctx, w.empty) }, nil)
	return w.compare(min(*rounds, most), w.label(work), ours, "a no-op command", noOp, judge)
}

func (w *workspace) withFullPools(ctx context.Context, take sample) sample {
	return after(func() error { return w.server.AwaitPools(ctx) }, take)
}

// newProject returns a sandbox that has just received copies of the project.
func (w *workspace) newProject(ctx context.Context, copies int) (*paddock.Sandbox, error) {
	box, err := w.server.Client.Create(ctx, paddock.CreateRequest{})
	if err != nil {
		return nil, err
	}
	return box, loadProject(ctx, w.server, box, copies)
}

// storedProject is like newProject, but also waits until the sandbox's files are stored, and returns their snapshot.
func (w *workspace) storedProject(ctx context.Context, copies int) (*paddock.Sandbox, string, error) {
	box, err := w.newProject(ctx, copies)
	if err != nil {
		return nil, "", err
	}
	snap, err := box.Snapshot(ctx, paddock.SnapshotRequest{FilesOnly: true})
	if err != nil {
		return nil, "", err
	}
	return box, snap.ID, nil
}

const editedFile = projectDir + "/django/db/models/query.py"

// edit returns a step that appends a new line to one of the project's source files.
func (w *workspace) edit(ctx context.Context, box *paddock.Sandbox) func() error {
	return func() error {
		w.edits++
		script := fmt.Sprintf("echo '%s' >>%s", w.lastEdit(), editedFile)
		return expect(ctx, box, script, "")
	}
}

func (w *workspace) lastEdit() string { return fmt.Sprint("# edit ", w.edits) }

// showEdit is a first command whose output proves that a sandbox has the last edit.
func (w *workspace) showEdit(ctx context.Context, box *paddock.Sandbox) error {
	return expect(ctx, box, "tail -n1 "+editedFile, w.lastEdit())
}

// expect runs a script in the same shell as sayHi does, and checks its output.
func expect(ctx context.Context, box *paddock.Sandbox, script, want string) error {
	result, err := box.Run(ctx, paddock.CommandRequest{Argv: []string{"sh", "-c", script}})
	if err != nil {
		return err
	}
	if !result.OK() || strings.TrimSpace(result.Stdout) != want {
		return fmt.Errorf("%s: the output was %q%s, and not %q", script, result.Stdout, result.Stderr, want)
	}
	return nil
}

// awaitStored returns when the sandbox's present files are in the store.
func awaitStored(ctx context.Context, box *paddock.Sandbox) error {
	return errOf(box.Changes(ctx, paddock.ChangesRequest{Path: "/nowhere"}))
}
