package database

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

const selectSnapshots = `SELECT id, team_id, name, sandbox_id, lineage, parent_id, reason, pending, created_at, removed_at, details FROM snapshots WHERE `

func scanSnapshot(rows *sql.Rows) (*sandbox.Snapshot, error) {
	var s sandbox.Snapshot
	return &s, rows.Scan(&s.ID, &s.Team, &s.Name, &s.Sandbox, &s.Lineage, &s.Parent, &s.Reason, &s.Pending,
		into{&s.CreatedAt}, into{&s.RemovedAt}, document{&s.Contents})
}

func saveSnapshot(ctx context.Context, tx transaction, s *sandbox.Snapshot, usage *PackUsage) error {
	err := changeOne(ctx, tx, ErrNotFound, `UPDATE snapshots SET pending = $2, details = $3 WHERE id = $1 AND pending`, s.ID, s.Pending, document{s.Contents})
	// One that was pending has a boot, and must not come back if it has been purged meanwhile.
	if errors.Is(err, ErrNotFound) && (s.Pending || s.CapturedBy == "") {
		_, err = tx.ExecContext(ctx, `INSERT INTO snapshots (id, team_id, name, sandbox_id, lineage, parent_id, reason, pending, created_at, removed_at, details)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)`,
			s.ID, s.Team, s.Name, s.Sandbox, s.Lineage, s.Parent, s.Reason, s.Pending, stamp(s.CreatedAt), stamp(s.RemovedAt), document{s.Contents})
	}
	if err == nil {
		err = holdAll(ctx, tx, s.ID, slices.AppendSeq([]string{sandbox.ImageSnapshotID(s.Team, s.Image)}, maps.Values(s.Volumes))...)
	}
	if err != nil || usage == nil {
		return err
	}
	return usage.save(ctx, tx, s.ID)
}

// Snapshot finds a team's snapshot by name, or by ID even if it has been removed.
func (s *DB) Snapshot(ctx context.Context, team, ref string) (*sandbox.Snapshot, error) {
	return one(ctx, s, scanSnapshot, selectSnapshots+`id = $2 AND team_id = $1 UNION ALL `+
		selectSnapshots+`team_id = $1 AND name = $2 AND name <> '' AND removed_at = 0`, team, ref)
}

// SnapshotFilter selects snapshots. Empty fields select all that have not been removed.
type SnapshotFilter struct {
	Sandbox string
	Reason  sandbox.Reason
}

// Snapshots lists a team's snapshots.
func (s *DB) Snapshots(ctx context.Context, team string, filter SnapshotFilter, page Page) ([]*sandbox.Snapshot, error) {
	which := `team_id = $4 AND $5 = ''`
	if filter.Sandbox != "" {
		which = `team_id || '' = $4 AND sandbox_id = $5` // the concatenation keeps the planner off the whole team
	}
	return all(ctx, s, scanSnapshot, selectSnapshots+which+` AND removed_at = 0 AND ($6 = '' OR reason = $6) AND`+pageClause,
		page.args(team, filter.Sandbox, filter.Reason)...)
}

// SnapshotAt finds a sandbox's last snapshot up to a time.
func (s *DB) SnapshotAt(ctx context.Context, box string, at time.Time) (*sandbox.Snapshot, error) {
	return one(ctx, s, scanSnapshot, selectSnapshots+`sandbox_id = $1 AND created_at <= $2 AND removed_at = 0 ORDER BY created_at DESC LIMIT 1`, box, stamp(at))
}

// PendingSnapshots lists those of every team.
func (s *DB) PendingSnapshots(ctx context.Context) ([]*sandbox.Snapshot, error) {
	return all(ctx, s, scanSnapshot, selectSnapshots+`pending`)
}

// Lineages lists those that have snapshots.
func (s *DB) Lineages(ctx context.Context) ([]*string, error) {
	return all(ctx, s, scanText, `SELECT DISTINCT lineage FROM snapshots`)
}

func scanText(rows *sql.Rows) (*string, error) {
	var text string
	return &text, rows.Scan(&text)
}

// LineageSnapshots lists all of a lineage's snapshots, removed ones too, oldest first.
func (s *DB) LineageSnapshots(ctx context.Context, lineage string) ([]*sandbox.Snapshot, error) {
	return all(ctx, s, scanSnapshot, selectSnapshots+`lineage = $1 ORDER BY created_at, id`, lineage)
}

