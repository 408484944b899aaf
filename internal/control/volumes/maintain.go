package volumes

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
	"github.com/paddock-run/paddock/internal/sys/keylock"
)

const (
	// evictAfter is how long a working copy is kept after its last use.
	evictAfter = time.Hour
	// evictUnrecordedAfter applies to a working copy that no record names. It may belong to a slow fork.
	evictUnrecordedAfter = 3 * time.Hour
)

// Run stores the writes to the working copies, and removes the copies that are no longer used, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	ctx = diskspace.Automatic(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()

	// Each working copy has at most one worker, so that a slow volume delays no other.
	var busy keylock.Map
	for ctx.Err() == nil {
		entries, _ := os.ReadDir(s.Dir)
		for _, entry := range entries {
			unlock, ok := busy.TryLock(entry.Name())
			if !ok {
				continue
			}
			workers.Go(func() {
				defer unlock()
				s.placement.maintain(ctx, entry.Name())
			})
		}

		select {
		case <-time.After(storeInterval / 2):
		case <-ctx.Done():
		}
	}
}

// storeOrEvict stores a working copy that has changed, and evicts a working copy that is idle.
func (s *Service) storeOrEvict(ctx context.Context, id string) {
	dir := s.copyDir(id)
	state := s.stateOf(id)
	if time.Now().Before(state.nextStore) {
		return
	}
	journal, _ := volume.StatJournal(dir)
	if !state.changedSinceStored(journal) && !idleFor(dir, evictAfter) {
		return
	}

	_, unlock, err := s.lockLatest(ctx, id)
	if err == nil {
		err = s.evictIfIdle(ctx, id)
		unlock()
	}
	if errdefs.Is(err, errdefs.VolumeNotFound) {
		if idleFor(dir, evictUnrecordedAfter) {
			s.removeCopy(id)
		}
		return
	}
	// Only the first of a series of failures is logged.
	if err != nil && ctx.Err() == nil && state.failure == "" {
		slog.Warn("cannot store a volume", "volume", id, "error", err)
	}
}

// evictIfIdle removes a working copy, unless it was used recently or a guest may need it. The caller has just stored
// the copy, and still holds its locks.
func (s *Service) evictIfIdle(ctx context.Context, id string) error {
	dir := s.copyDir(id)
	if !idleFor(dir, evictAfter) {
		return nil
	}
	v, _, err := s.findWithHead(ctx, id)
	if err != nil {
		return err
	}
	options, err := s.copyOptions(ctx, v)
	if err != nil {
		return err
	}
	mounting, err := s.DB.SandboxesMounting(ctx, id)
	if err != nil {
		return err
	}

	withoutWaiting, cancel := context.WithTimeout(ctx, 0)
	defer cancel()
	workingCopy, err := volume.Open(withoutWaiting, options)
	if errors.Is(err, fs.ErrNotExist) {
		return volume.Remove(dir) // The directory has only the remains of a copy.
	}
	if err != nil {
		return markUsed(dir) // Most likely a runner has the copy open.
	}
	defer workingCopy.Close()

	// A paused guest may have a deleted file open, and no version has such a file.
	if len(mounting) > 0 && len(workingCopy.Orphans()) > 0 {
		return markUsed(dir)
	}
	return volume.Remove(dir)
}

// idleFor reports whether a working copy has been neither checked out nor written for longer than d.
func idleFor(dir string, d time.Duration) bool {
	info, err := os.Stat(dir)
	if err != nil || time.Since(info.ModTime()) <= d {
		return false
	}
	journal, _ := volume.StatJournal(dir)
	return journal == nil || time.Since(journal.ModTime()) > d
}
