package lifecycle_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
)

func TestARewindByTimeGoesALittleFurtherToKeepProcesses(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		// memory is that of the checkpoint's processes, if it has any.
		memory string
		// edits are the times between the checkpoint, each edit after it, and the time that is asked for.
		edits          []time.Duration
		ago            time.Duration
		filesOnly      bool
		wantCheckpoint bool
	}{
		"a recent checkpoint":   {memory: "db", edits: []time.Duration{1, 1, 1}, ago: 1, wantCheckpoint: true},
		"an idle hour after it": {memory: "db", edits: []time.Duration{60, 1}, ago: 1, wantCheckpoint: true},
		"too much work since":   {memory: "db", edits: []time.Duration{1, 3, 1}, ago: 1},
		"the same, long ago":    {memory: "db", edits: []time.Duration{1, 3, 1}, ago: 30, wantCheckpoint: true},
		"no processes to keep":  {edits: []time.Duration{1, 1}, ago: 1},
		"files only":            {memory: "db", edits: []time.Duration{1, 1}, ago: 1, filesOnly: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx := t.Context()
			plane := controltest.New(t, controltest.WithConfig(func(config *control.Config) {
				config.Snapshots.Schedule = nil
				config.Snapshots.CheckpointEvery = time.Minute
			}))
			box := plane.Create(lifecycle.Request{Idle: new(time.Duration(0))})
			target := plane.Target(box.ID)
			plane.Guest(box.ID).SetMemory(test.memory)
			checkpoint, err := plane.Lifecycle.Snapshot(ctx, target, lifecycle.SnapshotRequest{})
			require.NoError(t, err)
			want := checkpoint
			for _, minutes := range test.edits[:len(test.edits)-1] {
				time.Sleep(minutes * time.Minute)
				want, err = plane.Lifecycle.Snapshot(ctx, target, lifecycle.SnapshotRequest{FilesOnly: true})
				require.NoError(t, err)
			}
			time.Sleep((test.edits[len(test.edits)-1] + test.ago) * time.Minute)
			if test.wantCheckpoint {
				want = checkpoint
			}

			req := lifecycle.RewindRequest{Ago: test.ago * time.Minute, FilesOnly: test.filesOnly}
			_, planned, withMemory, err := plane.Lifecycle.RewindTarget(ctx, target, req)
			require.NoError(t, err)
			require.Equal(t, want.ID, planned.ID, name)
			require.Equal(t, test.wantCheckpoint, withMemory, name)
			rewound, err := plane.Lifecycle.Rewind(ctx, target, req)
			require.NoError(t, err)
			require.Equal(t, want.ID, rewound.Head, name)
			require.Equal(t, test.wantCheckpoint, plane.Guest(box.ID).Memory() != "", name)
		})
	}
}
