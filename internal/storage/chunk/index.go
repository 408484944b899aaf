package chunk

import (
	"context"
	"fmt"
	"maps"

	"github.com/paddock-run/paddock/internal/storage/database"
)

// maxRecentChunks bounds the part of an index that is copied whenever a pack is added.
const maxRecentChunks = 4096

// locations says where chunks are stored. An unknown ID has a location with a nil pack.
type locations map[ID]location

// index describes the packs that one key had at one instant. Readers share it, so it must not be modified.
type index struct {
	packs map[string]*database.Pack
	// settled is shared with the indexes of earlier instants, and recent has the chunks that have been added since.
	settled locations
	recent  locations
}

// find returns a location with a nil pack if no pack has the chunk.
func (x *index) find(id ID) location {
	if loc, found := x.recent[id]; found {
		return loc
	}
	return x.settled[id]
}

// usablePack returns nil unless the index has the pack, and the pack is not known to be damaged.
func (x *index) usablePack(id string) *database.Pack {
	pack := x.packs[id]
	if pack == nil || pack.Damaged {
		return nil
	}
	return pack
}

// loadIndex returns the index of a key's committed packs. It reads the tables of only those packs that are new to it.
func (s *Store) loadIndex(ctx context.Context, keyID string) (*index, error) {
	unlock, err := s.loading.Lock(ctx, keyID)
	if err != nil {
		return nil, err
	}
	defer unlock()

	old := s.caches().indexes.Get(keyID)
	if old == nil {
		old = &index{}
	}
	packs, err := s.DB.RefreshPacks(ctx, keyID, old.packs)
	if err != nil {
		return nil, fmt.Errorf("load the chunk index: %w", err)
	}
	updated := old.withPacks(packs)
	if updated != old {
		s.caches().indexes.Put(keyID, updated, updated.size())
	}
	return updated, nil
}

func (x *index) size() int {
	return cacheOverhead*(1+len(x.packs)) + (cacheOverhead+rowSize)*(len(x.settled)+len(x.recent))
}

// withPacks returns the index of a later list of packs, which is x itself if nothing has changed.
func (x *index) withPacks(packs []*database.Pack) *index {
	next := &index{packs: make(map[string]*database.Pack, len(packs))}
	var added []*database.Pack
	for _, pack := range packs {
		next.packs[pack.ID] = pack
		if x.packs[pack.ID] != pack {
			added = append(added, pack)
		}
	}

	onlyAdded := len(packs) == len(x.packs)+len(added)
	if onlyAdded && len(added) == 0 {
		return x
	}
	if onlyAdded && len(x.recent)+totalChunks(added) <= maxRecentChunks {
		next.settled = x.settled
		next.recent = locations{}
		maps.Copy(next.recent, x.recent)
		next.add(next.recent, added)
		return next
	}
	next.settled = make(locations, totalChunks(packs))
	next.add(next.settled, packs)
	return next
}

// add puts the chunks of packs in one of the index's maps. If several packs have a chunk, it prefers a pack that is not
// known to be damaged.
func (x *index) add(into locations, packs []*database.Pack) {
	for _, pack := range packs {
		for id, loc := range chunksOf(pack) {
			if other := x.find(id).pack; other == nil || other.Damaged {
				into[id] = loc
			}
		}
	}
}

func totalChunks(packs []*database.Pack) int {
	total := 0
	for _, pack := range packs {
		total += chunkCount(pack)
	}
	return total
}
