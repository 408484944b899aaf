package volumes

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/wire/dirstream"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// A runner on another host has a working copy of its own, and the records name it as the volume's writer. Each replica's
// folder is then only a mirror: it is filled from the storage or from the writer, and is trusted only as the newest version.

// lock keeps other replicas from making versions of a volume, and from giving it a writer.
func (s *Service) lock(ctx context.Context, id string) (unlock func(), err error) {
	if s.Remote == nil {
		return func() {}, nil
	}
	return s.Replicas.Lock(ctx, "volume "+id)
}

// distrust marks a mirror that may have what no version has.
func (s *Service) distrust(id string) {
	if s.Remote != nil {
		volume.Invalidate(s.path(id))
	}
}

func folderOf(id string) launcher.Dir { return launcher.Dir{Kind: launcher.Volumes, Name: id} }

// prepare makes a volume ready for a runner, as far as that can be done before there is one.
func (s *Service) prepare(ctx context.Context, id string) (volume.Options, error) {
	if s.Remote == nil {
		return s.checkOut(ctx, id)
	}
	v, _, err := s.head(ctx, id)
	if err != nil {
		return volume.Options{}, err
	}
	return s.options(ctx, v)
}

// SendToRunner gives a remote runner its working copy of a volume.
func (s *Service) SendToRunner(ctx context.Context, runner string, v *runnerpb.Volume) error {
	id := v.GetId()
	unlock, err := s.lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	if err = s.checkUnlent(ctx, id); err == nil {
		_, err = s.checkOut(ctx, id)
	}
	if err == nil || errdefs.Is(err, errdefs.VolumeNotFound) { // a fork's branch has no record yet, and is here
		err = s.exclusively(ctx, id, func(*state) error { return s.Remote.SendDir(ctx, runner, folderOf(id)) })
	}
	if err != nil || v.GetReadOnly() {
		return err
	}
	return s.Store.SetVolumeWriter(ctx, id, runner)
}

// pull makes a version of what a volume's writer has, if that is more.
func (s *Service) pull(ctx context.Context, v *sandbox.Volume, head *sandbox.Snapshot) (*sandbox.Snapshot, error) {
	writer, err := s.Store.VolumeWriter(ctx, v.ID)
	if writer == "" {
		return head, err
	}
	version := head
	if err = blameDisk(ctx, s.Remote.FetchDir(ctx, writer, folderOf(v.ID), volume.MaxDiskUsage(v.Size))); err == nil {
		version, err = s.advance(ctx, v, head, volume.OpenPinned)
	} else if s.lost(ctx, v.ID, writer, err) {
		s.distrust(v.ID)
		return head, s.Store.SetVolumeWriter(ctx, v.ID, "")
	}
	if err != nil {
		s.distrust(v.ID)
	}
	return version, err
}

// lost reports whether a writer that has failed to hand over its copy never will. While it is a sandbox's, that is for the keeper to say.
func (s *Service) lost(ctx context.Context, id, writer string, failure error) bool {
	users, err := s.Store.SandboxesMounting(ctx, id)
	if err != nil || slices.ContainsFunc(users, func(box *sandbox.Sandbox) bool { return box.Runner == writer && box.State.Live() }) {
		return false
	} else if !errdefs.Is(failure, errdefs.Unavailable) {
		return errors.Is(failure, fs.ErrNotExist)
	}
	status, err := s.Remote.Inspect(ctx, writer)
	return err == nil && !status.Alive
}

// checkUnlent keeps anyone from going behind the back of a writer that no live record names, as it is being started or ended.
func (s *Service) checkUnlent(ctx context.Context, id string) error {
	if s.Remote == nil {
		return nil
	}
	if err := s.store(ctx, id, true, func(*sandbox.Snapshot) error { return nil }); err != nil {
		return err
	}
	writer, err := s.Store.VolumeWriter(ctx, id)
	if writer != "" {
		return errdefs.New(errdefs.VolumeInUse, "the volume %s is with a sandbox that is starting or stopping", id).WithHint("try again in a moment")
	}
	return err
}

// Reclaim stores the last writes of a remote runner that has been stopped. If it fails, the runner's files must stay.
func (s *Service) Reclaim(ctx context.Context, runner string) error {
	if s.Remote == nil {
		return nil
	}
	ids, err := s.Store.VolumesWrittenBy(ctx, runner)
	for i := 0; i < len(ids) && err == nil; i++ {
		err = s.reclaim(ctx, *ids[i], runner)
	}
	return err
}

func (s *Service) reclaim(ctx context.Context, id, runner string) error {
	unlock, err := s.lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	if writer, err := s.Store.VolumeWriter(ctx, id); writer != runner {
		return err
	} else if err := s.store(ctx, id, true, func(*sandbox.Snapshot) error { return nil }); err != nil && !errdefs.Is(err, errdefs.VolumeNotFound) {
		return err
	}
	return s.Store.SetVolumeWriter(ctx, id, "")
}

// StoreWhileRunning is Run for the volumes of a sandbox on another host.
func (s *Service) StoreWhileRunning(ctx context.Context, box *sandbox.Sandbox) {
	stored := map[uint32]dirstream.Stamp{}
	for pause, failing := storeEvery, false; len(Writable(box)) > 0; {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		var errs error
		began := time.Now()
		for _, place := range Writable(box) {
			id := box.Mounts[place].Volume
			stamp, err := s.Remote.VolumeStamp(ctx, box.Runner, id)
			if err == nil && !stamp.Same(stored[place]) {
				if err = s.save(ctx, id); err == nil {
					stored[place] = stamp
				}
			}
			errs = errors.Join(errs, err)
		}
		if errs != nil && !failing && ctx.Err() == nil {
			slog.Warn("cannot store a volume", "sandbox", box.ID, "error", errs)
		}
		pause = max(storeEvery, min(3*time.Since(began), time.Minute))
		failing = errs != nil
	}
}
