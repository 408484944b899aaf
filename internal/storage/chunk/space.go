package chunk

import (
	"context"

	"github.com/paddock-run/paddock/internal/storage/blob"
)

// claimSpace fails with errdefs.StorageFull if writing size more bytes would use disk space that the reserve denies to
// the work of ctx. Until release is called, other claims count those bytes as used.
func (s *Store) claimSpace(ctx context.Context, size int64) (release func(), err error) {
	dir, local := s.Bucket.(blob.Directory)
	if !local {
		return func() {}, nil
	}

	total := s.uploading.Add(size)
	release = func() { s.uploading.Add(-size) }
	if err := s.Reserve.Check(ctx, string(dir), total); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// NearlyFull reports whether the store is on a local disk whose free space is close to the reserve. Garbage collection
// then deletes unused packs without a grace period.
func (s *Store) NearlyFull() bool {
	dir, local := s.Bucket.(blob.Directory)
	if !local {
		return false
	}
	level, err := s.Reserve.Measure(string(dir))
	return err == nil && level.AboveReserve() < level.Reserve+2*targetPackSize
}
