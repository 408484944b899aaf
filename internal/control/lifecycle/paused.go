package lifecycle

import (
	"context"
	"fmt"

	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// A paused sandbox's whole state is in storage, so a fork or a snapshot of it does not wake it.

// pausedState describes what a paused sandbox would wake with: its newest snapshot, with its volumes as they are now.
// withMemory says whether the snapshot's processes would continue.
func (op *operation) pausedState(ctx context.Context) (state *sandbox.Snapshot, withMemory bool, err error) {
	if op.box.DecryptErr != nil {
		return nil, false, op.box.DecryptErr
	}
	if err := op.releaseRunner(); err != nil { // so that the volumes have the last runner's writes
		return nil, false, err
	}
	state, err = op.head(ctx)
	if err != nil {
		return nil, false, err
	}
	if state == nil { // the sandbox was stopped before its first snapshot
		state, err = op.Snapshots.OfTemplate(ctx, op.box)
		if err != nil {
			return nil, false, err
		}
	}
	versions, err := op.Volumes.Versions(ctx, op.box)
	if err != nil {
		return nil, false, fmt.Errorf("store the sandbox's volumes: %w", err)
	}
	withMemory = memoryFits(state, op.box) && !volumesOutranDeath(op.box, state, versions)
	state.Volumes = versions
	return state, withMemory, nil
}

// snapshotPaused returns a new snapshot that shares all its data with the head. The head stays the head.
func (op *operation) snapshotPaused(ctx context.Context, options snapshotOptions) (*sandbox.Snapshot, error) {
	state, withMemory, err := op.pausedState(ctx)
	if err != nil {
		return nil, err
	}
	snap := snapshots.Draft(op.box, options.reason)
	snap.ID = options.id
	snap.Name = options.name
	snap.Volumes = state.Volumes
	manifest := snapshots.DraftManifest(op.box)
	err = op.Snapshots.Copy(ctx, state, snap, options.replaces, manifest, options.memory && withMemory)
	if err != nil {
		return nil, err
	}
	return snap, nil
}