// RemoveSnapshot hides a snapshot, for PurgeSnapshots to delete. It fails with ErrHeld under a legal hold.
func (s *DB) RemoveSnapshot(ctx context.Context, snap *sandbox.Snapshot, events ...*audit.Event) error {
	return s.transact(ctx, of(snap.Team), func(ctx context.Context, tx transaction) error { return removeSnapshot(ctx, tx, snap) }, events...)
}

func removeSnapshot(ctx context.Context, tx transaction, snap *sandbox.Snapshot) error {
	if err := checkHold(ctx, tx, snap.Team); err != nil {
		return err
	}
	return changeOne(ctx, tx, ErrNotFound, `UPDATE snapshots SET removed_at = $2 WHERE id = $1 AND removed_at = 0`, snap.ID, stamp(Now()))
}

// PurgeSnapshots deletes those of some snapshots of one team that nothing
// rests on or holds, and returns them. It fails with ErrHeld under a legal hold.
func (s *DB) PurgeSnapshots(ctx context.Context, snaps []*sandbox.Snapshot) (purged []*sandbox.Snapshot, err error) {
	const unused = `NOT EXISTS (SELECT 1 FROM sandboxes WHERE lineage = $2 AND deleted_at = 0 AND $1 IN (head, origin, undo))
		AND NOT EXISTS (SELECT 1 FROM snapshots WHERE lineage = $2 AND pending AND parent_id = $1)
		AND NOT EXISTS (SELECT 1 FROM holds WHERE snapshot_id = $1 AND (until = 0 OR until > $3))
		AND NOT EXISTS (SELECT 1 FROM volumes WHERE head = $1)`
	if len(snaps) == 0 {
		return nil, nil
	}
	// It need not be synced: a purge that is lost is made again, and none of its packs can have been deleted without a later write that is.
	err = s.write(ctx, unsynced, of(snaps[0].Team), func(ctx context.Context, tx transaction) error {
		purged = nil
		if err := checkHold(ctx, tx, snaps[0].Team); err != nil {
			return err
		}
		for _, snap := range snaps {
			var free bool
			if err := tx.QueryRowContext(ctx, `SELECT `+unused, snap.ID, snap.Lineage, stamp(Now())).Scan(&free); err != nil {
				return err
			} else if !free {
				continue
			}
			if err := deleteSnapshot(ctx, tx, snap); err != nil {
				return err
			}
			purged = append(purged, snap)
		}
		return nil
	}, nil)
	return purged, err
}

// deleteSnapshot hands a snapshot's parent to its children, so that descent can still be followed.
func deleteSnapshot(ctx context.Context, tx transaction, snap *sandbox.Snapshot) error {
	for _, statement := range []string{
		`UPDATE packs SET loose = TRUE WHERE NOT loose AND id IN (SELECT pack_id FROM snapshot_packs WHERE snapshot_id = $1)`,
		`UPDATE snapshots SET parent_id = coalesce((SELECT parent_id FROM snapshots WHERE id = $1), '')
			WHERE lineage = (SELECT lineage FROM snapshots WHERE id = $1) AND parent_id = $1`,
		`DELETE FROM holds WHERE holder = $1`,
		`DELETE FROM snapshots WHERE id = $1`,
	} {
		if _, err := tx.ExecContext(ctx, statement, snap.ID); err != nil {
			return err
		}
	}
	return nil
}

// AbandonSnapshot deletes a pending snapshot whose capture is lost. The sandboxes that rested on it rest on its parent.
func (s *DB) AbandonSnapshot(ctx context.Context, snap *sandbox.Snapshot, events ...*audit.Event) error {
	return s.transact(ctx, of(snap.Team), func(ctx context.Context, tx transaction) error {
		_, err := tx.ExecContext(ctx, `UPDATE sandboxes SET version = version + 1,
			head = CASE head WHEN $1 THEN $2 ELSE head END, origin = CASE origin WHEN $1 THEN $2 ELSE origin END, undo = CASE undo WHEN $1 THEN $2 ELSE undo END
			WHERE lineage = $3 AND deleted_at = 0 AND $1 IN (head, origin, undo)`, snap.ID, snap.Parent, snap.Lineage)
		if err != nil {
			return err
		}
		return deleteSnapshot(ctx, tx, snap)
	}, events...)
}
