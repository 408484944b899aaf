package sandboxes

import (
	"context"
	"log/slog"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// instant is what a capture has left on the host, beside the versions of its volumes.
type instant struct {
	// checkpoint is nil unless memory was asked for.
	checkpoint *snapshotpb.Checkpoint
	// frozen is how long the guest stood still. An earlier runner does not say.
	frozen *durationpb.Duration
}

// captureWithVolumes captures the guest, and sets the snapshot's volumes to versions of the same instant.
func (st *step) captureWithVolumes(
	ctx context.Context, snap *sandbox.Snapshot, req *runnerpb.CaptureRequest,
) (instant, error) {
	writable := volumes.Writable(st.box)
	if len(writable) > 0 && !req.GetHold() { // a guest that is held writes nothing more
		if st.unpinVolumes(ctx) == nil {
			req.PinVolumes = true
			defer st.releasePins(ctx)
		} else {
			// A runner of an earlier release cannot pin. Every runner can make branches, but that takes longer.
			req.Branch = writable
			req.Brief = false
		}
	}
	res, err := st.requestCapture(ctx, snap, req)
	if err != nil {
		return instant{}, err
	}
	switch {
	case req.GetPinVolumes():
		snap.Volumes, err = st.Volumes.PinnedVersions(ctx, st.box, res.GetVolumeSerials())
	case len(req.GetBranch()) > 0:
		snap.Volumes, err = st.Volumes.BranchedVersions(ctx, st.box, snap.ID)
	default:
		snap.Volumes, err = st.Volumes.Versions(ctx, st.box)
	}
	return instant{checkpoint: checkpointOf(req, res), frozen: res.GetFrozen()}, err
}

func checkpointOf(req *runnerpb.CaptureRequest, res *runnerpb.CaptureResponse) *snapshotpb.Checkpoint {
	if !req.GetMemory() {
		return nil
	}
	return &snapshotpb.Checkpoint{Runtime: res.GetRuntime(), Names: res.GetNames()}
}

func (st *step) unpinVolumes(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	client := st.Fleet.Client(st.box.Runner)
	defer client.Close()
	_, err := client.UnpinVolumes(ctx, &runnerpb.UnpinVolumesRequest{Owner: ownerOf(st.box)})
	return err
}

// releasePins may fail harmlessly: the next snapshot releases them, and the runner does so itself in the end.
func (st *step) releasePins(ctx context.Context) {
	if err := st.unpinVolumes(ctx); err != nil {
		slog.Debug("cannot release a snapshot's hold on its volumes", "sandbox", st.box.ID, "error", err)
	}
}
