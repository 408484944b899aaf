package volumes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

const (
	// storeInterval is the least time between two automatic versions of a volume.
	storeInterval = 2 * time.Second
	// restFactor stretches that interval to a multiple of the time that the last attempt took, so that a volume which
	// is slow to store leaves the host time for other work.
	restFactor = 3
	// pinDuration is how long a version is pinned for a record that is about to name it.
	pinDuration = time.Hour
)

// A storeFunc stores a volume's unstored writes, if it has any, and returns the newest version. journal describes the
// journal of this server's working copy, and is nil if there is no copy.
type storeFunc func(
	ctx context.Context, v *sandbox.Volume, head *sandbox.Snapshot, journal os.FileInfo,
) (*sandbox.Snapshot, error)

// findWithHead returns a volume of any team, and its newest version.
func (s *Service) findWithHead(ctx context.Context, id string) (*sandbox.Volume, *sandbox.Snapshot, error) {
	v, err := s.DB.VolumeInAnyTeam(ctx, id)
	if errors.Is(err, database.ErrNotFound) {
		return nil, nil, errNotFound(id)
	}
	if err != nil {
		return nil, nil, err
	}
	head, err := s.DB.Snapshot(ctx, v.Team, v.Head)
	if err != nil {
		return nil, nil, fmt.Errorf("read the newest version of volume %s: %w", id, err)
	}
	return v, head, nil
}

// lockLatest returns a version that has every write so far. It stays the newest version, and so cannot be pruned,
// until the caller calls unlock.
func (s *Service) lockLatest(ctx context.Context, id string) (version *sandbox.Snapshot, unlock func(), err error) {
	unlockVolume, err := s.placement.lockVolume(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	unlockCopy, err := s.lockCopy(ctx, id)
	if err != nil {
		unlockVolume()
		return nil, nil, err
	}
	unlock = func() {
		unlockCopy()
		unlockVolume()
	}

	version, err = s.storeLocked(ctx, id, s.placement.storeLatest)
	if err != nil {
		unlock()
		return nil, nil, err
	}
	return version, unlock, nil
}

// latest returns a version that has every write so far.
func (s *Service) latest(ctx context.Context, id string) (*sandbox.Snapshot, error) {
	version, unlock, err := s.lockLatest(ctx, id)
	if err != nil {
		return nil, err
	}
	unlock()
	return version, nil
}

// store stores a volume's writes. The caller holds the volume lock, but not the lock on the working copy.
func (s *Service) store(ctx context.Context, id string, storeWrites storeFunc) error {
	unlock, err := s.lockCopy(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	_, err = s.storeLocked(ctx, id, storeWrites)
	return err
}

// storeLocked calls storeWrites, and notes the outcome in the copy's state. The caller holds both locks.
func (s *Service) storeLocked(ctx context.Context, id string, storeWrites storeFunc) (*sandbox.Snapshot, error) {
	began := time.Now()
	// The journal is examined first, so that a write during the store counts as unstored.
	journal, _ := volume.StatJournal(s.copyDir(id))
	v, head, err := s.findWithHead(ctx, id)
	if err == nil {
		head, err = storeWrites(ctx, v, head, journal)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.states[id]
	state.nextStore = time.Now().Add(max(storeInterval, restFactor*time.Since(began)))
	state.failure = ""
	if err == nil {
		state.storedJournal = journal
	} else if ctx.Err() == nil {
		state.failure = errdefs.From(err).Message
	}
	s.states[id] = state
	return head, err
}

// An openFunc opens a working copy for reading, as it was at one instant.
type openFunc func(volume.Options) (*volume.WorkingCopy, error)

// advanceHead stores this server's working copy as the volume's newest version, if the copy is ahead of head.
func (s *Service) advanceHead(
	ctx context.Context, v *sandbox.Volume, head *sandbox.Snapshot, open openFunc,
) (*sandbox.Snapshot, error) {
	options, err := s.copyOptions(ctx, v)
	if err != nil {
		return nil, err
	}
	workingCopy, err := open(options)
	if errors.Is(err, fs.ErrNotExist) {
		return head, nil
	}
	if err != nil {
		return nil, explainFullDisk(ctx, err)
	}
	defer workingCopy.Close()

	s.placement.invalidateIfOverwritten(v.ID, workingCopy)
	if workingCopy.Serial() <= head.Serial {
		return head, nil
	}

	defer s.Snapshots.Prune(ctx, v.Lineage)
	version, err := s.storeVersion(ctx, workingCopy, head, ids.New(ids.Snapshot), database.ChangeSet{AdvanceVolume: v})
	if errors.Is(err, database.ErrNoVolume) {
		return nil, errNotFound(v.ID)
	}
	return version, err
}

// storeVersion stores a working copy as a version with the given ID, and commits changes in the same transaction.
func (s *Service) storeVersion(
	ctx context.Context, workingCopy *volume.WorkingCopy, parent *sandbox.Snapshot, id string, changes database.ChangeSet,
) (*sandbox.Snapshot, error) {
	version := &sandbox.Snapshot{
		ID:       id,
		Team:     parent.Team,
		Lineage:  parent.Lineage,
		Parent:   parent.ID,
		Reason:   sandbox.ForVolume,
		Contents: sandbox.Contents{Serial: workingCopy.Serial()},
	}
	scan := func(out *layerstream.Writer, base []*snapshotpb.Entry) error { return workingCopy.Scan(ctx, out, base) }
	if err := s.Snapshots.StoreTree(ctx, version, changes, scan); err != nil {
		return nil, err
	}
	return version, nil
}

// pinFor returns the write that pins a version for a sandbox, in place of the sandbox's last pin on that volume.
func pinFor(box *sandbox.Sandbox, volumeID, versionID string) database.ChangeSet {
	owner := box.ID + " " + volumeID
	return database.ChangeSet{
		Unpin: []string{owner},
		Pins:  []database.Pin{{Owner: owner, Snapshot: versionID, Until: time.Now().Add(pinDuration)}},
	}
}
