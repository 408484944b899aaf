package volumes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/sys/relay"
)

// copyState is what the server remembers about a working copy. Losing it costs only one needless check.
type copyState struct {
	// storedJournal describes the copy's journal as it was when the copy was last stored.
	storedJournal os.FileInfo
	// nextStore is the earliest time at which Run may store the copy again.
	nextStore time.Time
	// failure says why the last attempt to store the copy failed.
	failure string
}

// changedSinceStored reports whether a copy may have writes that no version has. journal is nil if there is no copy.
func (state copyState) changedSinceStored(journal os.FileInfo) bool {
	if journal == nil {
		return false
	}
	stored := state.storedJournal
	return stored == nil || stored.Size() != journal.Size() || !stored.ModTime().Equal(journal.ModTime())
}

func (s *Service) stateOf(id string) copyState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.states[id]
}

func (s *Service) copyDir(id string) string { return filepath.Join(s.Dir, id) }

// lockCopy takes the lock on a working copy, which need not exist. Unlocking forgets the state of a copy that is gone.
func (s *Service) lockCopy(ctx context.Context, id string) (unlock func(), err error) {
	release, err := s.copyLocks.Lock(ctx, id)
	if err != nil {
		return nil, err
	}
	return func() {
		defer release()
		if _, err := os.Stat(s.copyDir(id)); err != nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.states, id)
		}
	}, nil
}

// copyOptions returns what is needed to open a volume's working copy.
func (s *Service) copyOptions(ctx context.Context, v *sandbox.Volume) (volume.Options, error) {
	_, key, err := s.Ring.LineageKey(ctx, v.Team, v.Lineage)
	if err != nil {
		return volume.Options{}, err
	}
	return volume.Options{Dir: s.copyDir(v.ID), Key: key, Size: v.Size, Reserve: s.Snapshots.Chunks.Reserve}, nil
}

// checkOut makes sure that a volume has an up-to-date working copy. A copy can be older than the newest version after
// a power failure, and is then replaced.
func (s *Service) checkOut(ctx context.Context, id string) (volume.Options, error) {
	unlock, err := s.lockCopy(ctx, id)
	if err != nil {
		return volume.Options{}, err
	}
	defer unlock()

	v, head, err := s.findWithHead(ctx, id)
	if err != nil {
		return volume.Options{}, err
	}
	options, err := s.copyOptions(ctx, v)
	if err != nil {
		return volume.Options{}, err
	}

	reusable, err := s.placement.reuseCopy(options, head)
	if err != nil {
		return volume.Options{}, err
	}
	if reusable {
		return options, markUsed(options.Dir)
	}
	return options, explainFullDisk(ctx, s.restoreCopy(ctx, options, head))
}

// restoreCopy replaces a working copy with the content of a version.
func (s *Service) restoreCopy(ctx context.Context, options volume.Options, version *sandbox.Snapshot) error {
	return s.Snapshots.Read(ctx, []*sandbox.Snapshot{version}, func(ctx context.Context, stored []*snapshot.Stored) error {
		return relay.Pipe(
			func(w io.Writer) error { return stored[0].Replay(ctx, w) },
			func(r io.Reader) error { return volume.CheckOut(options, version.Serial, r) },
		)
	})
}

// serialOf returns the serial of a working copy, if the copy exists.
func serialOf(options volume.Options) (serial int64, exists bool, err error) {
	workingCopy, err := volume.Peek(options)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, false, nil
	}
	if err != nil {
		return 0, false, fmt.Errorf("read the working copy: %w", err)
	}
	defer workingCopy.Close()
	return workingCopy.Serial(), true, nil
}

// markUsed postpones the eviction of a working copy.
func markUsed(dir string) error { return os.Chtimes(dir, time.Time{}, time.Now()) }

// removeCopy deletes a working copy without storing it. It only logs a failure, since Run removes the copy later.
func (s *Service) removeCopy(id string) {
	unlock, err := s.lockCopy(context.Background(), id)
	if err == nil {
		defer unlock()
		err = volume.Remove(s.copyDir(id))
	}
	if err != nil {
		slog.Warn("cannot remove a working copy", "volume", id, "error", err)
	}
}
