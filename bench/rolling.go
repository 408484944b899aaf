package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// edit rewrites 1 MB, in 25 files that are far apart.
const edit = `for i in $(seq 25); do head -c40000 /dev/urandom >w/$((i*19))/$((i*1900)); done`

// rolling measures the time and storage that automatic snapshots of a large sandbox take.
func (b *bench) rolling(ctx context.Context, s *harness.Server) error {
	box, err := s.Client.Create(ctx, paddock.CreateRequest{})
	if err != nil {
		return err
	}
	// Asking for changes takes the same automatic snapshot as the timer would, and returns when the snapshot is done.
	autoSnapshot := func(box *paddock.Sandbox) error {
		return errOf(box.Changes(ctx, paddock.ChangesRequest{Path: "/nowhere"}))
	}
	stored := func() paddock.Size {
		storage, storageErr := s.Client.Storage(ctx)
		err = errors.Join(err, storageErr)
		if storageErr != nil {
			return 0
		}
		return storage.Team.Bytes
	}

	if err := runScript(ctx, box, filesOf(50_000, 40_000)); err != nil {
		return err
	}
	first, err := timed(nil, func() error { return autoSnapshot(box) }, nil)()
	whole := stored()
	b.row("first snapshot of 2 GB in 50,000 files", fmt.Sprintf("%.1f s", first.Seconds()), "", "", "", "")

	var most paddock.Size
	var slowest time.Duration
	afterEdit := func() (took time.Duration, _ error) {
		before := stored()
		defer func() {
			most = max(most, stored()-before)
			slowest = max(slowest, took)
		}()
		return timed(func() error { return runScript(ctx, box, edit) }, func() error { return autoSnapshot(box) }, nil)()
	}
	find := timed(nil, func() error { return runScript(ctx, box, "find w -newer .profile -size +1M") }, nil)
	compareErr := b.compare(min(*rounds, fewRounds),
		"rolling snapshot after a 1 MB edit", afterEdit,
		"find, in the sandbox", find,
		noTarget)
	if err := errors.Join(err, compareErr); err != nil {
		return err
	}
	b.row("  longest that one took", fmt.Sprintf("%.2f s", slowest.Seconds()), "", "", "",
		verdict(slowest < 2*time.Second, "under 2 s"))
	b.row("  most that one stored", fmt.Sprintf("%.2f MB", float64(most)/1e6), "", "", "",
		verdict(most < 2e6, "under 2 MB"))

	before := stored()
	err = autoSnapshot(box)
	idle := stored() - before
	b.row("  stored while idle", fmt.Sprintf("%d bytes", idle), "", "", "", verdict(idle == 0, "nothing"))

	// Fork one child at a time, because each takes the whole 2 GB on the host's disk while it runs. The children's
	// snapshots outlive them.
	for i := 0; i < 20 && err == nil; i++ {
		var children []*paddock.Sandbox
		if children, err = box.Fork(ctx, paddock.ForkRequest{}); err == nil {
			child := children[0]
			err = errors.Join(
				errOf(child.Run(ctx, paddock.CommandRequest{Script: "hostname >mine"})),
				errOf(child.Snapshot(ctx, paddock.SnapshotRequest{FilesOnly: true})),
				child.Delete(ctx),
			)
		}
	}
	share := float64(stored()-before) / float64(whole)
	b.row(
		"  stored by 20 forks, each with a snapshot",
		fmt.Sprintf("%.2f MB", float64(stored()-before)/1e6),
		"the sandbox",
		fmt.Sprintf("%.0f MB", float64(whole)/1e6),
		fmt.Sprintf("%.4fx", share),
		verdict(share < 0.1, "under 0.1x"),
	)
	return errors.Join(err, box.Delete(ctx))
}
