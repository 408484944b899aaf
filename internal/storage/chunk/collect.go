package chunk

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/database"
)

const (
	// A pack is rewritten when this share of it is no longer needed.
	maxWaste = 0.25
	// Packs under smallPack are merged once a key has manySmall of them.
	smallPack, manySmall = packSize / 16, 16
	// tightGroup is where a group of packs to rewrite is closed on a disk that is nearly full.
	tightGroup = packSize / 8
)

// CollectResult is what a collection did.
type CollectResult struct {
	Deleted, Rewritten int
	Freed              int64
}

// Collect frees what no snapshot needs, and deletes the packs that were condemned at least grace ago.
// On a disk that is nearly full it deletes them whatever their age.
// It needs no key, is safe beside readers, writers and itself, and may be killed at any instant.
func (s *Store) Collect(ctx context.Context, grace time.Duration) (c CollectResult, err error) {
	defer s.Ballast.Reclaiming()()
	if s.NearlyFull() {
		grace = 0
	}
	if err := s.DB.CondemnPacks(ctx); err != nil {
		return c, err
	}
	// The deletions come first too, since a full disk has no room for a rewrite.
	if err := s.deleteCondemned(ctx, grace, &c); err != nil {
		return c, err
	}
	keys, err := s.DB.TakeKeysToCompact(ctx)
	for _, key := range keys {
		compactErr := s.compact(ctx, *key, &c)
		if compactErr == nil {
			continue
		}
		err = errors.Join(err, s.DB.MarkForCompaction(context.WithoutCancel(ctx), *key))
		if errdefs.Is(compactErr, errdefs.StorageFull) {
			slog.Warn("the disk has no room to rewrite a pack; the next collection tries again", "key", *key)
		} else {
			err = errors.Join(err, compactErr)
		}
	}
	err = errors.Join(err, s.deleteCondemned(ctx, grace, &c))
	return c, err
}

func (s *Store) deleteCondemned(ctx context.Context, grace time.Duration, c *CollectResult) error {
	packs, err := s.DB.CondemnedPacks(ctx, time.Now().Add(-grace))
	if len(packs) > 0 {
		if err := s.present(ctx); err != nil {
			return err
		}
	}
	for _, pack := range packs {
		if err := s.Bucket.Delete(ctx, objectName(pack.ID)); err != nil {
			return WrapStorageError(ctx, err)
		}
		if err := s.DB.DeletePack(ctx, pack.ID); err != nil {
			return err
		}
		c.Deleted = c.Deleted + 1
		c.Freed = c.Freed + pack.Size
	}
	return err
}

// candidate is a pack with the part of it that is needed.
type candidate struct {
	*database.Pack

	needed database.ChunkSet
	size   int64
}

func (s *Store) compact(ctx context.Context, key string, c *CollectResult) error {
	candidates, err := s.candidates(ctx, key)
	if err != nil {
		return err
	}
	for len(candidates) > 0 {
		// With little room, the cheapest rewrite comes first, and each makes room for the next.
		tight := s.NearlyFull()
		groupSize := int64(packSize)
		if tight {
			groupSize = tightGroup
			slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.size, b.size) })
		}
		n := 1
		for size := candidates[0].size; n < len(candidates) && size < groupSize; n++ {
			size += candidates[n].size
			if tight && size > groupSize {
				break
			}
		}
		if err := s.rewrite(ctx, candidates[:n], c); err != nil {
			return err
		}
		candidates = candidates[n:]
		if tight {
			if err := s.deleteCondemned(ctx, 0, c); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) candidates(ctx context.Context, key string) (wasteful []candidate, err error) {
	packs, packsErr := s.DB.Packs(ctx, key)
	uses, err := s.DB.PackRefs(ctx, key)
	needed := map[string]database.ChunkSet{}
	for _, use := range uses {
		use.Chunks.Merge(needed[use.Pack])
		needed[use.Pack] = use.Chunks
	}
	var small []candidate
	for _, pack := range packs {
		c := candidate{Pack: pack, needed: needed[pack.ID]}
		whole := int64(0)
		for _, at := range rows(pack) {
			whole += int64(at.length)
			if c.needed.Has(int(at.row)) {
				c.size += int64(at.length)
			}
		}
		switch {
		case pack.Damaged || c.size == 0:
		case float64(whole-c.size) >= maxWaste*float64(whole):
			wasteful = append(wasteful, c)
		case pack.Size < smallPack:
			small = append(small, c)
		}
	}
	if len(small) >= manySmall {
		wasteful = append(wasteful, small...)
	}
	return wasteful, errors.Join(packsErr, err)
}

// rewrite copies the chunks that are needed, still sealed, into one new pack.
func (s *Store) rewrite(ctx context.Context, group []candidate, c *CollectResult) error {
	d := newDraft(group[0].Team, group[0].Key)
	moved := index{}
	old := map[string]*database.Pack{}
	var ids []string
	for _, pack := range group {
		object := make([]byte, pack.Size)
		if err := s.Bucket.Read(ctx, objectName(pack.ID), 0, object); errors.Is(err, blob.ErrNotFound) {
			continue // another collection has been here, or it is for a check to report
		} else if err != nil {
			return WrapStorageError(ctx, err)
		}
		old[pack.ID] = pack.Pack
		ids = append(ids, pack.ID)
		for id, at := range rows(pack.Pack) {
			if _, twice := moved[id]; !twice && pack.needed.Has(int(at.row)) {
				moved[id] = d.add(id, object[at.offset:][:at.length])
			}
		}
	}
	d.finish()
	if len(ids) == 0 {
		return nil
	}
	err := s.upload(ctx, d)
	if errdefs.Is(err, errdefs.StorageFull) && s.Ballast.Release(d.Size+d.Size/8) {
		err = WrapStorageError(ctx, s.Bucket.Put(ctx, objectName(d.ID), d.object))
	}
	if err == nil {
		err = s.DB.ReplacePacks(ctx, ids, d.Pack, func(use *database.PackRef) (chunks database.ChunkSet, ok bool) {
			for id, at := range rows(old[use.Pack]) {
				if to, copied := moved[id]; use.Chunks.Has(int(at.row)) && !copied {
					return nil, false
				} else if use.Chunks.Has(int(at.row)) {
					chunks.Set(int(to.row))
				}
			}
			return chunks, true
		})
	}
	if err == nil {
		c.Rewritten = c.Rewritten + len(ids)
		c.Freed = c.Freed - d.Size
		return nil
	}
	_ = s.DB.ExtendReservations(ctx, []*database.Pack{d.Pack}, time.Now()) // else the lease runs out
	if errors.Is(err, database.ErrStale) || errors.Is(err, database.ErrCondemned) {
		return nil // a new snapshot needs more of them than was copied
	}
	return err
}
