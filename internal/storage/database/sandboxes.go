package database

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"

	"github.com/paddock-run/paddock/internal/model/sandbox"
)

const sandboxColumns = `id, team_id, name, state, runner_id, epoch, version, created_at, expires_at, deleted_at, details,
	key_id, lineage, head, origin, undo, keeper, sealed, coalesce((SELECT pending FROM snapshots WHERE snapshots.id = head), FALSE)`

const selectSandboxes = `SELECT ` + sandboxColumns + ` FROM sandboxes WHERE `

// isLive is the condition of sandbox.State.Live.
const isLive = `deleted_at = 0 AND state IN ('starting', 'running', 'pausing')`

// details maps the JSON column on to a record. It is a stored format: add, but never rename.
func details(s *sandbox.Sandbox) any {
	return &struct {
		Labels      *map[string]string   `json:"labels"`
		Env         *map[string]string   `json:"env"`
		Template    *string              `json:"template"`
		Image       *string              `json:"image"`
		Isolation   *sandbox.Isolation   `json:"isolation"`
		Shape       *sandbox.Resources   `json:"shape"`
		Enforcement *sandbox.Enforcement `json:"enforcement"`
		Background  *int                 `json:"background"`
		Failure     **sandbox.Failure    `json:"failure"`
		Ephemeral   *bool                `json:"ephemeral"`
		OnExpire    *sandbox.Expiry      `json:"on_expire"`
		Network     *sandbox.Network     `json:"network"`
		Ports       *[]sandbox.Port      `json:"ports"`
		Git         *sandbox.Repository  `json:"git"`
		Claimed     *bool                `json:"claimed"`
		Manifest    *json.RawMessage     `json:"manifest,omitzero"`
		Idle        *time.Duration       `json:"idle"`
		Parent      *string              `json:"parent"`
		Timeline    *int64               `json:"timeline"`
		Rewind      **sandbox.Rewind     `json:"rewind"`
		Recovery    **sandbox.Recovery   `json:"recovery"`
		Unsaved     *string              `json:"unsaved"`
		Wall        *sandbox.Backend     `json:"wall"`
		Mounts      *[]sandbox.Mount     `json:"mounts"`
		Lease       **sandbox.Renewal    `json:"lease"`
		Ingress     **sandbox.Ingress    `json:"ingress"`
		IDVariable  *string              `json:"id_variable"`
		Agent       **sandbox.Agent      `json:"agent"`
		GPU         *string              `json:"gpu"`
		Saved       *bool                `json:"saved"`
		Initial     **sandbox.Initial    `json:"initial"`
	}{
		&s.Labels, &s.Env, &s.Template, &s.Image, &s.Isolation, &s.Resources, &s.Enforcement, &s.MaxBackground,
		&s.Failure, &s.Ephemeral, &s.OnExpire, &s.Network, &s.Ports, &s.Git, &s.Claimed,
		&s.Manifest, &s.Idle, &s.Parent, &s.Timeline, &s.Rewind, &s.Recovery, &s.SnapshotError, &s.Backend, &s.Mounts,
		&s.Renewal, &s.Ingress, &s.IDVariable, &s.Agent, &s.GPU, &s.SavedForRewind, &s.Initial,
	}
}

func scanSandbox(rows *sql.Rows) (*sandbox.Sandbox, error) {
	var s sandbox.Sandbox
	return &s, rows.Scan(&s.ID, &s.Team, &s.Name, &s.State, &s.Runner, &s.Epoch, &s.Version,
		into{&s.CreatedAt}, into{&s.ExpiresAt}, into{&s.DeletedAt}, document{details(&s)},
		&s.Key, &s.Lineage, &s.Head, &s.Origin, &s.Undo, &s.OwnerReplica, &s.Ciphertext, &s.HeadPending)
}

func (s *DB) allSandboxes(ctx context.Context, statement string, args ...any) ([]*sandbox.Sandbox, error) {
	boxes, err := all(ctx, s, scanSandbox, statement, args...)
	s.openSandboxes(ctx, boxes...)
	return boxes, err
}

func (s *DB) oneSandbox(ctx context.Context, statement string, args ...any) (*sandbox.Sandbox, error) {
	box, err := one(ctx, s, scanSandbox, statement, args...)
	if err != nil {
		return nil, err
	}
	s.openSandboxes(ctx, box)
	return box, nil
}

