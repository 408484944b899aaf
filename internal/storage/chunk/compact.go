package chunk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/database"
)

const (
	// maxUnusedFraction is how much of a pack must be unused before the pack is rewritten.
	maxUnusedFraction = 0.25
	// Packs below smallPackSize are merged once a key has minSmallPacks of them.
	smallPackSize = targetPackSize / 16
	minSmallPacks = 16
	// mergeInterval is how many small packs a key can have before they are merged ahead of a collection.
	mergeInterval = 128
	// lowSpacePackSize takes the place of targetPackSize when compacting on a disk that is nearly full.
	lowSpacePackSize = targetPackSize / 8
)

// candidate is a pack that is worth rewriting.
type candidate struct {
	*database.Pack

	// live has the chunks that some snapshot needs, and liveSize is their total size.
	live     database.ChunkSet
	liveSize int64
}

// Fragmented reports whether the writer's key has so many small packs that MergeSmallPacks should be called.
// Each snapshot adds a pack, and the next snapshot has to list them all.
func (w *Writer) Fragmented() (keyID string, fragmented bool) {
	small := 0
	for _, pack := range w.index.Load().packs {
		if pack.Size < smallPackSize {
			small++
		}
	}
	// Some small packs cannot be merged, such as damaged ones. They must not make every snapshot try again.
	return w.key.ID, w.hasNewChunks && small >= mergeInterval && small%minSmallPacks == 0
}

// MergeSmallPacks compacts the packs of a key, without waiting for the next garbage collection. It does nothing
// if that is already under way, or if the disk is nearly full.
func (s *Store) MergeSmallPacks(ctx context.Context, keyID string) error {
	unlock, ok := s.merging.TryLock(keyID)
	if !ok {
		return nil
	}
	defer unlock()
	if s.NearlyFull() {
		return nil
	}
	return s.compact(ctx, keyID, &CollectResult{})
}

// compact rewrites a key's partly unused packs and its small packs.
func (s *Store) compact(ctx context.Context, keyID string, result *CollectResult) error {
	candidates, err := s.findCandidates(ctx, keyID)
	if err != nil {
		return err
	}

	for len(candidates) > 0 {
		// With little space, the cheapest rewrite goes first, and each rewrite frees space for the next.
		lowSpace := s.NearlyFull()
		if lowSpace {
			slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.liveSize, b.liveSize) })
		}

		group := nextGroup(candidates, lowSpace)
		if err := s.rewrite(ctx, group, result); err != nil {
			return err
		}
		candidates = candidates[len(group):]

		if lowSpace {
			if err := s.deleteCondemned(ctx, 0, result); err != nil {
				return err
			}
		}
	}
	return nil
}

// nextGroup returns the leading candidates that are to be merged into one pack, which is at least one candidate. The
// last candidate may take the group past its target size, except when space is low.
func nextGroup(candidates []candidate, lowSpace bool) []candidate {
	target := int64(targetPackSize)
	if lowSpace {
		target = lowSpacePackSize
	}

	count := 1
	size := candidates[0].liveSize
	for count < len(candidates) && size < target {
		size += candidates[count].liveSize
		if lowSpace && size > target {
			break
		}
		count++
	}
	return candidates[:count]
}

func (s *Store) findCandidates(ctx context.Context, keyID string) ([]candidate, error) {
	packs, err := s.DB.Packs(ctx, keyID)
	if err != nil {
		return nil, fmt.Errorf("list the packs to compact: %w", err)
	}
	refs, err := s.DB.PackRefs(ctx, keyID)
	if err != nil {
		return nil, fmt.Errorf("list the chunks that snapshots need: %w", err)
	}
	liveByPack := map[string]database.ChunkSet{}
	for _, ref := range refs {
		ref.Chunks.Merge(liveByPack[ref.Pack])
		liveByPack[ref.Pack] = ref.Chunks
	}

	var wasteful, small []candidate
	for _, pack := range packs {
		c := candidate{Pack: pack, live: liveByPack[pack.ID]}
		var totalSize int64
		for _, loc := range chunksOf(pack) {
			totalSize += int64(loc.length)
			if c.live.Has(int(loc.row)) {
				c.liveSize += int64(loc.length)
			}
		}

		switch {
		case pack.Damaged:
			// A copy would hide the damage, because the new pack would not be marked as damaged.
		case c.liveSize == 0:
			// The pack will be deleted instead.
		case float64(totalSize-c.liveSize) >= maxUnusedFraction*float64(totalSize):
			wasteful = append(wasteful, c)
		case pack.Size < smallPackSize:
			small = append(small, c)
		}
	}
	if len(small) < minSmallPacks {
		return wasteful, nil
	}
	return append(wasteful, small...), nil
}

