package volumes

import (
	"context"
	"fmt"

	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/volume"
)

// A snapshot of a sandbox names the version that each writable volume had at the instant of the capture. The guest runs
// on after the capture, so the runner preserves that instant, as either a pin or a branch of the working copy.

// PinnedVersions stores a sandbox's writable volumes as a capture pinned them, and returns the versions' IDs by mount
// path. serials comes from the capture's response, and is keyed by mount index.
func (s *Service) PinnedVersions(
	ctx context.Context, box *sandbox.Sandbox, serials map[uint32]int64,
) (map[string]string, error) {
	versions := map[string]string{}
	for _, index := range Writable(box) {
		mount := box.Mounts[index]
		v, options, err := s.findWithOptions(ctx, box.Team, mount.Volume)
		if err != nil {
			return nil, err
		}
		versions[mount.Path], err = s.versionAt(ctx, box, v, serials[index], options, volume.OpenSnapshot)
		if err != nil {
			return nil, explainFullDisk(ctx, err)
		}
	}
	return versions, nil
}

// BranchedVersions is like PinnedVersions for a capture that made branches. It removes those branches.
func (s *Service) BranchedVersions(
	ctx context.Context, box *sandbox.Sandbox, capture string,
) (map[string]string, error) {
	defer s.removeCapturedBranches(box, capture)

	versions := map[string]string{}
	for _, index := range Writable(box) {
		branch, err := s.storeCapturedBranch(ctx, box, capture, int(index))
		if err != nil {
			return nil, explainFullDisk(ctx, err)
		}
		branch.files.Close()
		versions[box.Mounts[index].Path] = branch.versionID
	}
	return versions, nil
}

// capturedBranch is a branch of a working copy that a capture made, and that has been stored as a version.
type capturedBranch struct {
	volume    *sandbox.Volume
	options   volume.Options
	files     *volume.WorkingCopy
	versionID string
}

// storeCapturedBranch stores the branch that a capture made for one mount. The caller must close the result's files.
func (s *Service) storeCapturedBranch(
	ctx context.Context, box *sandbox.Sandbox, capture string, index int,
) (*capturedBranch, error) {
	v, options, err := s.findWithOptions(ctx, box.Team, box.Mounts[index].Volume)
	if err != nil {
		return nil, err
	}
	options.Dir = s.copyDir(runner.BranchName(capture, index))
	files, err := volume.Peek(options)
	if err != nil {
		return nil, fmt.Errorf("open the captured branch: %w", err)
	}

	versionID, err := s.versionAt(ctx, box, v, files.Serial(), options, volume.Peek)
	if err != nil {
		files.Close()
		return nil, err
	}
	return &capturedBranch{volume: v, options: options, files: files, versionID: versionID}, nil
}

func (s *Service) removeCapturedBranches(box *sandbox.Sandbox, capture string) {
	for _, index := range Writable(box) {
		s.removeCopy(runner.BranchName(capture, int(index)))
	}
}

func (s *Service) findWithOptions(ctx context.Context, team, id string) (*sandbox.Volume, volume.Options, error) {
	v, err := s.find(ctx, team, id)
	if err != nil {
		return nil, volume.Options{}, err
	}
	options, err := s.copyOptions(ctx, v)
	return v, options, err
}

// versionAt returns the ID of a version of a volume as it was at a serial, and pins that version for a sandbox.
// If the volume has changed since, it calls open for a working copy at that serial, and stores that copy.
func (s *Service) versionAt(
	ctx context.Context, box *sandbox.Sandbox, v *sandbox.Volume, serial int64, options volume.Options, open openFunc,
) (string, error) {
	head, unlock, err := s.lockLatest(ctx, v.ID)
	if err != nil {
		return "", err
	}
	defer unlock()
	if head.Serial == serial {
		return head.ID, s.DB.Commit(ctx, pinFor(box, v.ID, head.ID))
	}

	captured, err := open(options)
	if err != nil {
		return "", fmt.Errorf("open volume %s as it was captured: %w", v.ID, err)
	}
	defer captured.Close()
	if captured.Serial() != serial {
		return "", fmt.Errorf("volume %s was captured at change %d, but pinned at %d", v.ID, serial, captured.Serial())
	}

	id := ids.New(ids.Snapshot)
	_, err = s.storeVersion(ctx, captured, head, id, pinFor(box, v.ID, id))
	return id, err
}
