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
	packFolder = "packs"
	// marker is in a bucket from before its label until after the records' commit. One with a label and no marker is a server's.
	marker = "paddock-migrating"
	// atOnce bounds the packs in memory.
	atOnce = 8
)

// inspect tells whether a bucket has this installation's label, and writes nothing. It fails with chunk.ErrWrongStore on another's.
func (s *Source) inspect(ctx context.Context, bucket blob.Bucket) (labelled bool, err error) {
	dry := &dryBucket{Bucket: bucket}
	err = s.label(ctx, dry)
	return err == nil && !dry.put, err
}

func (s *Source) label(ctx context.Context, bucket blob.Bucket) error {
	return (&chunk.Store{Bucket: bucket, Catalog: noPacks{}}).Adopt(ctx, s.owner)
}

type dryBucket struct {
	blob.Bucket

	put bool
}

func (b *dryBucket) Put(context.Context, string, []byte) error {
	b.put = true
	return nil
}

// noPacks lets a bucket be labelled before it has the packs that the records name.
type noPacks struct{ chunk.Catalog }

func (noPacks) PackIDs(context.Context) ([]*string, error) { return nil, nil }

// findPacks returns the size of each object that the records need.
func (s *Source) findPacks(ctx context.Context, report *Report) (needed map[string]int64, err error) {
	var labelled bool
	var objects map[string]int64
	if s.bucket, err = blob.Open(ctx, s.Storage); err != nil {
		return nil, fmt.Errorf("--from-storage: %w", err)
	}
	if labelled, err = s.inspect(ctx, s.bucket); err == nil {
		objects, err = s.bucket.List(ctx, packFolder)
	}
	packs, recordsErr := s.Store.CommittedPacks(ctx)
	if recordsErr != nil {
		return nil, recordsErr
	}
	if errors.Is(err, chunk.ErrWrongStore) || err == nil && !labelled && len(packs) > 0 {
		return nil, errdefs.New(errdefs.Invalid, "%s is not this installation's storage", s.Storage).WithHint("give --from-storage what the server had as --storage")
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the storage %s: %w", s.Storage, err)
	}
	names := map[string]string{}
	for name := range objects {
		names[path.Base(name)] = name
	}
	needed = map[string]int64{}
	for _, pack := range packs {
		switch name := names[pack.ID]; {
		case objects[name] < pack.Size && !pack.Damaged:
			return nil, errdefs.New(errdefs.SnapshotDamaged, "the pack %s is missing or cut short in %s", pack.ID, s.Storage).
				WithHint("restore it from a backup; or run `paddock storage check`, which lists what is lost and lets the rest move")
		case objects[name] == 0:
			report.Lost++
		default:
			needed[name] = objects[name]
			report.Packs = report.Packs + 1
			report.Bytes = report.Bytes + objects[name]
		}
	}
	return needed, nil
}

// claimBucket takes one that is empty, or that an earlier try had. Two databases that shared one would each collect the other's packs.
func (s *Source) claimBucket(ctx context.Context, bucket blob.Bucket) error {
	const elsewhere = "give --storage an empty bucket or prefix"
	labelled, err := s.inspect(ctx, bucket)
	switch {
	case errors.Is(err, chunk.ErrWrongStore):
		return errdefs.New(errdefs.Conflict, "the new storage belongs to another installation").WithHint(elsewhere)
	case labelled:
		if err = bucket.Read(ctx, marker, 0, make([]byte, 1)); errors.Is(err, blob.ErrNotFound) {
			return errdefs.New(errdefs.Conflict, "the new storage is in use already, by this home or by a database that it was moved to").WithHint(elsewhere)
		}
	case err == nil:
		var objects map[string]int64
		objects, err = bucket.List(ctx, packFolder)
		if len(objects) > 0 {
			return errdefs.New(errdefs.Conflict, "the new storage has packs in it, and no label that says whose").WithHint(elsewhere)
		} else if err == nil {
			err = bucket.Put(ctx, marker, []byte("paddock migrate has yet to commit the records of this store.\n"))
		}
		if err == nil {
			err = s.label(ctx, bucket)
		}
	}
	return blameBucket(err)
}

func (s *Source) finishBucket(ctx context.Context, bucket blob.Bucket) error {
	labelled, err := s.inspect(ctx, bucket)
	if labelled {
		err = bucket.Delete(ctx, marker)
	} else if err == nil || errors.Is(err, chunk.ErrWrongStore) {
		return errdefs.New(errdefs.Conflict, "this installation was moved to the database before, with its chunks somewhere else").WithHint("give --storage what it was then")
	}
	return blameBucket(err)
}

func blameBucket(err error) error {
	if err == nil {
		return nil
	}
	return errdefs.New(errdefs.StorageUnavailable, "cannot use the new storage: %v", err).WithHint("check --storage, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and try again")
}

// copyPacks skips those that are there, since an object appears whole or not at all.
func (s *Source) copyPacks(ctx context.Context, to Target, packs map[string]int64, total int64) error {
	there, err := to.Bucket.List(ctx, packFolder)
	if err != nil {
		return blameBucket(err)
	}
	var mu sync.Mutex
	var done int64
	group, copying := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for name, size := range packs {
		group.Go(func() (err error) {
			if err = copying.Err(); err == nil && there[name] != size {
				err = s.copyPack(copying, to.Bucket, name, size)
			}
			mu.Lock()
			defer mu.Unlock()
			done += size
			if err == nil && to.Progress != nil {
				to.Progress(done, total)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	there, err = to.Bucket.List(ctx, packFolder)
	for name, size := range packs {
		if err == nil && there[name] != size {
			err = fmt.Errorf("it has %d of the %d bytes of %s", there[name], size, name)
		}
	}
	return blameBucket(err)
}

func (s *Source) copyPack(ctx context.Context, to blob.Bucket, name string, size int64) error {
	content := make([]byte, size)
	if err := s.bucket.Read(ctx, name, 0, content); err != nil {
		return fmt.Errorf("cannot read %s in %s: %w", name, s.Storage, err)
	}
	return blameBucket(to.Put(ctx, name, content))
}
