package database

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// Pack is the record of an object of the chunk store.
type Pack struct {
	ID, Team, Key string
	Size          int64
	// Contents is its table of contents.
	Contents []byte
	// Damaged keeps new snapshots from relying on it.
	Damaged bool
}

// ChunkSet is a set of a pack's chunks.
type ChunkSet []byte

// Set adds a chunk.
func (b *ChunkSet) Set(i int) {
	*b = append(*b, make([]byte, max(i/8+1-len(*b), 0))...)
	(*b)[i/8] |= 1 << (i % 8)
}

// Has reports whether a chunk is in the set.
func (b ChunkSet) Has(i int) bool { return i/8 < len(b) && b[i/8]&(1<<(i%8)) != 0 }

// Merge adds another set's chunks.
func (b *ChunkSet) Merge(other ChunkSet) {
	*b = append(*b, make([]byte, max(len(other)-len(*b), 0))...)
	for i, bits := range other {
		(*b)[i] |= bits
	}
}

// PackUsage is what a snapshot needs of the packs.
type PackUsage struct {
	// Written are the packs that were leased and uploaded for it.
	Written []*Pack
	Chunks  map[string]ChunkSet
}

func (p *Pack) commit(ctx context.Context, tx transaction) error {
	return changeOne(ctx, tx, ErrCondemned, `UPDATE packs SET leased_until = 0, size = $2, contents = $3 WHERE id = $1 AND condemned_at = 0`, p.ID, p.Size, p.Contents)
}

func (u *PackUsage) save(ctx context.Context, tx transaction, snapshot string) error {
	for _, pack := range u.Written {
		if err := pack.commit(ctx, tx); err != nil {
			return err
		}
	}
	for pack, chunks := range u.Chunks {
		if err := use(ctx, tx, snapshot, pack, chunks); err != nil {
			return err
		}
	}
	return nil
}

func use(ctx context.Context, tx transaction, snapshot, pack string, chunks ChunkSet) error {
	return changeOne(ctx, tx, ErrCondemned, `INSERT INTO snapshot_packs (snapshot_id, pack_id, chunks)
		SELECT $1, id, $3 FROM packs WHERE id = $2 AND condemned_at = 0`, snapshot, pack, []byte(chunks))
}

