// Package chunk is a content-addressed, encrypted store for the data of snapshots, templates and volumes. It runs in
// the server.
//
// A chunk is named by a keyed hash of its content. It is compressed, encrypted, and written to the bucket together with
// other chunks in an object called a pack. The database records which chunks each pack has, and which of them each
// snapshot needs. docs/storage-format.md specifies the format, and the rules that make it safe against crashes.
package chunk

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
	"github.com/paddock-run/paddock/internal/sys/keylock"
)

// Database keeps the records of packs. *database.DB implements it, and documents the methods.
type Database interface {
	Packs(ctx context.Context, key string) ([]*database.Pack, error)
	RefreshPacks(ctx context.Context, key string, known map[string]*database.Pack) ([]*database.Pack, error)
	PackIDs(ctx context.Context) ([]*string, error)
	PackRefs(ctx context.Context, key string) ([]*database.PackRef, error)
	NeededChunks(ctx context.Context, key string) (map[string]map[string]database.ChunkSet, error)
	ReservePack(ctx context.Context, p *database.Pack, until time.Time) error
	ExtendReservations(ctx context.Context, packs []*database.Pack, until time.Time) error
	SetPackDamaged(ctx context.Context, id string, damaged bool) error
	TakeKeysToCompact(ctx context.Context) ([]*string, error)
	MarkForCompaction(ctx context.Context, key string) error
	ReplacePacks(
		ctx context.Context, old []string, next *database.Pack, move func(*database.PackRef) (database.ChunkSet, bool),
	) error
	CondemnPacks(ctx context.Context) error
	CondemnedPacks(ctx context.Context, before time.Time) ([]*database.Pack, error)
	DeletePack(ctx context.Context, id string) error
}

// Store is a chunk store. Set its fields and call EnsureLabel before using it. It is safe for concurrent use.
type Store struct {
	Bucket blob.Bucket
	DB     Database
	// Reserve is the free space that new packs must leave, if the bucket is a local directory.
	Reserve diskspace.Reserve
	// Ballast is disk space that garbage collection can release in order to work on a full disk. It may be nil.
	Ballast *diskspace.Ballast

	makeCaches sync.Once
	cached     caches
	// loading has a lock for each key whose index is being loaded, and merging for each whose packs are being merged.
	loading keylock.Map
	merging keylock.Map
	// uploading is the total size of the packs that writers are uploading.
	uploading atomic.Int64
	// readAhead is how much of sharedReadAhead is in use.
	readAhead atomic.Int64
}

// reservationTTL is how long garbage collection spares an uncommitted pack whose writer has stopped renewing it.
const reservationTTL = 2 * time.Minute

// upload stores a finished pack. It writes the pack's record before its object, so that garbage collection can find the
// object even if the server crashes.
func (s *Store) upload(ctx context.Context, pack *packBuilder) error {
	if err := s.checkAvailable(ctx); err != nil {
		return err
	}
	if err := s.DB.ReservePack(ctx, pack.Pack, time.Now().Add(reservationTTL)); err != nil {
		return WrapStorageError(ctx, err)
	}
	return s.putObject(ctx, pack)
}

func (s *Store) putObject(ctx context.Context, pack *packBuilder) error {
	return WrapStorageError(ctx, s.Bucket.Put(ctx, objectName(pack.ID), pack.object))
}
