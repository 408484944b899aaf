package volumes

import (
	"context"
	"fmt"

	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/volume"
)

// PinnedVersions stores a sandbox's writable volumes as a capture pinned them, and returns each version by its mount's
// path. serials are those of the capture's response.
func (s *Service) PinnedVersions(
	ctx context.Context, box *sandbox.Sandbox, serials map[uint32]int64,
) (map[string]string, error) {
	return s.eachWritable(ctx, box, func(place uint32, v *sandbox.Volume, o volume.Options) (string, error) {
		return s.versionAt(ctx, box, v, serials[place], func() (*volume.WorkingCopy, error) { return volume.OpenSnapshot(o) })
	})
}

// BranchedVersions is PinnedVersions for a capture that made branches, which it removes.
func (s *Service) BranchedVersions(
	ctx context.Context, box *sandbox.Sandbox, capture string,
) (map[string]string, error) {
	for _, place := range Writable(box) {
		defer s.discard(runner.BranchName(capture, int(place)))
	}
	return s.eachWritable(ctx, box, func(place uint32, v *sandbox.Volume, o volume.Options) (string, error) {
		o.Dir = s.path(runner.BranchName(capture, int(place)))
		branch, err := volume.Peek(o)
		if err != nil {
			return "", fmt.Errorf("open the captured branch: %w", err)
		}
		defer branch.Close()
		return s.versionAt(ctx, box, v, branch.Serial(), func() (*volume.WorkingCopy, error) { return volume.Peek(o) })
	})
}

func (s *Service) eachWritable(
	ctx context.Context, box *sandbox.Sandbox, version func(uint32, *sandbox.Volume, volume.Options) (string, error),
) (map[string]string, error) {
	versions := map[string]string{}
	for _, place := range Writable(box) {
		mount := box.Mounts[place]
		v, err := s.find(ctx, box.Team, mount.Volume)
		if err != nil {
			return nil, err
		}
		o, err := s.options(ctx, v)
		if err != nil {
			return nil, err
		}
		versions[mount.Path], err = version(place, v, o)
		if err != nil {
			return nil, blameDisk(ctx, err)
		}
	}
	return versions, nil
}

// versionAt returns the ID of a version of a volume as it was at a serial, and holds that version for a sandbox.
// If the volume has changed since, it calls open for a working copy at that serial, and stores that copy.
func (s *Service) versionAt(
	ctx context.Context, box *sandbox.Sandbox, v *sandbox.Volume, serial int64, open func() (*volume.WorkingCopy, error),
) (id string, err error) {
	err = s.withVersion(ctx, v.ID, func(head *sandbox.Snapshot) error {
		if head.Serial == serial {
			id = head.ID
			return s.Store.Commit(ctx, lease(box, v.ID, id))
		}
		c, err := open()
		if err != nil {
			return fmt.Errorf("open volume %s as it was captured: %w", v.ID, err)
		}
		defer c.Close()
		if c.Serial() != serial {
			return fmt.Errorf("volume %s was captured at change %d, but pinned at %d", v.ID, serial, c.Serial())
		}
		id = ids.New(ids.Snapshot)
		_, err = s.keep(ctx, c, head, id, lease(box, v.ID, id))
		return err
	})
	return id, err
}
