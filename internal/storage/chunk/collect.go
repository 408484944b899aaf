package chunk

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// CollectResult says what a garbage collection did.
type CollectResult struct {
	// Deleted is how many packs were deleted.
	Deleted int
	// Rewritten is how many packs were replaced by compaction.
	Rewritten int
	// Freed is the size of the deleted packs, less the size of the packs that compaction wrote.
	Freed int64
}

// Collect runs a garbage collection. It condemns the packs that no snapshot needs, which marks them for deletion, and
// compacts those that are partly unused. It deletes the packs that were condemned at least grace ago or, if the disk is
// nearly full, all condemned packs.
//
// Collect needs no encryption key. It can run alongside readers, writers and other collections, and can be killed at
// any instant.
func (s *Store) Collect(ctx context.Context, grace time.Duration) (CollectResult, error) {
	finish := s.Ballast.Reclaiming()
	defer finish()
	if s.NearlyFull() {
		grace = 0
	}

	// Packs are deleted before compaction as well as after it, since compaction needs free space.
	var result CollectResult
	if err := s.deleteUnused(ctx, grace, &result); err != nil {
		return result, err
	}
	compactErr := s.compactMarkedKeys(ctx, &result)
	deleteErr := s.deleteCondemned(ctx, grace, &result)
	return result, errors.Join(compactErr, deleteErr)
}

// DeleteUnused deletes every pack that no snapshot needs, with no grace period and no compaction. It returns the number
// of bytes freed.
func (s *Store) DeleteUnused(ctx context.Context) (freed int64, err error) {
	finish := s.Ballast.Reclaiming()
	defer finish()

	var result CollectResult
	err = s.deleteUnused(ctx, 0, &result)
	return result.Freed, err
}

func (s *Store) deleteUnused(ctx context.Context, grace time.Duration, result *CollectResult) error {
	if err := s.DB.CondemnPacks(ctx); err != nil {
		return fmt.Errorf("mark the unused packs for deletion: %w", err)
	}
	return s.deleteCondemned(ctx, grace, result)
}

// deleteCondemned deletes the packs that were condemned at least grace ago.
func (s *Store) deleteCondemned(ctx context.Context, grace time.Duration, result *CollectResult) error {
	packs, err := s.DB.CondemnedPacks(ctx, time.Now().Add(-grace))
	if err != nil {
		return fmt.Errorf("list the packs to delete: %w", err)
	}
	for batch := range slices.Chunk(packs, deleteBatch) {
		if err := s.deletePacks(ctx, batch, result); err != nil {
			return err
		}
	}
	return nil
}

// deleteBatch is few enough packs that no outage of the store should begin and end while their objects are deleted.
const deleteBatch = 32

// deletePacks deletes the objects of some packs, and then their records. Deleting from a disk that is not mounted
// appears to succeed, and would leave objects without records. So the store must be there both before and afterwards.
func (s *Store) deletePacks(ctx context.Context, packs []*database.Pack, result *CollectResult) error {
	if err := s.checkAvailable(ctx); err != nil {
		return err
	}
	for _, pack := range packs {
		if err := s.Bucket.Delete(ctx, objectName(pack.ID)); err != nil {
			return WrapStorageError(ctx, err)
		}
	}
	if err := s.checkAvailable(ctx); err != nil {
		return err
	}

	for _, pack := range packs {
		if err := s.DB.DeletePack(ctx, pack.ID); err != nil {
			return fmt.Errorf("delete the record of the pack %s: %w", pack.ID, err)
		}
		result.Deleted++
		result.Freed += pack.Size
	}
	return nil
}

// compactMarkedKeys compacts the packs of each key that is marked for compaction. A key that fails is marked again, and
// does not stop the others.
func (s *Store) compactMarkedKeys(ctx context.Context, result *CollectResult) error {
	keyIDs, err := s.DB.TakeKeysToCompact(ctx)
	errs := []error{err}
	for _, keyID := range keyIDs {
		err := s.compact(ctx, *keyID, result)
		if err == nil {
			continue
		}

		errs = append(errs, s.DB.MarkForCompaction(context.WithoutCancel(ctx), *keyID))
		if errdefs.Is(err, errdefs.StorageFull) {
			slog.Warn("the disk has no room to rewrite a pack; the next collection will try again", "key", *keyID)
		} else {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
