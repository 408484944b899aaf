package sandboxes

import (
	"context"
	"fmt"
	"maps"

	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// A paused sandbox's whole state is in storage, so a fork or a snapshot of it does not wake it.

// pausedState describes what a paused sandbox would wake with: its newest snapshot, with its volumes as they are now.
// memory says whether the snapshot's processes would go on.
func (st *step) pausedState(ctx context.Context) (state *sandbox.Snapshot, memory bool, err error) {
	if st.box.Locked != nil {
		return nil, false, st.box.Locked
	}
	if err := st.release(); err != nil { // so that the volumes have the last runner's writes
		return nil, false, err
	}
	state, err = st.head(ctx)
	if err != nil {
		return nil, false, err
	}
	if state == nil { // it was stopped before its first snapshot
		state, err = st.Snapshots.OfTemplate(ctx, st.box)
		if err != nil {
			return nil, false, err
		}
	}
	volumes, err := st.Volumes.Versions(ctx, st.box)
	if err != nil {
		return nil, false, fmt.Errorf("storing the sandbox's volumes: %w", err)
	}
	// After a death, processes from the past would write over what their later selves had made durable.
	memory = memoryFits(state, st.box) && (st.box.Failure == nil || maps.Equal(volumes, state.Volumes))
	state.Volumes = volumes
	return state, memory, nil
}

// takePaused is take for a paused sandbox. The new snapshot shares all its data with the head, which stays the head.
func (st *step) takePaused(ctx context.Context, t taking) (*sandbox.Snapshot, error) {
	state, memory, err := st.pausedState(ctx)
	if err != nil {
		return nil, err
	}
	snap := snapshots.Draft(st.box, t.reason)
	snap.ID = t.id
	snap.Name = t.name
	snap.Volumes = state.Volumes
	manifest := snapshots.DraftManifest(st.box)
	if err := st.Snapshots.Copy(ctx, state, snap, t.replaced, manifest, t.memory && memory); err != nil {
		return nil, err
	}
	return snap, nil
}
