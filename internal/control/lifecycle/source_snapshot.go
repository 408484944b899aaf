package lifecycle

import (
	"context"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"

	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/sys/relay"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// snapshotSource starts sandboxes from a stored snapshot.
type snapshotSource struct {
	*Service

	snapshot *sandbox.Snapshot
	// filesOnly leaves out the processes of a checkpoint.
	filesOnly bool
}

func (s snapshotSource) parallelism() int {
	return min(s.Fleet.MaxParallelStarts()/4, 4*runtime.NumCPU()) // each reads and decrypts the whole snapshot
}

func (s snapshotSource) prepare(ctx context.Context, _ int, box *sandbox.Sandbox) (*preparedRunner, error) {
	return s.restore(ctx, box)
}

// restore launches a runner whose guest has the snapshot's state. If the checkpoint cannot be restored on this host,
// the guest gets the files alone.
func (s snapshotSource) restore(ctx context.Context, box *sandbox.Sandbox) (*preparedRunner, error) {
	template, err := sandboxes.TemplateOf(box)
	if err != nil {
		return nil, err
	}
	if err := s.checkHost(ctx, box); err != nil {
		return nil, err
	}
	withMemory := s.wantsMemory(box)
	if withMemory && box.Failure != nil && s.snapshot.ID == box.Head {
		versions, err := s.Volumes.Versions(ctx, box)
		if err != nil {
			return nil, err
		}
		withMemory = !volumesOutranDeath(box, s.snapshot, versions)
	}

	prepared := &preparedRunner{launched: true, snapshot: s.snapshot, memory: withMemory}
	err = s.read(ctx, func(ctx context.Context, stored *snapshot.Stored) (err error) {
		if prepared.memory {
			prepared.id, err = s.restoreCheckpoint(ctx, template, box, stored)
			if !errdefs.Is(err, errdefs.Incompatible) {
				return err
			}
			prepared.memory = false
			prepared.fallbackCause = errdefs.From(err).Message
		}
		prepared.id, err = s.restoreFiles(ctx, template, box, stored)
		return err
	})
	if err != nil {
		return nil, wrapStartError(err)
	}
	return prepared, nil
}

// verify finds what would make restore fail, as far as that can be done without a runner.
func (s snapshotSource) verify(ctx context.Context, box *sandbox.Sandbox) error {
	if err := s.checkHost(ctx, box); err != nil {
		return err
	}
	return s.read(ctx, func(ctx context.Context, stored *snapshot.Stored) error {
		if s.wantsMemory(box) {
			return s.Snapshots.VerifyCheckpoint(ctx, s.snapshot, stored)
		}
		return stored.VerifyFiles(ctx)
	})
}

func (s snapshotSource) wantsMemory(box *sandbox.Sandbox) bool {
	return !s.filesOnly && memoryFits(s.snapshot, box)
}

func (s snapshotSource) read(ctx context.Context, use func(context.Context, *snapshot.Stored) error) error {
	return s.Snapshots.ReadOne(ctx, s.snapshot, use)
}

// checkHost fails unless the host may start a runner for a sandbox now.
func (s *Service) checkHost(ctx context.Context, box *sandbox.Sandbox) error {
	if err := s.Keys.CheckKey(box.Team); err != nil {
		return err
	}
	if !box.SavedForRewind { // in a rewind, the new runner only takes the place of the last
		if err := s.Fleet.Admit(ctx, box.Resources); err != nil {
			return err
		}
	}
	return s.checkIsolationAvailable(ctx, box)
}

func (s *Service) startRequest(
	ctx context.Context, template *image.Manifest, box *sandbox.Sandbox,
) (*runnerpb.StartRequest, error) {
	attached, err := s.Volumes.Attach(ctx, box)
	if err != nil {
		return nil, err
	}
	return s.Pools.KindOf(template, box).StartRequest(template, attached...), nil
}

func restoreRequest(capture string, checkpoint *snapshotpb.Checkpoint) *runnerpb.Restore {
	return &runnerpb.Restore{Capture: capture, Runtime: checkpoint.GetRuntime(), Names: checkpoint.GetNames()}
}

// restoreCheckpoint returns the ID of a runner whose guest has the snapshot's processes, still frozen.
func (s snapshotSource) restoreCheckpoint(
	ctx context.Context, template *image.Manifest, box *sandbox.Sandbox, stored *snapshot.Stored,
) (string, error) {
	spec := runners.SpecOf(box, ids.New(ids.Runner))
	spec.Image = s.snapshot.Image
	spec.Runtime = s.snapshot.Runtime
	spec.GPU = "" // no checkpoint has a GPU
	capture, err := s.Snapshots.NewCapture(ctx, spec.ID)
	if err != nil {
		return "", err
	}
	defer capture.Close()

	id, err := s.restoreRunner(ctx, template, spec, func() (*runnerpb.StartRequest, error) {
		request, err := s.startRequest(ctx, template, box)
		if err != nil {
			return nil, err
		}
		request.Restore = restoreRequest(capture.ID, stored.GetCheckpoint())
		request.Restore.Snapshot = s.snapshot.ID
		return request, capture.Fill(ctx, s.snapshot, stored)
	})
	if err != nil {
		return "", err
	}

	// A resume continues from the sandbox's own last instant, so its processes have missed none of its writes.
	resuming := s.snapshot.ID == box.Head && box.State != sandbox.Starting
	if resuming {
		return id, nil
	}
	if err := s.checkNoStaleWriter(ctx, box, id); err != nil {
		s.Fleet.Discard(id)
		return "", err
	}
	return id, nil
}

// restoreFiles returns the ID of a runner that has booted the template, and has the snapshot's files on top.
func (s snapshotSource) restoreFiles(
	ctx context.Context, template *image.Manifest, box *sandbox.Sandbox, stored *snapshot.Stored,
) (string, error) {
	spec := runners.SpecOf(box, ids.New(ids.Runner))
	err := s.Fleet.StartWhenReady(ctx, spec, func() (*runnerpb.StartRequest, error) {
		return s.startRequest(ctx, template, box)
	})
	if err != nil {
		return "", err
	}

	guest := s.Fleet.UnclaimedGuest(spec.ID)
	defer guest.Close()
	err = relay.Pipe(
		func(w io.Writer) error { return stored.Replay(ctx, w) },
		func(r io.Reader) error { return guest.WriteLayer(ctx, r) },
	)
	if err != nil {
		s.Fleet.Discard(spec.ID)
		return "", fmt.Errorf("write the snapshot's files into the guest: %w", err)
	}
	return spec.ID, nil
}

// memoryFits reports whether a snapshot has processes that can continue in a sandbox.
func memoryFits(snap *sandbox.Snapshot, box *sandbox.Sandbox) bool {
	return snap.HasMemory() && checkMemoryFits(snap, box) == nil
}

// checkMemoryFits says why the processes of a checkpoint cannot continue in a sandbox. A caller who did not ask for the
// files alone gets this error, and not a sandbox without its processes.
func checkMemoryFits(snap *sandbox.Snapshot, box *sandbox.Sandbox) error {
	was := snap.Resources
	switch {
	case !snap.HasMemory():
		return nil
	case snap.Isolation != box.Isolation:
		return errdefs.New(errdefs.Invalid,
			"the memory of the checkpoint %s runs only under %s, and the sandbox's isolation is %s",
			snap.ID, snap.Isolation, box.Isolation).
			WithHint("take its files alone with --files-only")
	case !slices.Equal(snap.Layout, sandbox.Layout(box.Mounts)):
		return errdefs.New(errdefs.Invalid,
			"the processes of the checkpoint %s need volumes at exactly these paths: %q", snap.ID, snap.Layout).
			WithHint("mount each with --volume, or take its files alone with --files-only")
	case was != box.Resources:
		return errdefs.New(errdefs.Invalid,
			"the checkpoint %s fits only its own size: %g CPUs, %s of memory, %s of disk and %d processes",
			snap.ID, was.CPUs, sandbox.FormatBytes(was.Memory), sandbox.FormatBytes(was.Disk), was.Processes).
			WithHint("ask for that size, or take its files alone with --files-only")
	}
	return nil
}

// volumesOutranDeath reports whether a sandbox that died had written to its volumes since its newest snapshot. The
// snapshot's processes must then not continue, or they would write over what their later selves had made durable.
func volumesOutranDeath(box *sandbox.Sandbox, head *sandbox.Snapshot, versions map[string]string) bool {
	return box.Failure != nil && !maps.Equal(versions, head.Volumes)
}
