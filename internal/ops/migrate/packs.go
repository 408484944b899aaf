package migrate

import (
	"context"
	"errors"
	"fmt"
	"path"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/chunk"
)

const (
	// packDir is the directory of a bucket in which the chunk store keeps its packs.
	packDir = "packs"
	// concurrentCopies also limits how many packs are in memory at once.
	concurrentCopies = 8
)

// findPacks returns the size of every pack that the database lists, by its object's name, and counts them in report.
func (s *Source) findPacks(ctx context.Context, report *Report) (map[string]int64, error) {
	packs, err := s.db.CommittedPacks(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the packs: %w", err)
	}
	sizes, err := s.openStorage(ctx, len(packs) > 0)
	if err != nil {
		return nil, err
	}
	objectOfPack := map[string]string{}
	for name := range sizes {
		objectOfPack[path.Base(name)] = name
	}

	needed := map[string]int64{}
	for _, pack := range packs {
		name := objectOfPack[pack.ID]
		size := sizes[name]
		if size < pack.Size && !pack.Damaged {
			return nil, errdefs.New(errdefs.SnapshotDamaged, "the pack %s is missing or truncated in %s", pack.ID, s.Storage).
				WithHint("restore a backup of it, or run `paddock storage check`, which lists the loss and lets the rest move")
		}
		if size == 0 {
			report.LostPacks++
			continue
		}

		needed[name] = size
		report.Packs++
		report.Bytes += size
	}
	return needed, nil
}

// openStorage opens the home's storage, and returns the size of each object in its directory of packs. A storage that
// holds no packs need not have a label yet.
func (s *Source) openStorage(ctx context.Context, expectPacks bool) (map[string]int64, error) {
	var err error
	s.bucket, err = blob.Open(ctx, s.Storage)
	if err != nil {
		return nil, fmt.Errorf("--from-storage: %w", err)
	}

	labelled, err := s.hasLabel(ctx, s.bucket)
	if errors.Is(err, chunk.ErrWrongStore) || (err == nil && !labelled && expectPacks) {
		return nil, errdefs.New(errdefs.Invalid, "%s is not this installation's storage", s.Storage).
			WithHint("give --from-storage the value that the server had for --storage")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the storage %s: %w", s.Storage, err)
	}

	sizes, err := s.bucket.List(ctx, packDir)
	if err != nil {
		return nil, fmt.Errorf("cannot read the storage %s: %w", s.Storage, err)
	}
	return sizes, nil
}

// copyPacks skips the packs that the target already has. That is safe because an object appears whole or not at all.
func (s *Source) copyPacks(ctx context.Context, target Target, packs map[string]int64, totalBytes int64) error {
	present, err := target.Bucket.List(ctx, packDir)
	if err != nil {
		return targetBucketError(err)
	}

	var mu sync.Mutex
	var doneBytes int64
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentCopies)
	for name, size := range packs {
		group.Go(func() error {
			if err := groupCtx.Err(); err != nil {
				return err
			}
			if present[name] != size {
				if err := s.copyPack(groupCtx, target.Bucket, name, size); err != nil {
					return err
				}
			}

			mu.Lock()
			defer mu.Unlock()
			doneBytes += size
			if target.Progress != nil {
				target.Progress(doneBytes, totalBytes)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("copy the packs: %w", err)
	}
	return targetBucketError(verifyPacks(ctx, target.Bucket, packs))
}

func (s *Source) copyPack(ctx context.Context, to blob.Bucket, name string, size int64) error {
	content := make([]byte, size)
	if err := s.bucket.Read(ctx, name, 0, content); err != nil {
		return fmt.Errorf("cannot read %s in %s: %w", name, s.Storage, err)
	}
	return targetBucketError(to.Put(ctx, name, content))
}

// verifyPacks checks that a bucket has every pack at its full size.
func verifyPacks(ctx context.Context, bucket blob.Bucket, packs map[string]int64) error {
	present, err := bucket.List(ctx, packDir)
	if err != nil {
		return err
	}
	for name, size := range packs {
		if present[name] != size {
			return fmt.Errorf("it has only %d of the %d bytes of %s", present[name], size, name)
		}
	}
	return nil
}
