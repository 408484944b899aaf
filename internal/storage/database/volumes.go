package database

import (
	"context"
	"database/sql"
	"errors"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// ErrNoVolume is a mount of a volume that is gone.
var ErrNoVolume = errors.New("no such volume")

const selectVolumes = `SELECT id, team_id, name, lineage, parent_id, sandbox_id, size, head, created_at FROM volumes WHERE `

func scanVolume(rows *sql.Rows) (*sandbox.Volume, error) {
	var v sandbox.Volume
	return &v, rows.Scan(&v.ID, &v.Team, &v.Name, &v.Lineage, &v.Parent, &v.Sandbox, &v.Size, &v.Head, into{&v.CreatedAt})
}

func insertVolume(ctx context.Context, tx transaction, v *sandbox.Volume) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO volumes (id, team_id, name, lineage, parent_id, sandbox_id, size, head, created_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`,
		v.ID, v.Team, v.Name, v.Lineage, v.Parent, v.Sandbox, v.Size, v.Head, stamp(v.CreatedAt))
	return err
}

// insertMounts fails with ErrInUse if a volume would have a writer beside any other user.
func insertMounts(ctx context.Context, tx transaction, box *sandbox.Sandbox) error {
	for _, m := range box.Mounts {
		var shared bool
		err := tx.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM mounts WHERE volume_id = $1 AND (writable OR $2))`, m.Volume, !m.ReadOnly).Scan(&shared)
		if err != nil {
			return err
		} else if shared {
			return ErrInUse
		}
		err = changeOne(ctx, tx, ErrNoVolume, `INSERT INTO mounts (volume_id, sandbox_id, writable) SELECT id, $2, $3 FROM volumes WHERE id = $1`, m.Volume, box.ID, !m.ReadOnly)
		if err == nil {
			err = holdAll(ctx, tx, box.ID, m.Base)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// unmount lets go of a deleted sandbox's volumes, and deletes its branches.
func unmount(ctx context.Context, tx transaction, box *sandbox.Sandbox) error {
	for _, statement := range []string{`DELETE FROM mounts WHERE sandbox_id = $1`, `DELETE FROM volumes WHERE sandbox_id = $1`} {
		if _, err := tx.ExecContext(ctx, statement, box.ID); err != nil {
			return err
		}
	}
	return nil
}

// Volume finds a team's volume by ID or name.
func (s *DB) Volume(ctx context.Context, team, ref string) (*sandbox.Volume, error) {
	return one(ctx, s, scanVolume, selectVolumes+`id = $2 AND team_id = $1 UNION ALL `+selectVolumes+`team_id = $1 AND name = $2 AND name <> ''`, team, ref)
}

// VolumeInAnyTeam finds one by ID.
func (s *DB) VolumeInAnyTeam(ctx context.Context, id string) (*sandbox.Volume, error) {
	return one(ctx, s, scanVolume, selectVolumes+`id = $1`, id)
}

// Volumes lists a team's.
func (s *DB) Volumes(ctx context.Context, team string, page Page) ([]*sandbox.Volume, error) {
	return all(ctx, s, scanVolume, selectVolumes+`team_id = $4 AND`+pageClause, page.args(team)...)
}

// SandboxesMounting lists the sandboxes that have a volume.
func (s *DB) SandboxesMounting(ctx context.Context, volume string) ([]*sandbox.Sandbox, error) {
	return s.allSandboxes(ctx, selectSandboxes+`id IN (SELECT sandbox_id FROM mounts WHERE volume_id = $1) ORDER BY created_at, id`, volume)
}

// ResizeVolume sets a volume's limit.
func (s *DB) ResizeVolume(ctx context.Context, v *sandbox.Volume, events ...*audit.Event) error {
	return s.exec(ctx, of(v.Team), events, `UPDATE volumes SET size = $2 WHERE id = $1`, v.ID, v.Size)
}

// DeleteVolume fails with ErrInUse while a sandbox has it, and with ErrHeld under a legal hold.
func (s *DB) DeleteVolume(ctx context.Context, v *sandbox.Volume, events ...*audit.Event) error {
	return s.transact(ctx, of(v.Team), func(ctx context.Context, tx transaction) error {
		if err := checkHold(ctx, tx, v.Team); err != nil {
			return err
		}
		if err := changeOne(ctx, tx, ErrInUse, `DELETE FROM volumes WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM mounts WHERE volume_id = $1)`, v.ID); err != nil {
			return err
		}
		// Snapshots hold versions only to be compared by, which is no reason to keep what was meant to be erased.
		_, err := tx.ExecContext(ctx, `DELETE FROM holds WHERE snapshot_id IN (SELECT id FROM snapshots WHERE lineage = $1)
			AND NOT EXISTS (SELECT 1 FROM volumes WHERE lineage = $1)`, v.Lineage)
		return err
	}, events...)
}