func insertSandbox(ctx context.Context, tx transaction, box *sandbox.Sandbox) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO sandboxes
		(id, team_id, name, state, runner_id, epoch, version, created_at, expires_at, deleted_at, details, lineage, head, origin, undo, key_id, cpus, memory, keeper, words, sealed)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 0, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20)`,
		box.ID, box.Team, box.Name, box.State, box.Runner, box.Epoch, box.Version, stamp(box.CreatedAt), stamp(box.ExpiresAt), plainDetails(box),
		box.Lineage, box.Head, box.Origin, box.Undo, box.Key, box.Resources.CPUs, box.Resources.Memory, box.OwnerReplica, wordsOf(box), box.Ciphertext)
	if err != nil {
		return err
	}
	return errors.Join(insertLabels(ctx, tx, box), holdAll(ctx, tx, box.ID, sandbox.ImageSnapshotID(box.Team, box.Image)), insertMounts(ctx, tx, box))
}

// updateSandbox keeps what is already encrypted, which SealEarlierRecords may have rewritten since the record was read.
func updateSandbox(ctx context.Context, tx transaction, box *sandbox.Sandbox) error {
	err := changeOne(ctx, tx, ErrStale, `UPDATE sandboxes SET version = version + 1,
		name = $3, state = $4, runner_id = $5, epoch = $6, expires_at = $7, deleted_at = $8, details = $9, head = $10, origin = $11, undo = $12, keeper = $13, words = $14,
		sealed = CASE WHEN $16 THEN NULL ELSE coalesce(sealed, $15) END
		WHERE id = $1 AND version = $2`,
		box.ID, box.Version, box.Name, box.State, box.Runner, box.Epoch, stamp(box.ExpiresAt), stamp(box.DeletedAt), plainDetails(box),
		box.Head, box.Origin, box.Undo, box.OwnerReplica, wordsOf(box), box.Ciphertext, box.Deleted())
	if err != nil {
		return err
	}
	return updateLabels(ctx, tx, box)
}

// Sandbox finds a team's sandbox by ID, even a deleted one.
func (s *DB) Sandbox(ctx context.Context, team, id string) (*sandbox.Sandbox, error) {
	return s.oneSandbox(ctx, selectSandboxes+`id = $2 AND team_id = $1`, team, id)
}

// SandboxByName finds the sandbox that has a name now.
func (s *DB) SandboxByName(ctx context.Context, team, name string) (*sandbox.Sandbox, error) {
	return s.oneSandbox(ctx, selectSandboxes+`team_id = $1 AND name = $2 AND name <> '' AND deleted_at = 0`, team, name)
}

// SandboxInAnyTeam finds a sandbox by its ID or its runner's, even a deleted one.
func (s *DB) SandboxInAnyTeam(ctx context.Context, id string) (*sandbox.Sandbox, error) {
	return s.oneSandbox(ctx, selectSandboxes+`id = $1 OR runner_id = $1`, id)
}

// LiveSandboxes lists the sandboxes of every team that should have a runner.
func (s *DB) LiveSandboxes(ctx context.Context) ([]*sandbox.Sandbox, error) {
	return s.allSandboxes(ctx, selectSandboxes+isLive)
}

// ExpiringSandboxes lists those of every team that have a lifetime, soonest first.
func (s *DB) ExpiringSandboxes(ctx context.Context, limit int) ([]*sandbox.Sandbox, error) {
	return s.allSandboxes(ctx, selectSandboxes+`deleted_at = 0 AND expires_at > 0 ORDER BY expires_at LIMIT $1`, limit)
}

// CountSandboxes counts those of every team in each state.
func (s *DB) CountSandboxes(ctx context.Context) (map[string]int64, error) {
	counts := map[string]int64{}
	_, err := all(ctx, s, func(rows *sql.Rows) (*string, error) {
		var state string
		var n int64
		err := rows.Scan(&state, &n)
		counts[state] = n
		return &state, err
	}, `SELECT state, count(*) FROM sandboxes WHERE deleted_at = 0 GROUP BY state`)
	return counts, err
}
