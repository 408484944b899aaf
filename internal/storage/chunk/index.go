package chunk

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/paddock-run/paddock/internal/storage/database"
)

// index says where each chunk of one key is stored. An unknown ID has a location with a nil pack.
type index map[ID]location

// loadIndex returns the index of a key's committed packs. The caller must not modify it, because all readers that see
// the same packs share it.
func (s *Store) loadIndex(ctx context.Context, keyID string) (*index, error) {
	packs, err := s.DB.Packs(ctx, keyID)
	if err != nil {
		return nil, fmt.Errorf("load the chunk index: %w", err)
	}

	fingerprint := sha256.New()
	for _, pack := range packs {
		_, _ = fmt.Fprintln(fingerprint, pack.ID, pack.Damaged) // writing to a hash never fails
	}
	return s.indexes.Get(ctx, string(fingerprint.Sum(nil)), func() (*index, error) { return newIndex(packs), nil })
}

// newIndex indexes packs. If several packs have a chunk, it prefers a pack that is not known to be damaged.
func newIndex(packs []*database.Pack) *index {
	size := 0
	for _, pack := range packs {
		size += chunkCount(pack)
	}

	locations := make(index, size)
	for _, pack := range packs {
		for id, loc := range chunksOf(pack) {
			if other, found := locations[id]; !found || other.pack.Damaged {
				locations[id] = loc
			}
		}
	}
	return &locations
}
