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

// mount is a cache or tmpfs mount of one RUN. Its JSON is part of the step's cache key, so its fields must keep their
// names and order.
type mount struct {
	Path string
	// Cache is the ID by which steps share a cache. It is empty for a tmpfs.
	Cache          string
	ReadOnly       bool
	Size           int64
	Mode, UID, GID *uint32
}

// mountsOf returns the mounts of a RUN, with each mount before the mounts inside it.
func (s *stage) mountsOf(ctx context.Context, c *instructions.RunCommand) ([]mount, error) {
	var mounts []mount
	for _, parsed := range instructions.GetMounts(c) {
		dir, err := s.absolute(ctx, parsed.Target)
		if err != nil {
			return nil, err
		}
		if parsed.Target == "" || dir == "/" {
			return nil, errdefs.New(errdefs.Invalid, "a mount's target is missing, or is /").
				WithHint("give target=DIRECTORY")
		}

		m := mount{
			Path:     dir,
			ReadOnly: parsed.ReadOnly,
			Size:     parsed.SizeLimit,
			Mode:     toUint32(parsed.Mode),
			UID:      toUint32(parsed.UID),
			GID:      toUint32(parsed.GID),
		}
		if parsed.Type == instructions.MountTypeCache {
			m.Cache = cmp.Or(parsed.CacheID, dir)
		}
		mounts = append(mounts, m)
	}
	slices.SortStableFunc(mounts, func(a, b mount) int { return cmp.Compare(a.Path, b.Path) })
	return mounts, nil
}

func toUint32(value *uint64) *uint32 {
	if value == nil {
		return nil
	}
	return new(uint32(*value))
}

func (box *Sandbox) attachMounts(ctx context.Context, mounts []mount, user string) error {
	for _, m := range mounts {
		_, err := box.guest.Files.Attach(ctx, &guestpb.AttachRequest{
			Target:   &guestpb.Target{Path: []byte(m.Path), User: user, Privileged: true},
			Cache:    m.Cache,
			ReadOnly: m.ReadOnly,
			Size:     m.Size,
			Mode:     m.Mode,
			Uid:      m.UID,
			Gid:      m.GID,
		})
		if err != nil {
			return fmt.Errorf("mount %s: %w", m.Path, err)
		}
	}
	return nil
}

func (box *Sandbox) detachMounts(ctx context.Context) error {
	if _, err := box.guest.Files.Detach(ctx, &emptypb.Empty{}); err != nil {
		return fmt.Errorf("remove the step's mounts: %w", err)
	}
	return nil
}
