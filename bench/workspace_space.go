package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func megabytes[T int64 | float64](bytes T) string { return fmt.Sprintf("%.1f MB", float64(bytes)/1e6) }

// tenForks measures what ten running forks add to the host. The parent has no earlier checkpoint, so the cost of its
// first checkpoint counts.
func (w *workspace) tenForks(ctx context.Context) error {
	const count = 10
	box, _, err := w.storedProject(ctx, 1)
	if err != nil {
		return err
	}
	if err := w.edit(ctx, box)(); err != nil {
		return err
	}
	diskBefore := w.server.DiskUsed(nil)

	began := time.Now()
	children, err := box.Fork(ctx, paddock.ForkRequest{Count: count})
	if err != nil {
		return err
	}
	if err := inParallel(count, func(i int) error { return w.showEdit(ctx, children[i]) }); err != nil {
		return err
	}
	took := time.Since(began)
	if err := inParallel(count, func(i int) error { return awaitStored(ctx, children[i]) }); err != nil {
		return err
	}
	time.Sleep(fleetCooldown)

	disk := w.server.DiskUsed(nil) - diskBefore
	// The change in the whole host's PSS would flatter the forks, because a checkpoint unmaps the parent's files.
	var each float64
	for _, child := range children {
		memory, err := w.memoryOf(ctx, child)
		if err != nil {
			return err
		}
		each += memory / count
	}
	w.row(w.label("ten forks, to the last output"), fmt.Sprintf("%d ms", took.Milliseconds()), "", "", "", "")
	w.row("  disk added", megabytes(disk), "", "", "", verdict(disk <= 100e6, "at most 100 MB"))
	w.row("  PSS of each, with its runner", megabytes(each), "", "", "", verdict(each <= 30e6, "at most 30 MB"))
	return nil
}

// memoryOf returns the PSS of a sandbox that has started once.
func (w *workspace) memoryOf(ctx context.Context, box *paddock.Sandbox) (float64, error) {
	starts, err := w.server.Client.ListAudit(ctx, paddock.AuditFilter{Sandbox: box.ID, Types: []string{"sandbox.start"}})
	if err != nil {
		return 0, err
	}
	var memory float64
	for _, start := range starts {
		memory += pss(processesOf(filepath.Join(w.server.Home, "runners", fmt.Sprint(start.Details["runner"]))))
	}
	if memory == 0 {
		return 0, fmt.Errorf("cannot read the memory use of %s", box.ID)
	}
	return memory, nil
}

// largeEdit rewrites 1 MB, in 25 of the project's files that are far apart.
const largeEdit = `cd ` + projectDir + `
git ls-files | awk 'NR % 200 == 0' | head -n25 | while read -r name; do head -c40000 /dev/urandom >"$name"; done`

// storage measures what snapshots add to the store.
func (w *workspace) storage(ctx context.Context) error {
	box, err := w.newProject(ctx, 1)
	if err != nil {
		return err
	}
	// added does some work, and returns how much the store has grown once the sandbox's files are stored.
	var stored int64
	added := func(work func() error) (int64, error) {
		if err := inOrder(work, func() error { return awaitStored(ctx, box) })(); err != nil {
			return 0, err
		}
		storage, err := w.server.Client.Storage(ctx)
		if err != nil {
			return 0, err
		}
		before := stored
		stored = int64(storage.Team.Bytes)
		return stored - before, nil
	}
	nothing := func() error { return nil }

	began := time.Now()
	whole, err := added(nothing)
	if err != nil {
		return err
	}
	w.row(w.label("store the project, once it is loaded"),
		fmt.Sprintf("%.1f s, %s", time.Since(began).Seconds(), megabytes(whole)), "", "", "", "")

	edit, err := added(func() error { return runScript(ctx, box, largeEdit) })
	if err != nil {
		return err
	}
	w.row("  stored after a 1 MB edit", megabytes(edit), "", "", "", verdict(edit < 2e6, "under 2 MB"))

	read, err := added(func() error { return runScript(ctx, box, "wc "+editedFile) })
	if err != nil {
		return err
	}
	w.row("  stored after a command that only reads", fmt.Sprintf("%d bytes", read), "", "", "",
		verdict(read == 0, "nothing"))

	forks, err := added(func() error { return repeat(20, func() error { return leaveSnapshotOfFork(ctx, box) }) })
	if err != nil {
		return err
	}
	share := float64(forks) / float64(whole)
	w.row("  stored by 20 forks, each with a snapshot", megabytes(forks), "the project", megabytes(whole),
		fmt.Sprintf("%.4fx", share), verdict(share < 0.1, "under 0.1x"))
	return nil
}

// leaveSnapshotOfFork forks a sandbox, changes a file in the fork, takes a snapshot and deletes the fork.
func leaveSnapshotOfFork(ctx context.Context, box *paddock.Sandbox) error {
	children, err := box.Fork(ctx, paddock.ForkRequest{})
	if err != nil {
		return err
	}
	child := children[0]
	if err := runScript(ctx, child, "hostname >mine"); err != nil {
		return err
	}
	if _, err := child.Snapshot(ctx, paddock.SnapshotRequest{FilesOnly: true}); err != nil {
		return err
	}
	return child.Delete(ctx)
}
