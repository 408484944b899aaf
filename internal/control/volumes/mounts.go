package volumes

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// Resolve replaces the references in a new sandbox's mounts with the volumes' IDs and names, and validates the mounts.
func (s *Service) Resolve(ctx context.Context, box *sandbox.Sandbox) error {
	// NormalizeMounts refuses too many mounts, so the excess is not worth looking up.
	for i, mount := range box.Mounts[:min(len(box.Mounts), sandbox.MaxMounts)] {
		v, err := s.find(ctx, box.Team, mount.Volume)
		if err != nil {
			return err
		}
		box.Mounts[i].Volume = v.ID
		box.Mounts[i].Name = v.Name
	}
	return sandbox.NormalizeMounts(box.Mounts)
}

// CheckFree returns an error if other sandboxes' mounts conflict with a new sandbox's. It exists to explain a conflict:
// the database enforces the rule when the sandbox's record is committed.
func (s *Service) CheckFree(ctx context.Context, box *sandbox.Sandbox) error {
	for _, mount := range box.Mounts {
		v, err := s.find(ctx, box.Team, mount.Volume)
		if err != nil {
			return err
		}
		mounting, err := s.DB.SandboxesMounting(ctx, mount.Volume)
		if err != nil {
			return err
		}
		if len(mounting) == 0 || mount.ReadOnly && mountsReadOnly(mounting[0], v.ID) {
			continue
		}
		return errInUse(v, mounting).WithHint(
			"a volume can be writable in one sandbox or read-only in many, and paused sandboxes count: "+
				"delete that sandbox, fork it, or copy the volume with `paddock volume create NAME --from %s`",
			cmp.Or(v.Name, v.ID))
	}
	return nil
}

// RecordBaseVersions checks that a new sandbox's volumes are free, and notes the current version of each writable
// volume in its mount. The sandbox's changes are later counted from those versions.
func (s *Service) RecordBaseVersions(ctx context.Context, box *sandbox.Sandbox) error {
	if err := s.CheckFree(ctx, box); err != nil {
		return err
	}
	versions, err := s.Versions(ctx, box)
	if err != nil {
		return err
	}
	for i, mount := range box.Mounts {
		box.Mounts[i].Base = versions[mount.Path]
	}
	return nil
}

// Versions stores every write to a sandbox's writable volumes, and returns the versions' IDs by mount path. The
// versions are pinned for a while, until a record names them. The result is nil if there is no writable volume.
func (s *Service) Versions(ctx context.Context, box *sandbox.Sandbox) (map[string]string, error) {
	var versions map[string]string
	for _, index := range Writable(box) {
		mount := box.Mounts[index]
		versionID, err := s.pinLatest(ctx, box, mount.Volume)
		if err != nil {
			return nil, err
		}
		if versions == nil {
			versions = map[string]string{}
		}
		versions[mount.Path] = versionID
	}
	return versions, nil
}

func (s *Service) pinLatest(ctx context.Context, box *sandbox.Sandbox, volumeID string) (string, error) {
	version, unlock, err := s.lockLatest(ctx, volumeID)
	if err != nil {
		return "", err
	}
	defer unlock()
	return version.ID, s.DB.Commit(ctx, pinFor(box, volumeID, version.ID))
}

// Attach prepares a sandbox's volumes for a runner, and returns what the runner needs to mount them.
func (s *Service) Attach(ctx context.Context, box *sandbox.Sandbox) ([]*runnerpb.Volume, error) {
	var attached []*runnerpb.Volume
	for _, mount := range box.Mounts {
		options, err := s.placement.prepare(ctx, mount.Volume)
		if err != nil {
			return nil, err
		}
		attached = append(attached, attachment(mount, options))
	}
	return attached, nil
}

func attachment(mount sandbox.Mount, options volume.Options) *runnerpb.Volume {
	return &runnerpb.Volume{
		Id:       mount.Volume,
		Path:     mount.Path,
		ReadOnly: mount.ReadOnly,
		Key:      options.Key,
		Size:     options.Size,
	}
}

// Detach stores the last writes of a sandbox whose runner has exited. Run retries whatever fails here.
func (s *Service) Detach(ctx context.Context, box *sandbox.Sandbox) {
	for _, index := range Writable(box) {
		id := box.Mounts[index].Volume
		_, err := s.latest(ctx, id)
		if errdefs.Is(err, errdefs.VolumeNotFound) {
			s.removeCopy(id) // It was a branch, whose record was deleted with the sandbox.
		} else if err != nil {
			slog.Warn("cannot store a volume yet", "volume", id, "error", err)
		}
	}
}

// Writable returns the indexes of a sandbox's writable mounts.
func Writable(box *sandbox.Sandbox) []uint32 {
	var indexes []uint32
	for i, mount := range box.Mounts {
		if !mount.ReadOnly {
			indexes = append(indexes, uint32(i))
		}
	}
	return indexes
}

func mountsReadOnly(box *sandbox.Sandbox, volumeID string) bool {
	return slices.ContainsFunc(box.Mounts, func(m sandbox.Mount) bool { return m.Volume == volumeID && m.ReadOnly })
}
