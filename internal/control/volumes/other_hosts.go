package volumes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/wire/dirstream"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// otherHosts is the placement of runners that each have working copies of their own. The database names the runner
// that may write a volume: its writer.
//
// A replica's working copy is then only a mirror. It is filled from the store or from the writer, and is trusted only
// while it equals the newest version.
type otherHosts struct{ s *Service }

// SendToRunner gives a runner on another host its working copy of a volume. Unless the mount is read-only, the runner
// becomes the volume's writer.
func (s *Service) SendToRunner(ctx context.Context, runnerID string, attached *runnerpb.Volume) error {
	id := attached.GetId()
	unlock, err := s.placement.lockVolume(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()

	// The branch of a fork that is under way has no record yet, but its working copy is already here.
	if _, err := s.checkOutUnlessWritten(ctx, id); err != nil && !errdefs.Is(err, errdefs.VolumeNotFound) {
		return err
	}
	if err := s.sendCopy(ctx, runnerID, id); err != nil {
		return err
	}
	if attached.GetReadOnly() {
		return nil
	}
	return s.DB.SetVolumeWriter(ctx, id, runnerID)
}

func (s *Service) sendCopy(ctx context.Context, runnerID, id string) error {
	unlock, err := s.lockCopy(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	return s.Remote.SendDir(ctx, runnerID, remoteDir(id))
}

func remoteDir(id string) launcher.Dir { return launcher.Dir{Kind: launcher.Volumes, Name: id} }

func (h otherHosts) lockVolume(ctx context.Context, id string) (func(), error) {
	return h.s.Replicas.Lock(ctx, "volume "+id)
}

// prepare leaves the working copy to SendToRunner.
func (h otherHosts) prepare(ctx context.Context, id string) (volume.Options, error) {
	v, _, err := h.s.findWithHead(ctx, id)
	if err != nil {
		return volume.Options{}, err
	}
	return h.s.copyOptions(ctx, v)
}

// reuseCopy refuses a mirror that is ahead of head. Such a mirror has writes that were never stored, and other replicas
// may have gone on without them.
func (otherHosts) reuseCopy(options volume.Options, head *sandbox.Snapshot) (bool, error) {
	if err := volume.RemovePins(options.Dir); err != nil {
		return false, fmt.Errorf("remove the last writer's pins: %w", err)
	}
	serial, exists, err := serialOf(options)
	return exists && serial == head.Serial, err
}

// checkNoWriter protects a writer that is starting or stopping, which the record of no running sandbox names.
func (h otherHosts) checkNoWriter(ctx context.Context, id string) error {
	// This also clears a writer that is gone for good.
	if err := h.s.store(ctx, id, h.storeLatest); err != nil {
		return err
	}
	writer, err := h.s.DB.VolumeWriter(ctx, id)
	if err != nil || writer == "" {
		return err
	}
	return errdefs.New(errdefs.VolumeInUse, "the volume %s is in use by a sandbox that is starting or stopping", id).
		WithHint("try again in a moment")
}

// storeLatest fetches the writer's working copy into the mirror, and stores the mirror.
func (h otherHosts) storeLatest(
	ctx context.Context, v *sandbox.Volume, head *sandbox.Snapshot, _ os.FileInfo,
) (*sandbox.Snapshot, error) {
	writer, err := h.s.DB.VolumeWriter(ctx, v.ID)
	if err != nil || writer == "" {
		return head, err
	}

	if err := h.s.Remote.FetchDir(ctx, writer, remoteDir(v.ID), volume.MaxDiskUsage(v.Size)); err != nil {
		h.invalidate(v.ID)
		err = explainFullDisk(ctx, err)
		if h.writerIsLost(ctx, v.ID, writer, err) {
			return head, h.s.DB.SetVolumeWriter(ctx, v.ID, "")
		}
		return nil, err
	}

	version, err := h.s.advanceHead(ctx, v, head, volume.OpenPinned)
	if err != nil {
		h.invalidate(v.ID)
	}
	return version, err
}

// writerIsLost reports whether a writer whose working copy could not be fetched will never deliver it. While the writer
// is a live sandbox's runner, only that sandbox's supervisor may declare it dead.
func (h otherHosts) writerIsLost(ctx context.Context, id, writer string, fetchErr error) bool {
	mounting, err := h.s.DB.SandboxesMounting(ctx, id)
	runsOnWriter := func(box *sandbox.Sandbox) bool { return box.Runner == writer && box.State.Live() }
	if err != nil || slices.ContainsFunc(mounting, runsOnWriter) {
		return false
	}
	if !errdefs.Is(fetchErr, errdefs.Unavailable) {
		return errors.Is(fetchErr, fs.ErrNotExist)
	}
	status, err := h.s.Remote.Inspect(ctx, writer)
	return err == nil && !status.Alive
}

func (h otherHosts) storeEdit(
	ctx context.Context, v *sandbox.Volume, head *sandbox.Snapshot, journal os.FileInfo,
) (*sandbox.Snapshot, error) {
	if journal == nil {
		return head, nil
	}
	return h.s.advanceHead(ctx, v, head, volume.PinAndOpen)
}

func (h otherHosts) invalidate(id string) { volume.Invalidate(h.s.copyDir(id)) }

// invalidateIfOverwritten handles a mirror whose files are newer than its journal. Only its pins are then consistent.
func (h otherHosts) invalidateIfOverwritten(id string, instant *volume.WorkingCopy) {
	if instant.Overwritten() {
		h.invalidate(id)
	}
}

// maintain never stores, because a mirror has nothing that is not also in the store or with the writer.
func (h otherHosts) maintain(_ context.Context, id string) {
	if idleFor(h.s.copyDir(id), evictAfter) {
		h.s.removeCopy(id)
	}
}

func (h otherHosts) storeWhileRunning(ctx context.Context, box *sandbox.Sandbox) {
	if len(Writable(box)) == 0 {
		return
	}
	stored := map[string]dirstream.Stamp{}
	interval := storeInterval
	wasFailing := false
	for {
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return
		}

		began := time.Now()
		var err error
		for _, index := range Writable(box) {
			err = errors.Join(err, h.storeIfChanged(ctx, box.Runner, box.Mounts[index].Volume, stored))
		}
		if err != nil && !wasFailing && ctx.Err() == nil {
			slog.Warn("cannot store a volume", "sandbox", box.ID, "error", err)
		}
		wasFailing = err != nil
		interval = max(storeInterval, min(restFactor*time.Since(began), time.Minute))
	}
}

// storeIfChanged stores a volume unless the runner's copy still has the stamp in stored, and then updates stored.
func (h otherHosts) storeIfChanged(ctx context.Context, runnerID, id string, stored map[string]dirstream.Stamp) error {
	stamp, err := h.s.Remote.VolumeStamp(ctx, runnerID, id)
	if err != nil || stamp.Same(stored[id]) {
		return err
	}
	if _, err := h.s.latest(ctx, id); err != nil {
		return err
	}
	stored[id] = stamp
	return nil
}

func (h otherHosts) reclaim(ctx context.Context, runnerID string) error {
	written, err := h.s.DB.VolumesWrittenBy(ctx, runnerID)
	if err != nil {
		return err
	}
	for _, id := range written {
		if err := h.reclaimVolume(ctx, *id, runnerID); err != nil {
			return err
		}
	}
	return nil
}

func (h otherHosts) reclaimVolume(ctx context.Context, id, runnerID string) error {
	unlock, err := h.lockVolume(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()

	writer, err := h.s.DB.VolumeWriter(ctx, id)
	if err != nil || writer != runnerID {
		return err // Another replica has reclaimed the volume meanwhile.
	}
	if err := h.s.store(ctx, id, h.storeLatest); err != nil && !errdefs.Is(err, errdefs.VolumeNotFound) {
		return err
	}
	return h.s.DB.SetVolumeWriter(ctx, id, "")
}
