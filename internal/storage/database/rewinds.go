package database

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/model/sandbox"
)

var rewindsTable = newTable("rewinds", func(r *sandbox.RewindRecord) []column {
	return []column{
		{"request", &r.Request},
		{"sandbox_id", &r.Sandbox},
		{"made_at", timeColumn{&r.At}},
		{"undo", &r.Undo},
		{"target", &r.Target},
	}
})

// insertRewind adds a sandbox's latest rewind to its history.
func insertRewind(ctx context.Context, tx transaction, sb *sandbox.Sandbox) error {
	return insertRow(ctx, tx, "rewinds", []column{
		{"request", sb.Rewind.Request},
		{"sandbox_id", sb.ID},
		{"lineage", sb.Lineage},
		{"made_at", micros(sb.Rewind.At)},
		{"undo", sb.Undo},
		{"target", sb.Rewind.Snapshot},
	})
}

// Rewind finds the rewind that a request made.
func (db *DB) Rewind(ctx context.Context, request string) (*sandbox.RewindRecord, error) {
	return rewindsTable.find(ctx, db, `request = $1`, request)
}

// RewindAt finds a sandbox's last rewind at or before a time.
func (db *DB) RewindAt(ctx context.Context, sandboxID string, at time.Time) (*sandbox.RewindRecord, error) {
	const last = `sandbox_id = $1 AND made_at <= $2 ORDER BY made_at DESC LIMIT 1`
	return rewindsTable.find(ctx, db, last, sandboxID, micros(at))
}

// Pasts returns the origin and the rewinds of each sandbox of a lineage, except the deleted sandboxes.
func (db *DB) Pasts(ctx context.Context, lineage string) ([]*sandbox.Past, error) {
	scanPast := func(scan row) (*sandbox.Past, error) {
		var p sandbox.Past
		err := scan(&p.Sandbox, timeColumn{&p.CreatedAt}, &p.Origin, &p.Head)
		return &p, err
	}
	const selectPasts = `SELECT id, created_at, origin, head FROM sandboxes WHERE lineage = $1 AND deleted_at = 0`
	pasts, err := readAll(ctx, db, scanPast, selectPasts, lineage)
	if err != nil || len(pasts) == 0 {
		return nil, err
	}

	rewinds, err := rewindsTable.list(ctx, db, `lineage = $1 ORDER BY made_at`, lineage)
	if err != nil {
		return nil, err
	}
	bySandbox := map[string][]*sandbox.RewindRecord{}
	for _, rewind := range rewinds {
		bySandbox[rewind.Sandbox] = append(bySandbox[rewind.Sandbox], rewind)
	}
	for _, past := range pasts {
		past.Rewinds = bySandbox[past.Sandbox]
	}
	return pasts, nil
}

// DeleteRewinds deletes the records of rewinds.
// It does not wait for the disk, because the next collection repeats a deletion that a crash loses.
func (db *DB) DeleteRewinds(ctx context.Context, rewinds []*sandbox.RewindRecord) error {
	if len(rewinds) == 0 {
		return nil
	}
	return db.write(ctx, writeOptions{mode: unsynced}, func(ctx context.Context, tx transaction) error {
		for _, rewind := range rewinds {
			if err := exec(ctx, tx, `DELETE FROM rewinds WHERE request = $1`, rewind.Request); err != nil {
				return err
			}
		}
		return nil
	})
}
