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
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// Only one sandbox may write a volume, so each child of a fork gets a branch: a nameless volume that starts from the
// parent's files, and is deleted with the child.

// Fork describes the volumes of a fork's children.
type Fork struct {
	// Versions has the parent's versions at the capture, by mount path.
	Versions map[string]string
	// Records has the branches, which the caller commits together with the children.
	Records []*sandbox.Volume
	// Mounts has each child's mounts, and Attached has the same mounts as the child's runner needs them.
	Mounts   [][]sandbox.Mount
	Attached [][]*runnerpb.Volume
}

// Fork gives each child a branch of every working copy that a capture of the parent has preserved.
// The result is never nil. The caller must either commit its records or pass it to Abandon, even after an error.
func (s *Service) Fork(ctx context.Context, parent *sandbox.Sandbox, capture string, children []string) (*Fork, error) {
	defer s.removeCapturedBranches(parent, capture)

	fork := &Fork{Versions: map[string]string{}}
	attached, err := s.Attach(ctx, parent)
	for range children {
		fork.Mounts = append(fork.Mounts, slices.Clone(parent.Mounts))
		fork.Attached = append(fork.Attached, slices.Clone(attached))
	}
	if err != nil {
		return fork, explainFullDisk(ctx, err)
	}

	for _, index := range Writable(parent) {
		if err := s.forkMount(ctx, fork, parent, capture, int(index), children); err != nil {
			return fork, explainFullDisk(ctx, err)
		}
	}
	return fork, nil
}

// forkMount branches one of the parent's mounts for every child.
func (s *Service) forkMount(
	ctx context.Context, fork *Fork, parent *sandbox.Sandbox, capture string, index int, children []string,
) error {
	captured, err := s.storeCapturedBranch(ctx, parent, capture, index)
	if err != nil {
		return err
	}
	defer captured.files.Close()
	fork.Versions[parent.Mounts[index].Path] = captured.versionID

	for n, child := range children {
		if err := ctx.Err(); err != nil {
			return err
		}
		branch := newBranch(captured.volume, child, index, captured.versionID)
		mount := remount(parent.Mounts[index], branch)
		fork.Mounts[n][index] = mount
		fork.Attached[n][index] = attachment(mount, captured.options)
		// The record comes first, so that Abandon also removes a half-made branch.
		fork.Records = append(fork.Records, branch)
		if err := captured.files.Branch(s.copyDir(branch.ID)); err != nil {
			return fmt.Errorf("branch volume %s: %w", captured.volume.ID, err)
		}
	}
	return nil
}

// Abandon removes the branches of a failed fork. The children's runners must have exited.
func (s *Service) Abandon(fork *Fork) {
	for _, branch := range fork.Records {
		s.removeCopy(branch.ID)
	}
}

// BranchAt branches the writable volumes of a child that is forked from a snapshot and has no record yet. versions has
// the snapshot's versions by mount path.
//
// It returns the child's mounts, even after an error. Unless the child is then recorded, the caller must pass those
// mounts to DeleteBranches.
func (s *Service) BranchAt(
	ctx context.Context, child *sandbox.Sandbox, versions map[string]string,
) ([]sandbox.Mount, error) {
	mounts := slices.Clone(child.Mounts)
	for _, index := range Writable(child) {
		mount := mounts[index]
		v, err := s.find(ctx, child.Team, mount.Volume)
		if err != nil {
			return mounts, err
		}
		// The snapshot may be of a related sandbox, which had another volume at this path, or none.
		version, err := s.DB.Snapshot(ctx, v.Team, cmp.Or(versions[mount.Path], v.Head))
		if err != nil {
			return mounts, fmt.Errorf("find the version of the volume at %s: %w", mount.Path, err)
		}

		branch := newBranch(v, child.ID, int(index), version.ID)
		branch.Lineage = version.Lineage
		mounts[index] = remount(mount, branch)
		err = s.DB.Commit(ctx, database.ChangeSet{Volumes: []*sandbox.Volume{branch}})
		if err != nil && !errors.Is(err, database.ErrExists) {
			return mounts, err
		}
	}
	return mounts, nil
}

// DeleteBranches undoes BranchAt. A branch that it fails to delete is pruned from the database after a day.
func (s *Service) DeleteBranches(ctx context.Context, child *sandbox.Sandbox, mounts []sandbox.Mount) {
	for _, mount := range mounts {
		v, err := s.find(ctx, child.Team, mount.Volume)
		if err != nil || v.Sandbox != child.ID {
			continue
		}
		if err := s.DB.DeleteVolume(ctx, v); err == nil {
			s.removeCopy(v.ID)
		}
	}
}

// newBranch derives the branch's ID from the child and the mount index, so that a retry arrives at the same ID.
func newBranch(parent *sandbox.Volume, childID string, index int, versionID string) *sandbox.Volume {
	return &sandbox.Volume{
		ID:        ids.Derive(ids.Volume, fmt.Sprint(childID, " ", index)),
		Team:      parent.Team,
		Lineage:   parent.Lineage,
		Parent:    parent.ID,
		Sandbox:   childID,
		Size:      parent.Size,
		Head:      versionID,
		CreatedAt: database.Now(),
	}
}

// remount returns a mount with a branch in place of its volume.
func remount(mount sandbox.Mount, branch *sandbox.Volume) sandbox.Mount {
	mount.Volume = branch.ID
	mount.Name = ""
	mount.Base = branch.Head
	return mount
}