// ReservePack records a pack that is about to be uploaded. A crash of the host
// may lose the record, which leaves a stray object and nothing worse.
func (s *DB) ReservePack(ctx context.Context, p *Pack, until time.Time) error {
	return s.write(ctx, unsynced, nil, func(ctx context.Context, tx transaction) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO packs (id, team_id, key_id, size, leased_until, condemned_at, loose, damaged, contents, created_at)
			VALUES ($1, $2, $3, $4, $5, 0, FALSE, FALSE, $6, $7)`, p.ID, p.Team, p.Key, p.Size, stamp(until), []byte{0}, stamp(Now()))
		return err
	}, nil)
}

// ExtendReservations moves the ends of the leases of packs that have not been committed.
func (s *DB) ExtendReservations(ctx context.Context, packs []*Pack, until time.Time) error {
	return s.write(ctx, unsynced, nil, func(ctx context.Context, tx transaction) error {
		for _, p := range packs {
			if _, err := tx.ExecContext(ctx, `UPDATE packs SET leased_until = $2 WHERE id = $1 AND leased_until <> 0`, p.ID, stamp(until)); err != nil {
				return err
			}
		}
		return nil
	}, nil)
}

func scanPack(rows *sql.Rows) (*Pack, error) {
	var p Pack
	return &p, rows.Scan(&p.ID, &p.Team, &p.Key, &p.Size, &p.Damaged, &p.Contents)
}

// Packs lists the packs of a key that have been committed and not condemned.
func (s *DB) Packs(ctx context.Context, key string) ([]*Pack, error) {
	return all(ctx, s, scanPack, `SELECT id, team_id, key_id, size, damaged, contents FROM packs
		WHERE key_id = $1 AND leased_until = 0 AND condemned_at = 0 ORDER BY id`, key)
}

// CommittedPacks lists those of every key that have not been condemned, without their contents.
func (s *DB) CommittedPacks(ctx context.Context) ([]*Pack, error) {
	return all(ctx, s, scanPack, `SELECT id, team_id, key_id, size, damaged, NULL FROM packs WHERE leased_until = 0 AND condemned_at = 0 ORDER BY id`)
}

// PackIDs lists every pack that has a record.
func (s *DB) PackIDs(ctx context.Context) ([]*string, error) {
	return all(ctx, s, scanText, `SELECT id FROM packs`)
}

// SetPackDamaged says whether a pack is damaged.
func (s *DB) SetPackDamaged(ctx context.Context, id string, damaged bool) error {
	return s.exec(ctx, nil, nil, `UPDATE packs SET damaged = $2 WHERE id = $1`, id, damaged)
}

// PackRef is the chunks that one snapshot needs of one pack.
type PackRef struct {
	Snapshot, Pack string
	Chunks         ChunkSet
}

const selectUses = `SELECT snapshot_id, pack_id, chunks FROM snapshot_packs WHERE `

func scanUse(rows *sql.Rows) (*PackRef, error) {
	var u PackRef
	return &u, rows.Scan(&u.Snapshot, &u.Pack, (*[]byte)(&u.Chunks))
}

// PackRefs lists the uses of a key's packs.
func (s *DB) PackRefs(ctx context.Context, key string) ([]*PackRef, error) {
	return all(ctx, s, scanUse, selectUses+`pack_id IN (SELECT id FROM packs WHERE key_id = $1)`, key)
}

// TakeKeysToCompact lists the keys whose packs have lost a user since it was last called.
func (s *DB) TakeKeysToCompact(ctx context.Context) (keys []*string, err error) {
	err = s.sweep(ctx, unsynced, nil, func(ctx context.Context, tx transaction, key string) error {
		err := changeOne(ctx, tx, ErrNotFound, `UPDATE packs SET loose = FALSE WHERE key_id = $1 AND loose`, key)
		if errors.Is(err, ErrNotFound) { // another caller has it
			return nil
		}
		keys = append(keys, &key)
		return err
	}, `SELECT DISTINCT team_id, key_id FROM packs WHERE loose`)
	return keys, err
}

// MarkForCompaction has TakeLooseKeys list a key again, after a compaction of its packs has failed.
func (s *DB) MarkForCompaction(ctx context.Context, key string) error {
	return s.exec(ctx, nil, nil, `UPDATE packs SET loose = TRUE WHERE id =
		(SELECT min(id) FROM packs WHERE key_id = $1 AND leased_until = 0 AND condemned_at = 0)`, key)
}

// ReplacePacks commits a pack in the place of others, which it condemns. move
// gives a use's chunks in the new pack, or false if one of them is not there, which is ErrStale.
func (s *DB) ReplacePacks(ctx context.Context, old []string, next *Pack, move func(*PackRef) (ChunkSet, bool)) error {
	return s.transact(ctx, of(next.Team), func(ctx context.Context, tx transaction) error {
		moved := map[string]ChunkSet{}
		for _, id := range old {
			uses, err := query(ctx, tx, scanUse, selectUses+`pack_id = $1`, id)
			if err != nil {
				return err
			}
			for _, u := range uses {
				chunks, ok := move(u)
				if !ok {
					return ErrStale
				}
				chunks.Merge(moved[u.Snapshot])
				moved[u.Snapshot] = chunks
			}
			if _, err := tx.ExecContext(ctx, `DELETE FROM snapshot_packs WHERE pack_id = $1`, id); err != nil {
				return err
			}
			if err := changeOne(ctx, tx, ErrStale, `UPDATE packs SET condemned_at = $2 WHERE id = $1 AND condemned_at = 0`, id, stamp(Now())); err != nil {
				return err
			}
		}
		err := next.commit(ctx, tx)
		for snapshot, chunks := range moved {
			if err == nil {
				err = use(ctx, tx, snapshot, next.ID, chunks)
			}
		}
		return err
	})
}

// CondemnPacks marks the packs that no snapshot uses and no lease holds. From then on no commit can name them.
func (s *DB) CondemnPacks(ctx context.Context) error {
	const unused = ` WHERE condemned_at = 0 AND leased_until <= $1 AND NOT EXISTS (SELECT 1 FROM snapshot_packs WHERE pack_id = packs.id)`
	return s.sweep(ctx, synced, nil, func(ctx context.Context, tx transaction, id string) error {
		_, err := tx.ExecContext(ctx, `UPDATE packs SET condemned_at = $1`+unused+` AND id = $2`, stamp(Now()), id)
		return err
	}, `SELECT team_id, id FROM packs`+unused, stamp(Now()))
}

// CondemnedPacks lists those that were condemned up to a time, without their contents.
func (s *DB) CondemnedPacks(ctx context.Context, before time.Time) ([]*Pack, error) {
	return all(ctx, s, scanPack, `SELECT id, team_id, key_id, size, damaged, NULL FROM packs WHERE condemned_at > 0 AND condemned_at <= $1`, stamp(before))
}

// DeletePack forgets a condemned pack whose object is gone.
func (s *DB) DeletePack(ctx context.Context, id string) error {
	return s.write(ctx, unsynced, nil, func(ctx context.Context, tx transaction) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM packs WHERE id = $1 AND condemned_at > 0`, id)
		return err
	}, nil)
}

// StorageTotals is how much is in the chunk store.
type StorageTotals struct {
	Snapshots, Packs, Bytes int64
}

// StorageTotals adds up what a team has, or with "" what all have. It leaves out the packs that are coming or going.
func (s *DB) StorageTotals(ctx context.Context, team string) (t StorageTotals, err error) {
	err = s.row(ctx, `SELECT count(*), coalesce(sum(size), 0),
		(SELECT count(*) FROM snapshots WHERE removed_at = 0 AND $1 IN ('', team_id))
		FROM packs WHERE leased_until = 0 AND condemned_at = 0 AND $1 IN ('', team_id)`, team).Scan(&t.Packs, &t.Bytes, &t.Snapshots)
	return t, err
}
