package lifecycle

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/sys/relay"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// A rewind to files alone would have to write every file into a new guest. For a large sandbox it instead restores the
// checkpoint of the present, ends its processes, and writes only the files that differ. The result is captured and
// compared with the target. If anything is amiss, that guest is discarded and every file is written after all.

// A smaller snapshot is written into a new guest about as quickly.
const (
	minPatchedFiles = 1000
	minPatchedSize  = 64 << 20
)

// resetTimeout bounds the wait for a guest's processes to end.
const resetTimeout = 10 * time.Second

// patchSource starts a sandbox with a snapshot's files, from a checkpoint of the sandbox's present state.
type patchSource struct {
	past    snapshotSource
	present *sandbox.Snapshot
}

// worthPatching reports whether a rewind should try a patchSource.
func worthPatching(past snapshotSource, box *sandbox.Sandbox) bool {
	target := past.snapshot
	large := target.Files >= minPatchedFiles || target.Size >= minPatchedSize
	// A microVM's checkpoint is a full copy, and so is one that is sent to a pod.
	cheapCheckpoint := box.Isolation == sandbox.GVisor && box.GPU == "" && !past.Fleet.OnOtherHosts()
	if !large || !cheapCheckpoint || past.wantsMemory(box) || len(box.Mounts) > 0 || target.Image != box.Image {
		return false
	}
	template, err := sandboxes.TemplateOf(box)
	return err == nil && template.Start == "" // only a new guest has the template's services
}

func (patchSource) parallelism() int { return 1 }

func (p patchSource) prepare(ctx context.Context, _ int, box *sandbox.Sandbox) (*preparedRunner, error) {
	prepared, err := p.patch(ctx, box)
	if err == nil || ctx.Err() != nil {
		return prepared, err
	}
	slog.Info("a rewind writes every file", "sandbox", box.ID, "reason", err)
	return p.past.restore(ctx, box)
}

func (p patchSource) patch(ctx context.Context, box *sandbox.Sandbox) (_ *preparedRunner, err error) {
	template, err := sandboxes.TemplateOf(box)
	if err != nil {
		return nil, err
	}
	if err := p.past.checkHost(ctx, box); err != nil {
		return nil, err
	}
	prepared := &preparedRunner{launched: true, snapshot: p.past.snapshot}
	defer func() {
		if err != nil && prepared.id != "" {
			p.past.Fleet.Discard(prepared.id)
		}
	}()

	present := snapshotSource{Service: p.past.Service, snapshot: p.present}
	err = p.compareWithPast(ctx, p.present, func(ctx context.Context, have, want *snapshot.View) error {
		patch, err := snapshot.NewPatch(ctx, have, want, max(int(p.past.snapshot.Files/2), minPatchedFiles))
		if err != nil {
			return err
		}
		err = present.read(ctx, func(ctx context.Context, stored *snapshot.Stored) (err error) {
			prepared.id, err = present.restoreCheckpoint(ctx, template, box, stored)
			return err
		})
		if err != nil {
			return err
		}
		return p.apply(ctx, prepared.id, patch)
	})
	if err != nil {
		return nil, err
	}

	patched, err := p.store(ctx, box, prepared.id)
	if err != nil {
		return nil, fmt.Errorf("store the patched files: %w", err)
	}
	if err := p.compareWithPast(ctx, patched, snapshot.CheckSameFiles); err != nil {
		_ = p.past.DB.RemoveSnapshot(ctx, patched) // otherwise it is pruned with age
		return nil, err
	}
	prepared.head = patched.ID
	return prepared, nil
}

// compareWithPast calls compare with the files of a snapshot and those of the rewind's target.
func (p patchSource) compareWithPast(
	ctx context.Context, snap *sandbox.Snapshot, compare func(ctx context.Context, have, want *snapshot.View) error,
) error {
	store := p.past.Snapshots
	return store.Host.ReadImage(snap.Image, func(image fs.FS) error {
		both := []*sandbox.Snapshot{snap, p.past.snapshot}
		return store.Read(ctx, both, func(ctx context.Context, stored []*snapshot.Stored) error {
			have, err := stored[0].View(ctx, image)
			if err != nil {
				return err
			}
			want, err := stored[1].View(ctx, image)
			if err != nil {
				return err
			}
			return compare(ctx, have, want)
		})
	})
}

func (p patchSource) apply(ctx context.Context, runnerID string, patch *snapshot.Patch) error {
	guest := p.past.Fleet.UnclaimedGuest(runnerID)
	defer guest.Close()
	_, err := guestapi.Within(ctx, resetTimeout, func(ctx context.Context) (*emptypb.Empty, error) {
		return guest.Agent.Reset(ctx, &emptypb.Empty{})
	})
	if err != nil {
		return fmt.Errorf("reset the guest: %w", err)
	}
	return relay.Pipe(
		func(w io.Writer) error { return patch.Write(ctx, w) },
		func(r io.Reader) error { return guest.WriteLayer(ctx, r) },
	)
}

// store takes a snapshot of the patched guest, which stays frozen until it is claimed. The guest does not know the
// target, so it would otherwise have to send every file for its next snapshot.
func (p patchSource) store(ctx context.Context, box *sandbox.Sandbox, runnerID string) (*sandbox.Snapshot, error) {
	s := p.past.Service
	snap := snapshots.Draft(box, sandbox.ForRewind)
	snap.ID = ids.New(ids.Snapshot)
	snap.Parent = p.present.ID
	// If the rewind fails after all, the present must still be the sandbox's latest state.
	snap.CreatedAt = p.present.CreatedAt.Add(-time.Microsecond)
	capture, err := s.Snapshots.NewCapture(ctx, snap.ID)
	if err != nil {
		return nil, err
	}
	defer capture.Close()
	request := &runnerpb.CaptureRequest{Owner: &runnerpb.Owner{}, Id: snap.ID, Base: snap.Parent, Hold: true}
	if _, err := s.Fleet.Capture(ctx, runnerID, box.Resources, request, nil); err != nil {
		return nil, err
	}

	upload, err := s.Snapshots.Upload(ctx, snap, snapshots.DraftManifest(box))
	if err != nil {
		return nil, err
	}
	defer upload.Close()
	var record sandbox.Snapshot
	err = upload.Commit(ctx, func(usage *database.PackUsage) error {
		// The files were read as changes to the present, but in the sandbox's history they follow the target.
		record = *snap
		record.Parent = p.past.snapshot.ID
		changes := snapshots.Recording(ctx, &record, nil, usage)
		changes.Provisional = true
		return s.DB.Commit(ctx, changes)
	})
	return &record, err
}
