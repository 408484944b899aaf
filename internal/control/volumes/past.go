package volumes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

func branchID(child string, place int) string {
	return ids.Derive(ids.Volume, fmt.Sprint(child, " ", place))
}

// BranchAt returns the mounts of a child that has no record yet, with a branch of each writable volume as a snapshot had it.
// Unless the child comes to be, they must be given to Unbranch.
func (s *Service) BranchAt(ctx context.Context, child *sandbox.Sandbox, versions map[string]string) ([]sandbox.Mount, error) {
	mounts := slices.Clone(child.Mounts)
	for _, i := range Writable(child) {
		m := &mounts[i]
		v, err := s.find(ctx, child.Team, m.Volume)
		if err != nil {
			return mounts, err
		}
		// A snapshot of its kin may have had another volume there, or none.
		version, err := s.Store.Snapshot(ctx, v.Team, cmp.Or(versions[m.Path], v.Head))
		if err != nil {
			return mounts, err
		}
		m.Volume = branchID(child.ID, int(i))
		m.Name = ""
		m.Base = version.ID
		branch := &sandbox.Volume{ID: m.Volume, Team: v.Team, Lineage: version.Lineage, Parent: v.ID, Sandbox: child.ID, Size: v.Size, Head: m.Base, CreatedAt: database.Now()}
		if err := s.Store.Commit(ctx, database.ChangeSet{Volumes: []*sandbox.Volume{branch}}); err != nil && !errors.Is(err, database.ErrExists) {
			return mounts, err
		}
	}
	return mounts, nil
}

// DeleteBranches removes them again. Those that it misses are forgotten after a day.
func (s *Service) DeleteBranches(ctx context.Context, child *sandbox.Sandbox, mounts []sandbox.Mount) {
	for _, m := range mounts {
		if v, err := s.find(ctx, child.Team, m.Volume); err == nil && v.Sandbox == child.ID && s.Store.DeleteVolume(ctx, v) == nil {
			s.discard(v.ID)
		}
	}
}
