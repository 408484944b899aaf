package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// A snapshot of a running guest takes three steps. The runner copies the guest's state into a capture, a directory on
// the host. The capture is uploaded to the chunk store. Then one write makes the snapshot the sandbox's head.

type snapshotOptions struct {
	// id is made up if it is empty.
	id     string
	name   string
	reason sandbox.Reason
	memory bool
	// stayFrozen leaves the guest frozen after the capture.
	stayFrozen bool
	// replaces is removed in the write that adds the new snapshot.
	replaces *sandbox.Snapshot
}

// stagedSnapshot has been captured and uploaded, but not recorded. It must be closed.
type stagedSnapshot struct {
	snap     *sandbox.Snapshot
	replaces *sandbox.Snapshot
	// frozenFor is how long the guest stood still. The runners of the first release do not say.
	frozenFor *durationpb.Duration
	capture   *snapshots.Capture
	upload    *snapshots.Upload
}

func (s *stagedSnapshot) close() {
	s.upload.Close()
	s.capture.Close()
}

// snapshot stores a snapshot of a sandbox that has a runner, and makes it the head.
func (op *operation) snapshot(ctx context.Context, options snapshotOptions) (*sandbox.Snapshot, error) {
	staged, err := op.stageSnapshot(ctx, options)
	if err != nil {
		return nil, err
	}
	defer staged.close()
	noOtherChange := func(*sandbox.Sandbox) ([]*audit.Event, error) { return nil, nil }
	if err := op.commitSnapshot(ctx, staged, noOtherChange); err != nil {
		return nil, err
	}
	return staged.snap, nil
}

// draftSnapshot returns a snapshot's record and manifest, as far as they are known before the capture.
func (op *operation) draftSnapshot(
	ctx context.Context, options snapshotOptions,
) (*sandbox.Snapshot, *snapshotpb.Manifest, error) {
	if err := op.collectBeforeCapture(ctx, false); err != nil {
		return nil, nil, err
	}
	if _, err := op.head(ctx); err != nil { // the parent snapshot must be durable first
		return nil, nil, err
	}
	if op.box.DecryptErr != nil {
		return nil, nil, op.box.DecryptErr
	}
	snap := snapshots.Draft(op.box, options.reason)
	snap.ID = cmp.Or(options.id, ids.New(ids.Snapshot))
	snap.Name = options.name
	return snap, snapshots.DraftManifest(op.box), nil
}

// stageSnapshot captures the guest and uploads the capture.
func (op *operation) stageSnapshot(ctx context.Context, options snapshotOptions) (*stagedSnapshot, error) {
	snap, manifest, err := op.draftSnapshot(ctx, options)
	if err != nil {
		return nil, err
	}
	staged, err := op.stageSince(ctx, options, snap, manifest, snap.Parent)
	if errors.Is(err, snapshot.ErrUnusableBase) { // the parent snapshot is unusable, so the guest must send every file
		staged, err = op.stageSince(ctx, options, snap, manifest, "")
	}
	return staged, op.blameDeath(ctx, err)
}

// stageSince has the guest send only the files that changed since the snapshot base, or all files if base is empty.
func (op *operation) stageSince(
	ctx context.Context, options snapshotOptions, snap *sandbox.Snapshot, manifest *snapshotpb.Manifest, base string,
) (*stagedSnapshot, error) {
	capture, err := op.Snapshots.NewCapture(ctx, snap.ID)
	if err != nil {
		return nil, err
	}
	response, err := op.captureWithVolumes(ctx, snap, &runnerpb.CaptureRequest{
		Base:   base,
		Memory: options.memory,
		Hold:   options.stayFrozen,
		Brief:  !options.memory && !options.stayFrozen,
	})
	if err != nil {
		capture.Close()
		return nil, err
	}
	if options.memory {
		manifest.Checkpoint = checkpointOf(response)
		snap.Runtime = response.GetRuntime()
	}

	upload, err := op.uploadAfterParent(ctx, snap, manifest)
	if err != nil {
		capture.Close()
		return nil, err
	}
	return &stagedSnapshot{
		snap:      snap,
		replaces:  options.replaces,
		frozenFor: response.GetFrozen(),
		capture:   capture,
		upload:    upload,
	}, nil
}

// uploadAfterParent uploads a capture. A step that ended just before the capture may have given it a pending parent.
func (op *operation) uploadAfterParent(
	ctx context.Context, snap *sandbox.Snapshot, manifest *snapshotpb.Manifest,
) (*snapshots.Upload, error) {
	if snap.Parent != op.box.Head {
		op.box.Head = snap.Parent
		if _, err := op.head(ctx); err != nil {
			return nil, err
		}
		snap.Parent = op.box.Head
	}
	return op.Snapshots.Upload(ctx, snap, manifest)
}

