package database

import (
	"context"
	"errors"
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

	// packStatesTable reads only what the index packs_committed has.
	packStatesTable = newTable("packs", func(p *Pack) []column {
		return []column{{"id", &p.ID}, {"damaged", &p.Damaged}}
	})

	packsTable = newTable("packs", func(p *Pack) []column {
		return append(packSummaryColumns(p), column{"contents", &p.Contents})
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

func commitPack(ctx context.Context, tx transaction, p *Pack) error {
	return execOne(ctx, tx, ErrCondemned,
		`UPDATE packs SET leased_until = 0, size = $2, contents = $3 WHERE id = $1 AND condemned_at = 0`,
		p.ID, p.Size, p.Contents)
}

// Packs lists the committed packs that a key encrypts.
func (db *DB) Packs(ctx context.Context, key string) ([]*Pack, error) {
	return packsTable.list(ctx, db, `key_id = $1 AND `+isCommitted+` ORDER BY id`, key)
}

// RefreshPacks is like Packs, for a caller that has the result of an earlier call by ID. It returns the caller's own
// record of each pack that is unchanged, and avoids reading that pack's table of contents again.
func (db *DB) RefreshPacks(ctx context.Context, key string, known map[string]*Pack) ([]*Pack, error) {
	if len(known) == 0 {
		return db.Packs(ctx, key)
	}
	packs, err := packStatesTable.list(ctx, db, `key_id = $1 AND `+isCommitted+` ORDER BY id`, key)
	if err != nil {
		return nil, err
	}

	for i, listed := range packs {
		packs[i] = known[listed.ID]
		if packs[i] != nil && packs[i].Damaged == listed.Damaged {
			continue
		}
		packs[i], err = packsTable.find(ctx, db, `id = $1`, listed.ID)
		if errors.Is(err, ErrNotFound) { // The pack has been deleted since the listing.
			return db.Packs(ctx, key)
		}
		if err != nil {
			return nil, err
		}
	}
	return packs, nil
}

// CommittedPacks lists the committed packs of every key, without their Contents.
func (db *DB) CommittedPacks(ctx context.Context) ([]*Pack, error) {
	return packSummariesTable.list(ctx, db, isCommitted+` ORDER BY id`)
}

// PackIDs lists the IDs of all packs, in whatever state.
func (db *DB) PackIDs(ctx context.Context) ([]*string, error) {
	return readAll(ctx, db, scanText, `SELECT id FROM packs`)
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