// rewrite replaces a group of packs with one new pack that has their live chunks.
func (s *Store) rewrite(ctx context.Context, group []candidate, result *CollectResult) error {
	merged, err := s.mergePacks(ctx, group)
	if err != nil {
		return err
	}
	if len(merged.sourceIDs) == 0 {
		return nil
	}

	if err := s.commitMerged(ctx, merged); err != nil {
		// Let the new pack be collected at once. If this fails too, the reservation expires by itself.
		_ = s.DB.ExtendReservations(ctx, []*database.Pack{merged.pack.Pack}, time.Now())
		if errors.Is(err, database.ErrStale) || errors.Is(err, database.ErrCondemned) {
			return nil // a new snapshot needs a chunk that was left out, or another collection got there first
		}
		return err
	}
	result.Rewritten += len(merged.sourceIDs)
	result.Freed -= merged.pack.Size
	return nil
}

// mergedPack is a new pack that is to replace some source packs.
type mergedPack struct {
	pack *packBuilder
	// rows has the new row of each copied chunk, by its source pack's ID and its row in that pack.
	rows      map[string]map[int]int
	sourceIDs []string
}

// mergePacks copies the live chunks of a group into a new pack in memory, without decrypting them.
func (s *Store) mergePacks(ctx context.Context, group []candidate) (*mergedPack, error) {
	merged := &mergedPack{pack: newPackBuilder(group[0].Team, group[0].Key), rows: map[string]map[int]int{}}
	for _, source := range group {
		object := make([]byte, source.Size)
		err := s.Bucket.Read(ctx, objectName(source.ID), 0, object)
		if errors.Is(err, blob.ErrNotFound) {
			continue // either another collection has deleted the pack, or it is damage for Check to report
		}
		if err != nil {
			return nil, WrapStorageError(ctx, err)
		}

		merged.sourceIDs = append(merged.sourceIDs, source.ID)
		// A chunk that is in two of the packs is copied twice. Snapshots record differences between sets of rows, and
		// those would change if two rows became one.
		rows := map[int]int{}
		for id, loc := range chunksOf(source.Pack) {
			if source.live.Has(int(loc.row)) {
				rows[int(loc.row)] = int(merged.pack.add(id, loc.bytesIn(object)).row)
			}
		}
		merged.rows[source.ID] = rows
	}
	merged.pack.finish()
	return merged, nil
}

// commitMerged uploads the new pack, and then moves every snapshot over to it in one transaction.
func (s *Store) commitMerged(ctx context.Context, merged *mergedPack) error {
	pack := merged.pack
	err := s.upload(ctx, pack)
	if errdefs.Is(err, errdefs.StorageFull) && s.Ballast.Release(pack.Size+pack.Size/8) {
		err = s.putObject(ctx, pack)
	}
	if err != nil {
		return err
	}

	if err := s.DB.ReplacePacks(ctx, merged.sourceIDs, pack.Pack, merged.translateRef); err != nil {
		return fmt.Errorf("replace the compacted packs: %w", err)
	}
	return nil
}

// translateRef converts a reference to a source pack into rows of the new pack. It returns false if the reference has a
// chunk that was not copied.
func (m *mergedPack) translateRef(ref *database.PackRef) (database.ChunkSet, bool) {
	var chunks database.ChunkSet
	for from := range ref.Chunks.All() {
		to, copied := m.rows[ref.Pack][from]
		if !copied {
			return nil, false
		}
		chunks.Set(to)
	}
	return chunks, true
}