// commitSnapshot makes a staged snapshot the sandbox's head, and applies a mutation in the same write.
func (op *operation) commitSnapshot(ctx context.Context, staged *stagedSnapshot, mutation sandboxes.Mutation) error {
	setHead := func(box *sandbox.Sandbox) ([]*audit.Event, error) {
		box.Head = staged.snap.ID
		box.HeadPending = false
		box.SnapshotError = ""
		return mutation(box)
	}
	err := staged.upload.Commit(ctx, func(usage *database.PackUsage) error {
		changes := snapshots.Recording(ctx, staged.snap, staged.replaces, usage)
		if staged.frozenFor != nil {
			changes.Events[0].Details["frozen"] = audit.Seconds(staged.frozenFor.AsDuration())
		}
		return op.write(ctx, changes, setHead)
	})
	return op.blameDeath(ctx, err)
}

// captureWithVolumes captures the guest, and sets the snapshot's volumes to versions of the same instant.
func (op *operation) captureWithVolumes(
	ctx context.Context, snap *sandbox.Snapshot, request *runnerpb.CaptureRequest,
) (*runnerpb.CaptureResponse, error) {
	writable := volumes.Writable(op.box)
	if len(writable) > 0 && !request.GetHold() { // a guest that stays frozen writes nothing more
		if op.unpinVolumes(ctx) == nil {
			request.PinVolumes = true
			defer op.releaseVolumePins(ctx)
		} else {
			// A runner of the first release cannot pin. Every runner can make branches, but that takes longer.
			request.Branch = writable
			request.Brief = false
		}
	}
	response, err := op.requestCapture(ctx, snap, request)
	if err != nil {
		return nil, err
	}
	switch {
	case request.GetPinVolumes():
		snap.Volumes, err = op.Volumes.PinnedVersions(ctx, op.box, response.GetVolumeSerials())
	case len(request.GetBranch()) > 0:
		snap.Volumes, err = op.Volumes.BranchedVersions(ctx, op.box, snap.ID)
	default:
		snap.Volumes, err = op.Volumes.Versions(ctx, op.box)
	}
	return response, err
}

// requestCapture captures the guest, and makes the snapshot follow any steps that ended just before.
func (op *operation) requestCapture(
	ctx context.Context, snap *sandbox.Snapshot, request *runnerpb.CaptureRequest,
) (*runnerpb.CaptureResponse, error) {
	response, err := op.captureGuest(ctx, snap, request)
	if err != nil {
		return nil, err
	}
	return response, op.collectOvertaken(ctx, snap)
}

// captureGuest has the runner copy the guest's state into a snapshot's capture. It sets the snapshot's time to the
// instant of the capture, or to a moment before it.
func (op *operation) captureGuest(
	ctx context.Context, snap *sandbox.Snapshot, request *runnerpb.CaptureRequest,
) (*runnerpb.CaptureResponse, error) {
	if request.GetMemory() && op.box.GPU != "" {
		return nil, errdefs.New(errdefs.Conflict, "the memory of a sandbox that has a GPU cannot be saved").
			WithHint("take its files alone with --files-only")
	}
	if !request.GetBrief() { // during a brief freeze, the guest agent itself makes calls wait
		thaw := op.freezeCalls(ctx)
		defer thaw()
	}
	request.Owner = runners.OwnerOf(op.box)
	request.Id = snap.ID
	snap.CreatedAt = database.Now()
	response, err := op.runCapture(ctx, snap, request)
	if err != nil {
		return nil, fmt.Errorf("capture the guest: %w", err)
	}
	snap.CreatedAt = snap.CreatedAt.Add(response.GetRunning().AsDuration().Truncate(time.Millisecond))
	return response, nil
}

func checkpointOf(response *runnerpb.CaptureResponse) *snapshotpb.Checkpoint {
	return &snapshotpb.Checkpoint{Runtime: response.GetRuntime(), Names: response.GetNames()}
}

func (op *operation) unpinVolumes(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, guestapi.CallTimeout)
	defer cancel()
	client := op.Fleet.Client(op.box.Runner)
	defer client.Close()
	_, err := client.UnpinVolumes(ctx, &runnerpb.UnpinVolumesRequest{Owner: runners.OwnerOf(op.box)})
	return err
}

// releaseVolumePins may fail harmlessly: the next snapshot releases the pins, and in the end the runner does.
func (op *operation) releaseVolumePins(ctx context.Context) {
	if err := op.unpinVolumes(ctx); err != nil {
		slog.Debug("cannot release a snapshot's pins on its volumes", "sandbox", op.box.ID, "error", err)
	}
}
