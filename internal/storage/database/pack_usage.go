package database

import (
	"context"
	"errors"
	"maps"
)

// A snapshot needs nearly the same chunks as its parent, in hundreds of packs. So a snapshot can have a base, and its
// rows in snapshot_packs then hold only the exclusive or of its bitmaps and its base's. Either way, a chunk is needed
// by some snapshot exactly if some row has its bit, which is all that garbage collection has to know.

// PackUsage says what a snapshot needs from the chunk store.
type PackUsage struct {
	// Written are the packs that were reserved and uploaded for the snapshot.
	Written []*Pack
	// Chunks has the chunks that the snapshot needs, by the ID of their pack.
	Chunks map[string]ChunkSet
	// Base, if set, is a similar snapshot with the same key, and BaseChunks are the Chunks that it was saved with.
	Base       string
	BaseChunks map[string]ChunkSet
}

// PackRef is a row of snapshot_packs: the chunks of one pack in which a snapshot differs from its base, or that the
// snapshot needs if it has no base.
type PackRef struct {
	Snapshot string
	Pack     string
	Chunks   ChunkSet
}

var packRefsTable = newTable("snapshot_packs", func(r *PackRef) []column {
	return []column{
		{"snapshot_id", &r.Snapshot},
		{"pack_id", &r.Pack},
		{"chunks", (*[]byte)(&r.Chunks)},
	}
})

func savePackUsage(ctx context.Context, tx transaction, snapshotID string, usage *PackUsage) error {
	for _, p := range usage.Written {
		if err := commitPack(ctx, tx, p); err != nil {
			return err
		}
	}
	hasBase, err := insertBase(ctx, tx, snapshotID, usage.Base)
	if err != nil {
		return err
	}

	rows := usage.Chunks
	if hasBase {
		rows = toggled(usage.Chunks, usage.BaseChunks)
	}
	for packID, chunks := range rows {
		if err := insertPackRef(ctx, tx, PackRef{Snapshot: snapshotID, Pack: packID, Chunks: chunks}); err != nil {
			return err
		}
	}
	return nil
}

