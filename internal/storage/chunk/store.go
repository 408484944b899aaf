// Package chunk stores pieces of content: each named by a keyed hash,
// compressed, sealed, and packed with others into an object. SQL says which
// pack has a chunk, and which snapshots need it. docs/storage-format.md has the
// format and the crash rules.
package chunk

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
	"github.com/paddock-run/paddock/internal/sys/weakcache"
)

// Database is what the chunk store needs of the database.
type Database interface {
	Packs(ctx context.Context, key string) ([]*database.Pack, error)
	PackIDs(ctx context.Context) ([]*string, error)
	PackRefs(ctx context.Context, key string) ([]*database.PackRef, error)
	ReservePack(ctx context.Context, p *database.Pack, until time.Time) error
	ExtendReservations(ctx context.Context, packs []*database.Pack, until time.Time) error
	SetPackDamaged(ctx context.Context, id string, damaged bool) error
	TakeKeysToCompact(ctx context.Context) ([]*string, error)
	MarkForCompaction(ctx context.Context, key string) error
	ReplacePacks(ctx context.Context, old []string, next *database.Pack, move func(*database.PackRef) (database.ChunkSet, bool)) error
	CondemnPacks(ctx context.Context) error
	CondemnedPacks(ctx context.Context, before time.Time) ([]*database.Pack, error)
	DeletePack(ctx context.Context, id string) error
}

// Store is a chunk store.
type Store struct {
	Bucket blob.Bucket
	DB     Database
	// Reserve is the free space that new packs must leave, if the bucket is a folder.
	Reserve diskspace.Reserve
	// Ballast, which may be nil, lets a collection work on a full disk.
	Ballast *diskspace.Ballast

	recent  cache
	indexes weakcache.Cache[index]
	// claimed is the size of the packs that writers are uploading.
	claimed atomic.Int64
	// readAhead is how much of sharedReadAhead is in use.
	readAhead atomic.Int64
}

// lease is how long the packs of a writer that has died are left alone.
const lease = 2 * time.Minute

// upload records a pack before its object exists, so that collection will find it whatever happens next.
func (s *Store) upload(ctx context.Context, d *draft) error {
	if err := s.present(ctx); err != nil {
		return err
	}
	if err := s.DB.ReservePack(ctx, d.Pack, time.Now().Add(lease)); err != nil {
		return WrapStorageError(ctx, err)
	}
	return WrapStorageError(ctx, s.Bucket.Put(ctx, objectName(d.ID), d.object))
}

// WrapStorageError words a failure of the place where things are stored.
func WrapStorageError(ctx context.Context, err error) error {
	switch _, worded := errors.AsType[*errdefs.Error](err); {
	case err == nil || worded:
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errdefs.IsOutOfSpace(err):
		return errdefs.New(errdefs.StorageFull, "the storage is full").WithHint("free some space there, as with `paddock snapshot rm` and `paddock storage gc`")
	}
	return errdefs.New(errdefs.StorageUnavailable, "the storage cannot be used: %v", err).WithHint("check the server's --storage, and try again")
}

// DamagedError is the error of stored data that cannot be read back.
func DamagedError(format string, args ...any) *errdefs.Error {
	return errdefs.New(errdefs.SnapshotDamaged, "the snapshot is damaged: %s", fmt.Sprintf(format, args...)).
		WithHint("`paddock storage check` lists what is damaged; another snapshot, or this one's files alone, may be whole")
}

// index has the places of one key's chunks.
type index map[ID]place

// load returns an index that must not be changed, since all readers of the same packs share it.
func (s *Store) load(ctx context.Context, key string) (*index, error) {
	packs, err := s.DB.Packs(ctx, key)
	if err != nil {
		return nil, err
	}
	version := sha256.New()
	for _, pack := range packs {
		_, _ = fmt.Fprintln(version, pack.ID, pack.Damaged) // a hash never fails
	}
	return s.indexes.Get(ctx, string(version.Sum(nil)), func() (*index, error) { return newIndex(packs), nil })
}

// newIndex prefers a pack that is not known to be damaged.
func newIndex(packs []*database.Pack) *index {
	size := 0
	for _, pack := range packs {
		size += len(pack.Contents) / rowSize
	}
	places := make(index, size)
	for _, pack := range packs {
		for id, at := range rows(pack) {
			if other, twice := places[id]; !twice || other.pack.Damaged {
				places[id] = at
			}
		}
	}
	return &places
}
