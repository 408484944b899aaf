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
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// mount is one --mount of a RUN. Its JSON is part of the step's cache key, so its fields must keep their names and
// order, and a new field must be left out while it is unset.
type mount struct {
	Path string
	// Cache is the ID by which steps share a cache. It is empty for the other kinds of mount.
	Cache          string
	ReadOnly       bool
	Size           int64
	Mode, UID, GID *uint32
	// Content identifies the files of source for the cache key.
	Content string `json:",omitempty"`

	// source has the files of a bind mount or a secret, or those that a new cache starts with. Otherwise it is nil.
	source *source
}

// mountsOf returns the mounts of a RUN, other than its secrets.
func (s *stage) mountsOf(ctx context.Context, c *instructions.RunCommand) ([]mount, error) {
	var mounts []mount
	for _, parsed := range instructions.GetMounts(c) {
		if parsed.Type == instructions.MountTypeSecret {
			continue // See secretsOf.
		}
		m, err := s.newMount(ctx, parsed)
		if err != nil {
			return nil, err
		}
		mounts = append(mounts, m)
	}
	return mounts, nil
}

func (s *stage) newMount(ctx context.Context, parsed *instructions.Mount) (mount, error) {
	dir, err := s.absolute(ctx, parsed.Target)
	if err != nil {
		return mount{}, err
	}
	if parsed.Target == "" || dir == "/" {
		return mount{}, errdefs.New(errdefs.Invalid, "a mount's target is missing, or is /").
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
	isCache := parsed.Type == instructions.MountTypeCache
	if parsed.Type == instructions.MountTypeBind || isCache && parsed.From != "" {
		if err := s.findMountSource(ctx, parsed, &m); err != nil {
			return mount{}, err
		}
	}
	if isCache {
		m.Cache = cmp.Or(parsed.CacheID, dir) + m.Content
	}
	return m, nil
}

// findMountSource sets a mount's source and its fingerprint.
func (s *stage) findMountSource(ctx context.Context, parsed *instructions.Mount, m *mount) error {
	from, err := s.build.resolveStage(ctx, parsed.From, s.index, func() {})
	if err != nil {
		return err
	}
	m.source = new(s.build.sourceIn(from, parsed.From, cmp.Or(parsed.Source, "/")))
	m.source.literal = true
	return withMatches(ctx, []source{*m.source}, nil, func(ctx context.Context, matches []match) (err error) {
		m.Content, err = fingerprint(ctx, matches)
		return err
	})
}

// sortMounts puts each mount before the mounts inside it.
func sortMounts(mounts []mount) {
	slices.SortStableFunc(mounts, func(a, b mount) int { return cmp.Compare(a.Path, b.Path) })
}

func toUint32(value *uint64) *uint32 {
	if value == nil {
		return nil
	}
	return new(uint32(*value))
}

func (s *stage) attachMounts(ctx context.Context, box *Sandbox, mounts []mount) error {
	copies, err := s.copyMountSources(ctx, box, mounts)
	if err != nil {
		return err
	}
	for i, m := range mounts {
		_, err := box.guest.Files.Attach(ctx, &guestpb.AttachRequest{
			Target:   &guestpb.Target{Path: []byte(m.Path), User: s.User, Privileged: true},
			Source:   copies[i],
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

// copyMountSources writes the files of the mounts into the sandbox, and returns the path of each mount's copy, or "".
func (s *stage) copyMountSources(ctx context.Context, box *Sandbox, mounts []mount) ([]string, error) {
	copies := make([]string, len(mounts))
	for i, m := range mounts {
		if m.source == nil {
			continue
		}
		copies[i] = fmt.Sprintf("%s/%d", guestapi.BuildSourceDir, i)
		err := withMatches(ctx, []source{*m.source}, nil, func(ctx context.Context, matches []match) error {
			return s.writePlan(ctx, box, copyInstruction{}, func(plan *copyPlan) error {
				return plan.addAs(matches[0], copies[i])
			})
		})
		if err != nil {
			return nil, fmt.Errorf("mount %s: %w", m.Path, err)
		}
	}
	return copies, nil
}

func (box *Sandbox) detachMounts(ctx context.Context) error {
	if _, err := box.guest.Files.Detach(ctx, &emptypb.Empty{}); err != nil {
		return fmt.Errorf("remove the step's mounts: %w", err)
	}
	return nil
}