// insertBase gives a snapshot its base, unless the base has been purged. It also gives none while a server of the first
// release is running, because that server would purge a base without passing its rows on.
func insertBase(ctx context.Context, tx transaction, snapshotID, baseID string) (inserted bool, err error) {
	if baseID == "" {
		return false, nil
	}
	err = execOne(ctx, tx, ErrNotFound, `INSERT INTO snapshot_bases (snapshot_id, base_id)
		SELECT $1, id FROM snapshots WHERE id = $2 AND NOT pending AND NOT `+anyOutdatedReplica, snapshotID, baseID)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

func insertPackRef(ctx context.Context, tx transaction, ref PackRef) error {
	return execOne(ctx, tx, ErrCondemned, `INSERT INTO snapshot_packs (snapshot_id, pack_id, chunks)
		SELECT $1, id, $3 FROM packs WHERE id = $2 AND condemned_at = 0`, ref.Snapshot, ref.Pack, []byte(ref.Chunks))
}

// toggled returns the exclusive or of two sets of bitmaps, without the packs in which they are equal.
func toggled(a, b map[string]ChunkSet) map[string]ChunkSet {
	result := make(map[string]ChunkSet, len(a))
	maps.Copy(result, a)
	for pack, chunks := range b {
		result[pack] = chunks.xor(a[pack])
		if len(result[pack]) == 0 {
			delete(result, pack)
		}
	}
	return result
}

// passOnPackRefs makes the snapshots that have a given base independent of it, so that the base can be deleted.
func passOnPackRefs(ctx context.Context, tx transaction, baseID string) error {
	heirs, err := query(ctx, tx, scanText, `SELECT snapshot_id FROM snapshot_bases WHERE base_id = $1`, baseID)
	if err != nil || len(heirs) == 0 {
		return err
	}
	refs, err := packRefsTable.query(ctx, tx, `snapshot_id = $1`, baseID)
	if err != nil {
		return err
	}
	for _, heir := range heirs {
		for _, ref := range refs {
			if err := togglePackRef(ctx, tx, PackRef{Snapshot: *heir, Pack: ref.Pack, Chunks: ref.Chunks}); err != nil {
				return err
			}
		}
	}

	err = execOne(ctx, tx, ErrNotFound, `UPDATE snapshot_bases
		SET base_id = (SELECT base_id FROM snapshot_bases WHERE snapshot_id = $1)
		WHERE base_id = $1 AND EXISTS (SELECT 1 FROM snapshot_bases WHERE snapshot_id = $1)`, baseID)
	if errors.Is(err, ErrNotFound) { // The base has no base of its own, so the heirs' rows are complete.
		return exec(ctx, tx, `DELETE FROM snapshot_bases WHERE base_id = $1`, baseID)
	}
	return err
}

// togglePackRef flips some bits of a row. A row without any bit must not exist, since it would keep its pack alive.
func togglePackRef(ctx context.Context, tx transaction, ref PackRef) error {
	const take = `DELETE FROM snapshot_packs WHERE snapshot_id = $1 AND pack_id = $2 RETURNING chunks`
	var old []byte
	if err := forEachRow(ctx, tx, func(scan row) error { return scan(&old) }, take, ref.Snapshot, ref.Pack); err != nil {
		return err
	}
	ref.Chunks = ref.Chunks.xor(old)
	if len(ref.Chunks) == 0 {
		return nil
	}
	return packRefsTable.insert(ctx, tx, &ref)
}

const inPacksOfKey = `pack_id IN (SELECT id FROM packs WHERE key_id = $1)`

// PackRefs lists the references to the packs that a key encrypts.
func (db *DB) PackRefs(ctx context.Context, key string) ([]*PackRef, error) {
	return packRefsTable.list(ctx, db, inPacksOfKey, key)
}

// NeededChunks returns the chunks that each of a key's snapshots needs, by the ID of the snapshot and then of the pack.
func (db *DB) NeededChunks(ctx context.Context, key string) (map[string]map[string]ChunkSet, error) {
	// One statement sees both tables at the same instant.
	const statement = `SELECT snapshot_id, pack_id, chunks, '' FROM snapshot_packs WHERE ` + inPacksOfKey + `
		UNION ALL SELECT snapshot_id, '', NULL, base_id FROM snapshot_bases JOIN snapshots ON id = snapshot_id
		WHERE lineage IN (SELECT lineage FROM snapshot_packs JOIN snapshots ON id = snapshot_id WHERE ` + inPacksOfKey + `)`
	type refOrBase struct {
		PackRef

		base string
	}
	rows, err := readAll(ctx, db, func(scan row) (*refOrBase, error) {
		var r refOrBase
		return &r, scan(&r.Snapshot, &r.Pack, (*[]byte)(&r.Chunks), &r.base)
	}, statement, key)
	if err != nil {
		return nil, err
	}

	needed := map[string]map[string]ChunkSet{}
	bases := map[string]string{}
	for _, r := range rows {
		if needed[r.Snapshot] == nil {
			needed[r.Snapshot] = map[string]ChunkSet{}
		}
		if r.base != "" {
			bases[r.Snapshot] = r.base
		} else {
			needed[r.Snapshot][r.Pack] = r.Chunks
		}
	}
	for id := range needed {
		applyBase(needed, bases, id)
	}
	return needed, nil
}

// applyBase turns a snapshot's differences from its base into all that it needs, and removes it from bases.
func applyBase(needed map[string]map[string]ChunkSet, bases map[string]string, id string) {
	base, hasBase := bases[id]
	if !hasBase {
		return
	}
	delete(bases, id)
	applyBase(needed, bases, base)
	needed[id] = toggled(needed[base], needed[id])
}
