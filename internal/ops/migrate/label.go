package migrate

import (
	"context"
	"errors"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/chunk"
)

// markerObject is in the target bucket from before the bucket is labelled until after the database is committed. A
// bucket with this installation's label and no marker therefore belongs to a server, not to an unfinished move.
const markerObject = "paddock-migrating"

// hasLabel reports whether a bucket is labelled as this installation's chunk store, without writing to it. It fails
// with chunk.ErrWrongStore if the bucket has another installation's label.
func (s *Source) hasLabel(ctx context.Context, bucket blob.Bucket) (bool, error) {
	dryRun := &dryRunBucket{Bucket: bucket}
	if err := s.writeLabel(ctx, dryRun); err != nil {
		return false, err
	}
	return !dryRun.wouldWrite, nil
}

// writeLabel labels a bucket as this installation's chunk store, unless it already has a label.
func (s *Source) writeLabel(ctx context.Context, bucket blob.Bucket) error {
	store := &chunk.Store{Bucket: bucket, DB: emptyCatalog{}}
	return store.EnsureLabel(ctx, s.installationID)
}

// dryRunBucket notes a write instead of making it.
type dryRunBucket struct {
	blob.Bucket

	wouldWrite bool
}

func (b *dryRunBucket) Put(context.Context, string, []byte) error {
	b.wouldWrite = true
	return nil
}

// emptyCatalog lets a bucket be labelled before it holds the packs that the database lists.
type emptyCatalog struct{ chunk.Database }

func (emptyCatalog) PackIDs(context.Context) ([]*string, error) { return nil, nil }

// claimBucket accepts a bucket that is empty, or that an interrupted move of this installation claimed. If two
// databases shared a bucket, each would delete the other's packs as garbage.
func (s *Source) claimBucket(ctx context.Context, bucket blob.Bucket) error {
	labelled, err := s.hasLabel(ctx, bucket)
	if errors.Is(err, chunk.ErrWrongStore) {
		return bucketInUseError("belongs to another installation")
	}
	if err != nil {
		return targetBucketError(err)
	}

	if labelled {
		err := bucket.Read(ctx, markerObject, 0, make([]byte, 1))
		if errors.Is(err, blob.ErrNotFound) {
			return bucketInUseError("is in use already, by this home or by a database that it was moved to")
		}
		return targetBucketError(err)
	}

	packs, err := bucket.List(ctx, packDir)
	if len(packs) > 0 {
		return bucketInUseError("has packs in it, but no label that says whose they are")
	}
	if err != nil {
		return targetBucketError(err)
	}

	const explanation = "paddock migrate has yet to commit the records of this store.\n"
	if err := bucket.Put(ctx, markerObject, []byte(explanation)); err != nil {
		return targetBucketError(err)
	}
	return targetBucketError(s.writeLabel(ctx, bucket))
}

// removeMarker finishes a move whose database has been committed.
func (s *Source) removeMarker(ctx context.Context, bucket blob.Bucket) error {
	labelled, err := s.hasLabel(ctx, bucket)
	if err != nil && !errors.Is(err, chunk.ErrWrongStore) {
		return targetBucketError(err)
	}
	if !labelled {
		const cause = "this installation was moved to the database before, with its chunks somewhere else"
		return errdefs.New(errdefs.Conflict, cause).WithHint("give the same --storage as in that move")
	}
	return targetBucketError(bucket.Delete(ctx, markerObject))
}

func bucketInUseError(problem string) error {
	return errdefs.New(errdefs.Conflict, "the new storage %s", problem).
		WithHint("give --storage an empty bucket or prefix")
}

// targetBucketError adds advice to an error from the target's bucket. It returns nil for nil.
func targetBucketError(err error) error {
	if err == nil {
		return nil
	}
	return errdefs.New(errdefs.StorageUnavailable, "cannot use the new storage: %v", err).
		WithHint("check --storage, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and try again")
}
