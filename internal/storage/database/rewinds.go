package database

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/model/sandbox"
)

const selectRewinds = `SELECT request, sandbox_id, made_at, undo, target FROM rewinds WHERE `

func scanRewind(rows *sql.Rows) (*sandbox.RewindRecord, error) {
	var r sandbox.RewindRecord
	return &r, rows.Scan(&r.Request, &r.Sandbox, into{&r.At}, &r.Undo, &r.Target)
}

// insertRewind records the rewind that a sandbox's record has just been given.
func insertRewind(ctx context.Context, tx transaction, box *sandbox.Sandbox) error {
	_, err := tx.ExecContext(ctx,
		`INSERT INTO rewinds (request, sandbox_id, lineage, made_at, undo, target) VALUES ($1, $2, $3, $4, $5, $6)`,
		box.Rewind.Request, box.ID, box.Lineage, stamp(box.Rewind.At), box.Undo, box.Rewind.Snapshot)
	return err
}

// Rewind finds the rewind that a request made.
func (s *DB) Rewind(ctx context.Context, request string) (*sandbox.RewindRecord, error) {
	return one(ctx, s, scanRewind, selectRewinds+`request = $1`, request)
}

// RewindAt finds a sandbox's last rewind up to a time.
func (s *DB) RewindAt(ctx context.Context, box string, at time.Time) (*sandbox.RewindRecord, error) {
	const last = `sandbox_id = $1 AND made_at <= $2 ORDER BY made_at DESC LIMIT 1`
	return one(ctx, s, scanRewind, selectRewinds+last, box, stamp(at))
}

// Pasts lists the past of each sandbox of a lineage that has not been deleted.
func (s *DB) Pasts(ctx context.Context, lineage string) ([]*sandbox.Past, error) {
	scanPast := func(rows *sql.Rows) (*sandbox.Past, error) {
		var p sandbox.Past
		return &p, rows.Scan(&p.Sandbox, into{&p.CreatedAt}, &p.Origin)
	}
	const selectPasts = `SELECT id, created_at, origin FROM sandboxes WHERE lineage = $1 AND deleted_at = 0`
	pasts, err := all(ctx, s, scanPast, selectPasts, lineage)
	if err != nil {
		return nil, fmt.Errorf("listing a lineage's sandboxes: %w", err)
	}
	if len(pasts) == 0 {
		return nil, nil
	}
	rewinds, err := all(ctx, s, scanRewind, selectRewinds+`lineage = $1 ORDER BY made_at`, lineage)
	if err != nil {
		return nil, fmt.Errorf("listing a lineage's rewinds: %w", err)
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

// DeleteRewinds deletes the records of some rewinds.
func (s *DB) DeleteRewinds(ctx context.Context, rewinds []*sandbox.RewindRecord) error {
	if len(rewinds) == 0 {
		return nil
	}
	// Not synced, since the next collection repeats a deletion that is lost.
	return s.write(ctx, unsynced, nil, func(ctx context.Context, tx transaction) error {
		for _, rewind := range rewinds {
			if _, err := tx.ExecContext(ctx, `DELETE FROM rewinds WHERE request = $1`, rewind.Request); err != nil {
				return err
			}
		}
		return nil
	}, nil)
}
