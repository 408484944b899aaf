package database

import (
	"context"
	"time"
)

// Pack is the record of one object in the chunk store.
//
// A pack is reserved before its upload, and committed along with the first snapshot that uses it. Once no snapshot
// uses it, or its reservation has expired, it is condemned: marked for deletion, after which no commit can refer to it.
// Its record is deleted only after its object is, so the store never holds an object that has no record.
type Pack struct {
	ID   string
	Team string
	// Key is the ID of the wrapped key that encrypts the pack.
	Key  string
	Size int64
	// Contents is a copy of the pack's table of contents.
	Contents []byte
	// Damaged keeps new snapshots from relying on the pack.
	Damaged bool
}

// PackUsage says what a snapshot needs from the chunk store.
type PackUsage struct {
	// Written are the packs that were reserved and uploaded for the snapshot.
	Written []*Pack
	// Chunks has the chunks that the snapshot needs, by the ID of their pack.
	Chunks map[string]ChunkSet
}

// PackRef is the set of chunks that one snapshot needs from one pack.
type PackRef struct {
	Snapshot string
	Pack     string
	Chunks   ChunkSet
}

// isCommitted is the condition that a pack is neither reserved nor condemned.
const isCommitted = `leased_until = 0 AND condemned_at = 0`

func packSummaryColumns(p *Pack) []column {
	return []column{
		{"id", &p.ID},
		{"team_id", &p.Team},
		{"key_id", &p.Key},
		{"size", &p.Size},
		{"damaged", &p.Damaged},
	}
}

var (
	// packSummariesTable reads packs without their tables of contents, which are large.
	packSummariesTable = newTable("packs", packSummaryColumns)

	packsTable = newTable("packs", func(p *Pack) []column {
		return append(packSummaryColumns(p), column{"contents", &p.Contents})
	})

	packRefsTable = newTable("snapshot_packs", func(r *PackRef) []column {
		return []column{
			{"snapshot_id", &r.Snapshot},
			{"pack_id", &r.Pack},
			{"chunks", (*[]byte)(&r.Chunks)},
		}
	})
)

// ReservePack records a pack that is about to be uploaded, and protects it from collection until a time.
// It does not wait for the disk: if a crash of the host loses the record, that only leaves a stray object.
func (db *DB) ReservePack(ctx context.Context, p *Pack, until time.Time) error {
	return db.write(ctx, writeOptions{mode: unsynced}, func(ctx context.Context, tx transaction) error {
		return insertRow(ctx, tx, "packs", []column{
			{"id", p.ID},
			{"team_id", p.Team},
			{"key_id", p.Key},
			{"size", p.Size},
			{"leased_until", micros(until)},
			{"condemned_at", 0},
			{"loose", false},
			{"damaged", false},
			{"contents", []byte{0}}, // The commit replaces this placeholder.
			{"created_at", micros(Now())},
		})
	})
}

// ExtendReservations sets a new expiry on the reservations of packs. It skips the packs that have been committed.
func (db *DB) ExtendReservations(ctx context.Context, packs []*Pack, until time.Time) error {
	const extend = `UPDATE packs SET leased_until = $2 WHERE id = $1 AND leased_until <> 0`
	return db.write(ctx, writeOptions{mode: unsynced}, func(ctx context.Context, tx transaction) error {
		for _, p := range packs {
			if err := exec(ctx, tx, extend, p.ID, micros(until)); err != nil {
				return err
			}
		}
		return nil
	})
}

func savePackUsage(ctx context.Context, tx transaction, snapshotID string, usage *PackUsage) error {
	for _, p := range usage.Written {
		if err := commitPack(ctx, tx, p); err != nil {
			return err
		}
	}
	for packID, chunks := range usage.Chunks {
		if err := insertPackRef(ctx, tx, PackRef{Snapshot: snapshotID, Pack: packID, Chunks: chunks}); err != nil {
			return err
		}
	}
	return nil
}

func commitPack(ctx context.Context, tx transaction, p *Pack) error {
	return execOne(ctx, tx, ErrCondemned,
		`UPDATE packs SET leased_until = 0, size = $2, contents = $3 WHERE id = $1 AND condemned_at = 0`,
		p.ID, p.Size, p.Contents)
}

func insertPackRef(ctx context.Context, tx transaction, ref PackRef) error {
	return execOne(ctx, tx, ErrCondemned, `INSERT INTO snapshot_packs (snapshot_id, pack_id, chunks)
		SELECT $1, id, $3 FROM packs WHERE id = $2 AND condemned_at = 0`, ref.Snapshot, ref.Pack, []byte(ref.Chunks))
}

// Packs lists the committed packs that a key encrypts.
func (db *DB) Packs(ctx context.Context, key string) ([]*Pack, error) {
	return packsTable.list(ctx, db, `key_id = $1 AND `+isCommitted+` ORDER BY id`, key)
}

// CommittedPacks lists the committed packs of every key, without their Contents.
func (db *DB) CommittedPacks(ctx context.Context) ([]*Pack, error) {
	return packSummariesTable.list(ctx, db, isCommitted+` ORDER BY id`)
}

// PackIDs lists the IDs of all packs, in whatever state.
func (db *DB) PackIDs(ctx context.Context) ([]*string, error) {
	return readAll(ctx, db, scanText, `SELECT id FROM packs`)
}

// PackRefs lists the references to the packs that a key encrypts.
func (db *DB) PackRefs(ctx context.Context, key string) ([]*PackRef, error) {
	return packRefsTable.list(ctx, db, `pack_id IN (SELECT id FROM packs WHERE key_id = $1)`, key)
}

// SetPackDamaged records whether a pack is damaged.
func (db *DB) SetPackDamaged(ctx context.Context, id string, damaged bool) error {
	return db.exec(ctx, writeOptions{}, `UPDATE packs SET damaged = $2 WHERE id = $1`, id, damaged)
}

// StorageTotals says how much is in the chunk store.
type StorageTotals struct {
	Snapshots, Packs, Bytes int64
}

// StorageTotals adds up a team's snapshots and committed packs, or every team's if team is empty.
func (db *DB) StorageTotals(ctx context.Context, team string) (StorageTotals, error) {
	const totals = `SELECT count(*), coalesce(sum(size), 0),
		(SELECT count(*) FROM snapshots WHERE removed_at = 0 AND $1 IN ('', team_id))
		FROM packs WHERE ` + isCommitted + ` AND $1 IN ('', team_id)`
	var t StorageTotals
	err := db.readRow(ctx, totals, team)(&t.Packs, &t.Bytes, &t.Snapshots)
	return t, err
}
