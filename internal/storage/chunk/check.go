package chunk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// CheckResult is the outcome of an integrity check of one key's packs.
type CheckResult struct {
	// Packs is how many packs were checked, and Bytes is their total size.
	Packs int
	Bytes int64
	// Problems has a description of each damaged pack.
	Problems []string

	checked map[string]*database.Pack
	// needed has the chunks that each snapshot needs, by the ID of the snapshot and then of the pack.
	needed map[string]map[string]database.ChunkSet
	// readable has every copy of each chunk that the check found no damage in.
	readable map[ID][]location
}

// IntactChunks returns a test for the chunks that are recorded as needed by a snapshot, and that the check found no
// damage in. Garbage collection keeps only recorded chunks, so a snapshot is safe only if all its chunks pass.
func (r *CheckResult) IntactChunks(snapshotID string) func(ID) bool {
	needed := r.needed[snapshotID]
	isNeeded := func(loc location) bool { return needed[loc.pack.ID].Has(int(loc.row)) }
	return func(id ID) bool { return slices.ContainsFunc(r.readable[id], isNeeded) }
}

func (r *CheckResult) checkedAllNeeded() bool {
	for _, packs := range r.needed {
		for pack := range packs {
			if r.checked[pack] == nil {
				return false
			}
		}
	}
	return true
}

// Check verifies every chunk in a key's packs, and records which packs are damaged, so that writers stop reusing their
// chunks. A quick check reads only each pack's table of contents.
func (s *Store) Check(ctx context.Context, key *Key, quick bool) (*CheckResult, error) {
	result := &CheckResult{checked: map[string]*database.Pack{}, readable: map[ID][]location{}}

	// Compaction may replace packs during the check, so repeat until the snapshots refer only to checked packs.
	for {
		var err error
		result.needed, err = s.DB.NeededChunks(ctx, key.ID)
		if err != nil {
			return nil, fmt.Errorf("list the chunks that snapshots need: %w", err)
		}
		if err := s.checkNewPacks(ctx, key, quick, result); err != nil {
			return nil, err
		}
		if result.checkedAllNeeded() {
			return result, nil
		}
	}
}

// checkNewPacks checks the key's packs that are not in result yet.
func (s *Store) checkNewPacks(ctx context.Context, key *Key, quick bool, result *CheckResult) error {
	packs, err := s.DB.Packs(ctx, key.ID)
	if err != nil {
		return fmt.Errorf("list the packs to check: %w", err)
	}
	for _, pack := range packs {
		if result.checked[pack.ID] != nil {
			continue
		}
		if err := s.checkPack(ctx, key, pack, quick, result); err != nil {
			return err
		}
	}
	return nil
}

// packDamage describes what is wrong with a pack. The zero value means that the pack is intact.
type packDamage struct {
	// problem completes a sentence whose subject is the pack.
	problem    string
	unreadable database.ChunkSet
}

func (s *Store) checkPack(ctx context.Context, key *Key, pack *database.Pack, quick bool, result *CheckResult) error {
	var offset int64
	if quick {
		offset = pack.Size - int64(len(appendTrailer(nil, pack)))
	}
	data := make([]byte, pack.Size-offset)
	err := s.Bucket.Read(ctx, objectName(pack.ID), offset, data)

	var damage packDamage
	switch {
	case errors.Is(err, blob.ErrNotFound):
		lost, err := s.isLost(ctx, key, pack)
		if err != nil || !lost {
			return err
		}
		damage = missingPackDamage(pack)
	case err != nil:
		return WrapStorageError(ctx, err)
	case quick:
		damage = inspectTrailer(pack, data)
	default:
		damage = inspectObject(key, pack, data)
	}
	return s.recordDamage(ctx, pack, damage, result)
}

// isLost reports whether a pack whose object cannot be found should still exist. It should not if garbage collection
// has removed it since the check began.
func (s *Store) isLost(ctx context.Context, key *Key, pack *database.Pack) (bool, error) {
	packs, err := s.DB.Packs(ctx, key.ID)
	if err != nil {
		return false, fmt.Errorf("look up the missing pack %s: %w", pack.ID, err)
	}
	if err := s.checkAvailable(ctx); err != nil {
		return false, err
	}
	return slices.ContainsFunc(packs, func(p *database.Pack) bool { return p.ID == pack.ID }), nil
}

func missingPackDamage(pack *database.Pack) packDamage {
	damage := packDamage{problem: "is missing or truncated"}
	for row := range chunkCount(pack) {
		damage.unreadable.Set(row)
	}
	return damage
}

const damagedFraming = "has a damaged header or table of contents"

// inspectTrailer is the quick check. It does not see the chunks, so it cannot clear a pack that is marked as damaged.
func inspectTrailer(pack *database.Pack, trailer []byte) packDamage {
	if !bytes.Equal(trailer, appendTrailer(nil, pack)) {
		return packDamage{problem: damagedFraming}
	}
	if pack.Damaged {
		return packDamage{problem: "was found damaged by an earlier check"}
	}
	return packDamage{}
}

// inspectObject is the full check.
func inspectObject(key *Key, pack *database.Pack, object []byte) packDamage {
	var damage packDamage
	count := 0
	for id, loc := range chunksOf(pack) {
		if !key.verify(id, loc.bytesIn(object)) {
			damage.unreadable.Set(int(loc.row))
			count++
		}
	}

	if count > 0 {
		damage.problem = fmt.Sprintf("has %d of its %d chunks damaged", count, chunkCount(pack))
	} else if !bytes.HasPrefix(object, packHeader(pack.Key)) || !bytes.HasSuffix(object, appendTrailer(nil, pack)) {
		damage.problem = damagedFraming
	}
	return damage
}

// recordDamage adds a pack to result, and sets or clears the pack's damaged flag in the database.
func (s *Store) recordDamage(ctx context.Context, pack *database.Pack, damage packDamage, result *CheckResult) error {
	result.checked[pack.ID] = pack
	for id, loc := range chunksOf(pack) {
		if !damage.unreadable.Has(int(loc.row)) {
			result.readable[id] = append(result.readable[id], loc)
		}
	}
	result.Packs++
	result.Bytes += pack.Size

	damaged := damage.problem != ""
	if damaged {
		result.Problems = append(result.Problems, fmt.Sprintf("the pack %s %s", objectName(pack.ID), damage.problem))
	}
	if damaged == pack.Damaged {
		return nil
	}
	if err := s.DB.SetPackDamaged(ctx, pack.ID, damaged); err != nil {
		return fmt.Errorf("record the state of the pack %s: %w", pack.ID, err)
	}
	return nil
}

// UnknownObjects returns the sorted names of the objects in the packs' directory that the database has no record of.
// Garbage collection never deletes such objects.
func (s *Store) UnknownObjects(ctx context.Context) ([]string, error) {
	// Packs come and go during the listing, so a record from either before or after it counts.
	before, err := s.DB.PackIDs(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the packs in the database: %w", err)
	}
	objects, err := s.Bucket.List(ctx, packDir)
	if err != nil {
		return nil, WrapStorageError(ctx, err)
	}
	after, err := s.DB.PackIDs(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the packs in the database: %w", err)
	}
	known := map[string]bool{}
	for _, id := range slices.Concat(before, after) {
		known[*id] = true
	}

	var unknown []string
	for name := range objects {
		// The read rules out a pack that was both created and deleted between the two queries.
		if !known[path.Base(name)] && s.Bucket.Read(ctx, name, 0, make([]byte, 1)) == nil {
			unknown = append(unknown, name)
		}
	}
	slices.Sort(unknown)
	return unknown, nil
}
