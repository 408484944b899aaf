package database

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// A snapshot goes in two steps. Removing it hides it from users and frees its name. Purging it deletes its record, and
// waits until nothing depends on the snapshot.

var snapshotsTable = newTable("snapshots", func(s *sandbox.Snapshot) []column {
	return []column{
		{"id", &s.ID},
		{"team_id", &s.Team},
		{"name", &s.Name},
		{"sandbox_id", &s.Sandbox},
		{"lineage", &s.Lineage},
		{"parent_id", &s.Parent},
		{"reason", &s.Reason},
		{"pending", &s.Pending},
		{"created_at", timeColumn{&s.CreatedAt}},
		{"removed_at", timeColumn{&s.RemovedAt}},
		{"details", jsonColumn{&s.Contents}},
	}
})

// saveSnapshot completes a snapshot that is stored as pending, or else inserts the snapshot.
func saveSnapshot(ctx context.Context, tx transaction, snap *sandbox.Snapshot) error {
	err := execOne(ctx, tx, ErrNotFound, `UPDATE snapshots SET pending = $2, details = $3 WHERE id = $1 AND pending`,
		snap.ID, snap.Pending, jsonColumn{&snap.Contents})
	if err == nil {
		return saveGenerations(ctx, tx, snap)
	}
	if !errors.Is(err, ErrNotFound) {
		return err
	}

	// CapturedBy is set only on a snapshot that has been pending. If such a snapshot has no row, it has been purged,
	// and must not come back.
	if !snap.Pending && snap.CapturedBy != "" {
		return ErrNotFound
	}
	if snap.Pending && snap.Parent != "" {
		found, err := exists(ctx, tx, `SELECT 1 FROM snapshots WHERE id = $1`, snap.Parent)
		if err != nil {
			return err
		}
		if !found {
			return ErrParentGone
		}
	}
	if err := snapshotsTable.insert(ctx, tx, snap); err != nil {
		return err
	}
	return saveGenerations(ctx, tx, snap)
}

// Snapshot finds a team's snapshot by ID or name. A removed snapshot is found only by its ID.
func (db *DB) Snapshot(ctx context.Context, team, ref string) (*sandbox.Snapshot, error) {
	byName := snapshotsTable.selectWhere + `team_id = $1 AND name = $2 AND name <> '' AND removed_at = 0`
	return snapshotsTable.find(ctx, db, `id = $2 AND team_id = $1 UNION ALL `+byName, team, ref)
}

// SnapshotFilter selects snapshots. An empty field matches every snapshot.
type SnapshotFilter struct {
	Sandbox string
	Reason  sandbox.Reason
}

// Snapshots lists a team's snapshots, without the removed ones.
func (db *DB) Snapshots(ctx context.Context, team string, f SnapshotFilter, page Page) ([]*sandbox.Snapshot, error) {
	args := page.args(team)
	where := conditions{`team_id = $4`}
	if f.Sandbox != "" {
		where = conditions{unindexedTeam + ` = $4`, `sandbox_id = ` + args.add(f.Sandbox)}
	}
	where.add(`removed_at = 0`)
	if f.Reason != "" {
		where.add(`reason = ` + args.add(f.Reason))
	}
	where.add(pageClause)
	return snapshotsTable.list(ctx, db, where.sql(), args...)
}

// SnapshotAt finds the last snapshot that a sandbox took at or before a time.
func (db *DB) SnapshotAt(ctx context.Context, sandboxID string, at time.Time) (*sandbox.Snapshot, error) {
	const last = `sandbox_id = $1 AND created_at <= $2 AND removed_at = 0 ORDER BY created_at DESC LIMIT 1`
	return snapshotsTable.find(ctx, db, last, sandboxID, micros(at))
}

// PendingSnapshots lists every team's snapshots whose captures are not yet in the chunk store, oldest first.
func (db *DB) PendingSnapshots(ctx context.Context) ([]*sandbox.Snapshot, error) {
	return snapshotsTable.list(ctx, db, `pending ORDER BY created_at, id`)
}

// ImageSnapshots lists the stored copies of an image. Each team that has the image has a copy of its own.
func (db *DB) ImageSnapshots(ctx context.Context, digest string) ([]*sandbox.Snapshot, error) {
	return snapshotsTable.list(ctx, db, `reason = 'image' AND name = $1`, digest)
}

// Lineages lists the IDs of the lineages that have snapshots.
func (db *DB) Lineages(ctx context.Context) ([]*string, error) {
	return readAll(ctx, db, scanText, `SELECT DISTINCT lineage FROM snapshots`)
}

// LineageSnapshots lists a lineage's snapshots, oldest first, including the removed ones.
func (db *DB) LineageSnapshots(ctx context.Context, lineage string) ([]*sandbox.Snapshot, error) {
	return snapshotsTable.list(ctx, db, `lineage = $1 ORDER BY created_at, id`, lineage)
}

// RemoveSnapshot hides a snapshot until PurgeSnapshots deletes it. It fails with ErrLegalHold under a legal hold.
func (db *DB) RemoveSnapshot(ctx context.Context, snap *sandbox.Snapshot, events ...*audit.Event) error {
	return db.writeForTeam(ctx, snap.Team, events, func(ctx context.Context, tx transaction) error {
		return removeSnapshot(ctx, tx, snap)
	})
}

func removeSnapshot(ctx context.Context, tx transaction, snap *sandbox.Snapshot) error {
	if err := checkNoLegalHold(ctx, tx, snap.Team); err != nil {
		return err
	}
	return execOne(ctx, tx, ErrNotFound,
		`UPDATE snapshots SET removed_at = $2 WHERE id = $1 AND removed_at = 0`, snap.ID, micros(Now()))
}

