package database

import (
	"context"

	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// saveGenerations records the generations of a stored checkpoint. The rows are deleted along with the snapshot's.
func saveGenerations(ctx context.Context, tx transaction, snap *sandbox.Snapshot) error {
	const insert = `INSERT INTO snapshot_generations (snapshot_id, name, lineage, part) VALUES ($1, $2, $3, $4)`
	for name, part := range snap.Generations {
		if err := exec(ctx, tx, insert, snap.ID, name, snap.Lineage, part); err != nil {
			return err
		}
	}
	return nil
}

// Generation returns the encoded part under which some checkpoint of a lineage has stored a generation.
func (db *DB) Generation(ctx context.Context, lineage, name string) ([]byte, error) {
	scanPart := func(scan row) (*[]byte, error) {
		var part []byte
		err := scan(&part)
		return &part, err
	}
	const statement = `SELECT part FROM snapshot_generations WHERE lineage = $1 AND name = $2 LIMIT 1`
	part, err := readOne(ctx, db, scanPart, statement, lineage, name)
	if err != nil {
		return nil, err
	}
	return *part, nil
}

// LineageHasGenerations reports whether any checkpoint of a lineage has a generation.
func (db *DB) LineageHasGenerations(ctx context.Context, lineage string) (found bool, err error) {
	err = db.readRow(ctx, `SELECT EXISTS (SELECT 1 FROM snapshot_generations WHERE lineage = $1)`, lineage)(&found)
	return found, err
}
