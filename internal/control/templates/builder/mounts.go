package builder

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// mount is a cache or tmpfs mount of one RUN. Its fields are among the inputs by which that step is cached.
type mount struct {
	Path string
	// Cache is the ID that steps share a cache by, or empty for a tmpfs.
	Cache          string
	ReadOnly       bool
	Size           int64
	Mode, UID, GID *uint32
}

// mounts returns those of a RUN, each after any that it lies within.
func (s *stage) mounts(ctx context.Context, c *instructions.RunCommand) ([]mount, error) {
	var mounts []mount
	for _, given := range instructions.GetMounts(c) {
		dir, err := s.absolute(ctx, given.Target)
		if err != nil {
			return nil, err
		}
		if given.Target == "" || dir == "/" {
			return nil, errdefs.New(errdefs.Invalid, "a mount's target is missing, or is /").WithHint("give target=FOLDER")
		}
		m := mount{
			Path: dir, ReadOnly: given.ReadOnly, Size: given.SizeLimit,
			Mode: narrow(given.Mode), UID: narrow(given.UID), GID: narrow(given.GID),
		}
		if given.Type == instructions.MountTypeCache {
			m.Cache = cmp.Or(given.CacheID, dir)
		}
		mounts = append(mounts, m)
	}
	slices.SortStableFunc(mounts, func(a, b mount) int { return cmp.Compare(a.Path, b.Path) })
	return mounts, nil
}

func narrow(value *uint64) *uint32 {
	if value == nil {
		return nil
	}
	return new(uint32(*value))
}

// withMounts calls run while the mounts exist. After a failure they stay, since the machine is then discarded.
func (m *Machine) withMounts(ctx context.Context, mounts []mount, user string, run func() error) error {
	for _, mount := range mounts {
		_, err := m.guest.Files.Attach(ctx, &guestpb.AttachRequest{
			Target: &guestpb.Target{Path: []byte(mount.Path), User: user, Privileged: true},
			Cache:  mount.Cache, ReadOnly: mount.ReadOnly, Size: mount.Size,
			Mode: mount.Mode, Uid: mount.UID, Gid: mount.GID,
		})
		if err != nil {
			return fmt.Errorf("mount %s: %w", mount.Path, err)
		}
	}
	if err := run(); err != nil || len(mounts) == 0 {
		return err
	}
	_, err := m.guest.Files.Detach(ctx, &emptypb.Empty{})
	return err
}
