package chunk

import (
	"context"

	"github.com/paddock-run/paddock/internal/storage/blob"
)

// claimSpace fails with fault.StorageFull unless the store may grow by size for the work of ctx.
// Other claims count that size as taken until release is called.
func (s *Store) claimSpace(ctx context.Context, size int64) (release func(), err error) {
	folder, local := s.Bucket.(blob.Directory)
	if !local {
		return func() {}, nil
	}
	claimed := s.claimed.Add(size)
	release = func() { s.claimed.Add(-size) }
	if err := s.Reserve.Check(ctx, string(folder), claimed); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// NearlyFull reports whether the store is on a disk that is close to its reserve.
// Unused packs then get no grace period.
func (s *Store) NearlyFull() bool {
	folder, local := s.Bucket.(blob.Directory)
	if !local {
		return false
	}
	level, err := s.Reserve.Measure(string(folder))
	return err == nil && level.AboveReserve() < level.Reserve+2*packSize
}

// DeleteUnused deletes at once every pack that no snapshot uses, and returns their size. It rewrites nothing.
func (s *Store) DeleteUnused(ctx context.Context) (freed int64, err error) {
	defer s.Ballast.Reclaiming()()
	if err := s.DB.CondemnPacks(ctx); err != nil {
		return 0, err
	}
	var c CollectResult
	err = s.deleteCondemned(ctx, 0, &c)
	return c.Freed, err
}