// PurgeSnapshots deletes the candidates that nothing depends on or pins, and returns them. All candidates must belong
// to one team. It fails with ErrLegalHold under a legal hold.
//
// It does not wait for the disk. A purge that a crash loses is made again, and none of the snapshots' packs can have
// been deleted without a later write that was synced.
func (db *DB) PurgeSnapshots(ctx context.Context, candidates []*sandbox.Snapshot) ([]*sandbox.Snapshot, error) {
	if len(candidates) == 0 {
		return nil, nil
	}

	team := candidates[0].Team
	var purged []*sandbox.Snapshot
	options := writeOptions{mode: unsynced, locks: teamLocks(team)}
	err := db.write(ctx, options, func(ctx context.Context, tx transaction) error {
		purged = nil
		if err := checkNoLegalHold(ctx, tx, team); err != nil {
			return err
		}
		// Candidates come oldest first. In that order, each would pass all its references to packs on to the next.
		for _, snap := range slices.Backward(candidates) {
			unused, err := isSnapshotUnused(ctx, tx, snap)
			if err != nil {
				return err
			}
			if !unused {
				continue
			}
			if err := deleteSnapshot(ctx, tx, snap); err != nil {
				return err
			}
			purged = append(purged, snap)
		}
		return nil
	})
	slices.Reverse(purged)
	return purged, err
}

func isSnapshotUnused(ctx context.Context, tx transaction, snap *sandbox.Snapshot) (unused bool, err error) {
	const statement = `SELECT
		NOT EXISTS (SELECT 1 FROM sandboxes WHERE lineage = $2 AND deleted_at = 0 AND $1 IN (head, origin, undo))
		AND NOT EXISTS (SELECT 1 FROM snapshots WHERE lineage = $2 AND pending AND parent_id = $1)
		AND NOT EXISTS (SELECT 1 FROM holds WHERE snapshot_id = $1 AND (until = 0 OR until > $3))
		AND NOT EXISTS (SELECT 1 FROM volumes WHERE head = $1)`
	err = queryRow(ctx, tx, statement, snap.ID, snap.Lineage, micros(Now()))(&unused)
	return unused, err
}

// deleteSnapshot deletes a snapshot and its pins on others, and marks its packs for compaction. The snapshot's children
// inherit its parent, so that their ancestry can still be followed.
func deleteSnapshot(ctx context.Context, tx transaction, snap *sandbox.Snapshot) error {
	if err := passOnPackRefs(ctx, tx, snap.ID); err != nil {
		return err
	}
	for _, statement := range []string{
		`UPDATE packs SET loose = TRUE
			WHERE NOT loose AND id IN (SELECT pack_id FROM snapshot_packs WHERE snapshot_id = $1)`,
		`UPDATE snapshots SET parent_id = coalesce((SELECT parent_id FROM snapshots WHERE id = $1), '')
			WHERE lineage || '' = (SELECT lineage FROM snapshots WHERE id = $1) AND parent_id = $1`,
		`DELETE FROM holds WHERE holder = $1`,
		`DELETE FROM snapshots WHERE id = $1`,
	} {
		if err := exec(ctx, tx, statement, snap.ID); err != nil {
			return err
		}
	}
	return nil
}

// AbandonSnapshot deletes a pending snapshot whose capture has been lost, and returns the IDs of all that it deletes.
// Those include the snapshot's pending descendants, because their captures have only what changed since their parents.
// The sandboxes that depended on any of them fall back to the snapshot's parent.
//
// It fails with ErrNotFound unless the snapshot is still pending.
func (db *DB) AbandonSnapshot(
	ctx context.Context, snap *sandbox.Snapshot, events ...*audit.Event,
) (abandoned []*string, err error) {
	const selectChain = `WITH RECURSIVE chain (id, depth) AS (
			SELECT id, 0 FROM snapshots WHERE id = $1 AND pending
			UNION ALL
			SELECT child.id, depth + 1 FROM chain JOIN snapshots AS child ON child.parent_id = chain.id
			WHERE child.lineage = $2 AND child.pending
		) SELECT id FROM chain ORDER BY depth`
	err = db.writeForTeam(ctx, snap.Team, events, func(ctx context.Context, tx transaction) (err error) {
		abandoned, err = query(ctx, tx, scanText, selectChain, snap.ID, snap.Lineage)
		if err != nil {
			return err
		}
		if len(abandoned) == 0 {
			return ErrNotFound
		}
		for _, id := range abandoned {
			if err := abandonSnapshot(ctx, tx, &sandbox.Snapshot{ID: *id, Lineage: snap.Lineage}); err != nil {
				return err
			}
		}
		return nil
	})
	return abandoned, err
}

// abandonSnapshot deletes a snapshot, and puts its parent in its place in every sandbox.
func abandonSnapshot(ctx context.Context, tx transaction, snap *sandbox.Snapshot) error {
	var parent string
	if err := queryRow(ctx, tx, `SELECT parent_id FROM snapshots WHERE id = $1`, snap.ID)(&parent); err != nil {
		return err
	}
	const fallBack = `UPDATE sandboxes SET version = version + 1,
		head = CASE head WHEN $1 THEN $2 ELSE head END,
		origin = CASE origin WHEN $1 THEN $2 ELSE origin END,
		undo = CASE undo WHEN $1 THEN $2 ELSE undo END
		WHERE lineage = $3 AND deleted_at = 0 AND $1 IN (head, origin, undo)`
	if err := exec(ctx, tx, fallBack, snap.ID, parent, snap.Lineage); err != nil {
		return err
	}
	return deleteSnapshot(ctx, tx, snap)
}
