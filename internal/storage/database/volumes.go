package database

import (
	"context"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

var volumesTable = newTable("volumes", func(v *sandbox.Volume) []column {
	return []column{
		{"id", &v.ID},
		{"team_id", &v.Team},
		{"name", &v.Name},
		{"lineage", &v.Lineage},
		{"parent_id", &v.Parent},
		{"sandbox_id", &v.Sandbox},
		{"size", &v.Size},
		{"head", &v.Head},
		{"created_at", timeColumn{&v.CreatedAt}},
	}
})

// Volume finds a team's volume by ID or name.
func (db *DB) Volume(ctx context.Context, team, ref string) (*sandbox.Volume, error) {
	byName := volumesTable.selectWhere + `team_id = $1 AND name = $2 AND name <> ''`
	return volumesTable.find(ctx, db, `id = $2 AND team_id = $1 UNION ALL `+byName, team, ref)
}

// VolumeInAnyTeam finds a volume by ID.
func (db *DB) VolumeInAnyTeam(ctx context.Context, id string) (*sandbox.Volume, error) {
	return volumesTable.find(ctx, db, `id = $1`, id)
}

// Volumes lists a team's volumes.
func (db *DB) Volumes(ctx context.Context, team string, page Page) ([]*sandbox.Volume, error) {
	return volumesTable.list(ctx, db, `team_id = $4 AND`+pageClause, page.args(team)...)
}

// SandboxesMounting lists the sandboxes that mount a volume.
func (db *DB) SandboxesMounting(ctx context.Context, volume string) ([]*sandbox.Sandbox, error) {
	const mounting = `id IN (SELECT sandbox_id FROM mounts WHERE volume_id = $1) ORDER BY created_at, id`
	return db.readSandboxes(ctx, selectSandboxes+mounting, volume)
}

// ResizeVolume stores a volume's Size.
func (db *DB) ResizeVolume(ctx context.Context, v *sandbox.Volume, events ...*audit.Event) error {
	return db.writeForTeam(ctx, v.Team, events, statementFunc(`UPDATE volumes SET size = $2 WHERE id = $1`, v.ID, v.Size))
}

// DeleteVolume deletes a volume. It fails with ErrInUse while a sandbox mounts the volume, and with ErrLegalHold under
// a legal hold.
func (db *DB) DeleteVolume(ctx context.Context, v *sandbox.Volume, events ...*audit.Event) error {
	return db.writeForTeam(ctx, v.Team, events, func(ctx context.Context, tx transaction) error {
		if err := checkNoLegalHold(ctx, tx, v.Team); err != nil {
			return err
		}
		const unmounted = `DELETE FROM volumes WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM mounts WHERE volume_id = $1)`
		if err := execOne(ctx, tx, ErrInUse, unmounted, v.ID); err != nil {
			return err
		}

		// A sandbox's snapshots pin versions of the volume only so that they can be compared. That is no reason to keep
		// data that the user meant to erase, so the pins go with the lineage's last volume.
		return exec(ctx, tx, `DELETE FROM holds WHERE snapshot_id IN (SELECT id FROM snapshots WHERE lineage = $1)
			AND NOT EXISTS (SELECT 1 FROM volumes WHERE lineage = $1)`, v.Lineage)
	})
}

// insertMounts records a new sandbox's mounts. A volume may have many readers or one writer, or else this fails with
// ErrInUse.
func insertMounts(ctx context.Context, tx transaction, sb *sandbox.Sandbox) error {
	for _, m := range sb.Mounts {
		writable := !m.ReadOnly
		conflict, err := exists(ctx, tx, `SELECT 1 FROM mounts WHERE volume_id = $1 AND (writable OR $2)`, m.Volume, writable)
		if err != nil {
			return err
		}
		if conflict {
			return ErrInUse
		}

		const insert = `INSERT INTO mounts (volume_id, sandbox_id, writable) SELECT id, $2, $3 FROM volumes WHERE id = $1`
		if err := execOne(ctx, tx, ErrNoVolume, insert, m.Volume, sb.ID, writable); err != nil {
			return err
		}
		if err := pinExisting(ctx, tx, sb.ID, m.Base); err != nil {
			return err
		}
	}
	return nil
}

// deleteMounts deletes a sandbox's mounts, and the volume branches that were made for the sandbox when it was forked.
func deleteMounts(ctx context.Context, tx transaction, sb *sandbox.Sandbox) error {
	if err := exec(ctx, tx, `DELETE FROM mounts WHERE sandbox_id = $1`, sb.ID); err != nil {
		return err
	}
	return exec(ctx, tx, `DELETE FROM volumes WHERE sandbox_id = $1`, sb.ID)
}
