package volumes

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// lent is how long a version is held for a record that is about to name it.
const lent = time.Hour

func lease(box *sandbox.Sandbox, volume, version string) database.ChangeSet {
	holder := box.ID + " " + volume
	return database.ChangeSet{Unpin: []string{holder}, Pins: []database.Pin{{Owner: holder, Snapshot: version, Until: time.Now().Add(lent)}}}
}

// Resolve finds the volumes that a new sandbox's mounts name.
func (s *Service) Resolve(ctx context.Context, box *sandbox.Sandbox) error {
	for i, m := range box.Mounts[:min(len(box.Mounts), sandbox.MaxMounts)] {
		v, err := s.find(ctx, box.Team, m.Volume)
		if err != nil {
			return err
		}
		box.Mounts[i].Volume = v.ID
		box.Mounts[i].Name = v.Name
	}
	return sandbox.NormalizeMounts(box.Mounts)
}

// CheckFree says why a new sandbox cannot have its volumes, if it cannot. The commit of its record has the last word.
func (s *Service) CheckFree(ctx context.Context, box *sandbox.Sandbox) error {
	for _, m := range box.Mounts {
		v, err := s.find(ctx, box.Team, m.Volume)
		users, usersErr := s.Store.SandboxesMounting(ctx, m.Volume)
		if err := cmp.Or(err, usersErr); err != nil {
			return err
		} else if len(users) > 0 && (!m.ReadOnly || !mountOf(users[0], v.ID).ReadOnly) {
			return errInUse(v, users).WithHint("a volume is read-only in many sandboxes or writable in one, paused ones included: "+
				"remove that sandbox, fork it, or make a copy with `paddock volume create NAME --from %s`", cmp.Or(v.Name, v.ID))
		}
	}
	return nil
}

// Versions stores all that a sandbox has written, and returns by its path the version of each volume that it may write.
func (s *Service) Versions(ctx context.Context, box *sandbox.Sandbox) (versions map[string]string, err error) {
	for _, m := range box.Mounts {
		if m.ReadOnly || err != nil {
			continue
		} else if versions == nil {
			versions = map[string]string{}
		}
		err = s.withVersion(ctx, m.Volume, func(version *sandbox.Snapshot) error {
			versions[m.Path] = version.ID
			return s.Store.Commit(ctx, lease(box, m.Volume, version.ID))
		})
	}
	return versions, err
}

// RecordBaseVersions notes in a new sandbox's mounts what its changes are counted from.
func (s *Service) RecordBaseVersions(ctx context.Context, box *sandbox.Sandbox) error {
	if err := s.CheckFree(ctx, box); err != nil {
		return err
	}
	versions, err := s.Versions(ctx, box)
	for i, m := range box.Mounts {
		box.Mounts[i].Base = versions[m.Path]
	}
	return err
}

func attachment(m sandbox.Mount, o volume.Options) *runnerpb.Volume {
	return &runnerpb.Volume{Id: m.Volume, Path: m.Path, ReadOnly: m.ReadOnly, Key: o.Key, Size: o.Size}
}

// Attach makes a sandbox's volumes ready for a runner.
func (s *Service) Attach(ctx context.Context, box *sandbox.Sandbox) (all []*runnerpb.Volume, err error) {
	for _, m := range box.Mounts {
		o, err := s.prepare(ctx, m.Volume)
		if err != nil {
			return nil, err
		}
		all = append(all, attachment(m, o))
	}
	return all, nil
}

// Detach stores the last writes of a sandbox whose runner has ended. What it cannot is left to Run.
func (s *Service) Detach(ctx context.Context, box *sandbox.Sandbox) {
	for _, m := range box.Mounts {
		if m.ReadOnly {
			continue
		} else if err := s.save(ctx, m.Volume); errdefs.Is(err, errdefs.VolumeNotFound) {
			s.discard(m.Volume) // a branch, which has gone with its sandbox
		} else if err != nil {
			slog.Warn("cannot store a volume yet", "volume", m.Volume, "error", err)
		}
	}
}

// Writable lists the places, among a sandbox's mounts, of those that a fork has to branch.
func Writable(box *sandbox.Sandbox) (places []uint32) {
	for i, m := range box.Mounts {
		if !m.ReadOnly {
			places = append(places, uint32(i))
		}
	}
	return places
}

// Fork is the volumes of a fork's children.
type Fork struct {
	// Versions are the parent's, as it was captured, and Records the branches, which are committed with the children.
	Versions map[string]string
	Records  []*sandbox.Volume
	// Mounts and Attached have each child's.
	Mounts   [][]sandbox.Mount
	Attached [][]*runnerpb.Volume
}

// Fork gives each child a branch of the copies that a capture has made. Its result, which is never nil, must be committed or abandoned.
func (s *Service) Fork(ctx context.Context, parent *sandbox.Sandbox, capture string, children []string) (*Fork, error) {
	f := &Fork{Versions: map[string]string{}}
	attached, err := s.Attach(ctx, parent)
	for range children {
		f.Mounts = append(f.Mounts, slices.Clone(parent.Mounts))
		f.Attached = append(f.Attached, slices.Clone(attached))
	}
	for _, i := range Writable(parent) {
		frozen := runner.BranchName(capture, int(i))
		if err == nil {
			err = s.branch(ctx, f, parent, int(i), frozen, children)
		}
		s.discard(frozen)
	}
	return f, blameDisk(ctx, err)
}

func (s *Service) branch(ctx context.Context, f *Fork, parent *sandbox.Sandbox, i int, frozen string, children []string) error {
	m := parent.Mounts[i]
	v, err := s.find(ctx, parent.Team, m.Volume)
	if err != nil {
		return err
	}
	o, err := s.options(ctx, v)
	if err != nil {
		return err
	}
	o.Dir = s.path(frozen)
	c, err := volume.Peek(o)
	if err != nil {
		return err
	}
	defer c.Close()
	m.Base, err = s.versionAt(ctx, parent, v, c.Serial(), func() (*volume.WorkingCopy, error) { return volume.Peek(o) })
	f.Versions[m.Path] = m.Base
	m.Name = ""
	for n := 0; n < len(children) && err == nil; n++ {
		m.Volume = branchID(children[n], i)
		f.Mounts[n][i], f.Attached[n][i] = m, attachment(m, o)
		f.Records = append(f.Records, &sandbox.Volume{
			ID: m.Volume, Team: v.Team, Lineage: v.Lineage, Parent: v.ID, Sandbox: children[n], Size: v.Size, Head: m.Base, CreatedAt: database.Now(),
		})
		err = cmp.Or(ctx.Err(), c.Branch(s.path(m.Volume)))
	}
	return err
}

// Abandon removes the branches of a fork that has failed, whose runners have ended.
func (s *Service) Abandon(f *Fork) {
	for _, v := range f.Records {
		s.discard(v.ID)
	}
}
