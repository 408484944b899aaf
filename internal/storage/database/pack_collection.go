package database

import (
	"context"
	"errors"
	"time"
)

// A pack's loose column says that a snapshot which used the pack has been purged since the last compaction.

// TakeKeysToCompact lists the keys whose packs have lost a snapshot since the last call.
func (db *DB) TakeKeysToCompact(ctx context.Context) (keys []*string, err error) {
	take := func(ctx context.Context, tx transaction, key string) error {
		err := execOne(ctx, tx, ErrNotFound, `UPDATE packs SET loose = FALSE WHERE key_id = $1 AND loose`, key)
		if errors.Is(err, ErrNotFound) {
			return nil // Another caller has taken this key.
		}
		keys = append(keys, &key)
		return err
	}
	err = db.runSweep(ctx, sweep{
		mode:       unsynced,
		candidates: `SELECT DISTINCT team_id, key_id FROM packs WHERE loose`,
		change:     take,
	})
	return keys, err
}

// MarkForCompaction makes TakeKeysToCompact list a key again, after a compaction of its packs has failed.
func (db *DB) MarkForCompaction(ctx context.Context, key string) error {
	return db.exec(ctx, writeOptions{}, `UPDATE packs SET loose = TRUE
		WHERE id = (SELECT min(id) FROM packs WHERE key_id = $1 AND `+isCommitted+`)`, key)
}

// ReplacePacks commits a compacted pack, moves the references from the old packs to it, and condemns the old packs.
//
// translate returns the positions in the new pack of a reference's chunks, or false if the new pack lacks any of them.
// That happens if a snapshot was committed during the compaction, and ReplacePacks then fails with ErrStale.
// No two old positions may have the same new position.
func (db *DB) ReplacePacks(
	ctx context.Context, oldIDs []string, next *Pack, translate func(*PackRef) (ChunkSet, bool),
) error {
	return db.writeForTeam(ctx, next.Team, nil, func(ctx context.Context, tx transaction) error {
		chunksBySnapshot := map[string]ChunkSet{}
		for _, id := range oldIDs {
			refs, err := packRefsTable.query(ctx, tx, `pack_id = $1`, id)
			if err != nil {
				return err
			}
			for _, ref := range refs {
				chunks, ok := translate(ref)
				if !ok {
					return ErrStale
				}
				chunks.Merge(chunksBySnapshot[ref.Snapshot])
				chunksBySnapshot[ref.Snapshot] = chunks
			}
			if err := condemnReplacedPack(ctx, tx, id); err != nil {
				return err
			}
		}

		if err := commitPack(ctx, tx, next); err != nil {
			return err
		}
		for snapshot, chunks := range chunksBySnapshot {
			if err := insertPackRef(ctx, tx, PackRef{Snapshot: snapshot, Pack: next.ID, Chunks: chunks}); err != nil {
				return err
			}
		}
		return nil
	})
}

func condemnReplacedPack(ctx context.Context, tx transaction, id string) error {
	if err := exec(ctx, tx, `DELETE FROM snapshot_packs WHERE pack_id = $1`, id); err != nil {
		return err
	}
	return execOne(ctx, tx, ErrStale,
		`UPDATE packs SET condemned_at = $2 WHERE id = $1 AND condemned_at = 0`, id, micros(Now()))
}

// CondemnPacks marks for deletion the packs that no snapshot uses and no reservation protects.
func (db *DB) CondemnPacks(ctx context.Context) error {
	const unused = ` WHERE condemned_at = 0 AND leased_until <= $1
		AND NOT EXISTS (SELECT 1 FROM snapshot_packs WHERE pack_id = packs.id)`
	return db.runSweep(ctx, sweep{
		candidates: `SELECT team_id, id FROM packs` + unused,
		args:       []any{micros(Now())},
		change: func(ctx context.Context, tx transaction, id string) error {
			return exec(ctx, tx, `UPDATE packs SET condemned_at = $1`+unused+` AND id = $2`, micros(Now()), id)
		},
	})
}

// CondemnedPacks lists the packs that were condemned at or before a time, without their Contents.
func (db *DB) CondemnedPacks(ctx context.Context, before time.Time) ([]*Pack, error) {
	return packSummariesTable.list(ctx, db, `condemned_at > 0 AND condemned_at <= $1`, micros(before))
}

// DeletePack deletes the record of a condemned pack whose object is gone.
func (db *DB) DeletePack(ctx context.Context, id string) error {
	return db.exec(ctx, writeOptions{mode: unsynced}, `DELETE FROM packs WHERE id = $1 AND condemned_at > 0`, id)
}
