package database

import (
	"context"
	"errors"

	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// A field of sandbox.Sandbox has a column of its own only if a query looks at it. Every other field is stored in the
// details column under the key of its json tag, and needs no code in this package.

// fixedSandboxColumns are the columns that are written when a sandbox is inserted, and that updateSandbox leaves alone
// or treats specially.
func fixedSandboxColumns(sb *sandbox.Sandbox) []column {
	return []column{
		{"id", &sb.ID},
		{"team_id", &sb.Team},
		{"key_id", &sb.Key},
		{"lineage", &sb.Lineage},
		{"created_at", timeColumn{&sb.CreatedAt}},
		{"version", &sb.Version},
		{"sealed", &sb.Ciphertext},
	}
}

// mutableSandboxColumns are the columns that every update overwrites.
func mutableSandboxColumns(sb *sandbox.Sandbox) []column {
	return []column{
		{"name", &sb.Name},
		{"state", &sb.State},
		{"runner_id", &sb.Runner},
		{"keeper", &sb.OwnerReplica},
		{"epoch", &sb.Epoch},
		{"head", &sb.Head},
		{"origin", &sb.Origin},
		{"undo", &sb.Undo},
		{"expires_at", timeColumn{&sb.ExpiresAt}},
		{"deleted_at", timeColumn{&sb.DeletedAt}},
		{"details", jsonColumn{sb}},
	}
}

// readSandboxColumns are the columns of a query for sandboxes.
func readSandboxColumns(sb *sandbox.Sandbox) []column {
	columns := append(fixedSandboxColumns(sb), mutableSandboxColumns(sb)...)
	const headIsPending = `coalesce((SELECT pending FROM snapshots WHERE snapshots.id = head), FALSE)`
	return append(columns, column{headIsPending, &sb.HeadPending})
}

var (
	sandboxSelectList = columnNames(readSandboxColumns(&sandbox.Sandbox{}))
	selectSandboxes   = `SELECT ` + sandboxSelectList + ` FROM sandboxes WHERE `
)

// isLive is sandbox.State.Live as a condition. Partial indexes are defined by the same text.
const isLive = `deleted_at = 0 AND state IN ('starting', 'running', 'pausing')`

func scanSandbox(scan row) (*sandbox.Sandbox, error) {
	sb := &sandbox.Sandbox{}
	err := scan(columnValues(readSandboxColumns(sb))...)
	// A nil json.RawMessage is encoded as null, but null is decoded as those four bytes.
	if string(sb.Manifest) == "null" {
		sb.Manifest = nil
	}
	return sb, err
}

// readSandboxes runs a query for sandboxSelectList, and decrypts the records.
func (db *DB) readSandboxes(ctx context.Context, statement string, args ...any) ([]*sandbox.Sandbox, error) {
	boxes, err := readAll(ctx, db, scanSandbox, statement, args...)
	if err != nil {
		return nil, err
	}
	db.decryptSandboxes(ctx, boxes...)
	return boxes, nil
}

func (db *DB) findSandbox(ctx context.Context, condition string, args ...any) (*sandbox.Sandbox, error) {
	sb, err := readOne(ctx, db, scanSandbox, selectSandboxes+condition, args...)
	if err != nil {
		return nil, err
	}
	db.decryptSandboxes(ctx, sb)
	return sb, nil
}

// Sandbox finds a team's sandbox by ID, even if the sandbox has been deleted.
func (db *DB) Sandbox(ctx context.Context, team, id string) (*sandbox.Sandbox, error) {
	return db.findSandbox(ctx, `id = $2 AND team_id = $1`, team, id)
}

// SandboxByName finds the sandbox that has a name. A deleted sandbox has given up its name.
func (db *DB) SandboxByName(ctx context.Context, team, name string) (*sandbox.Sandbox, error) {
	return db.findSandbox(ctx, `team_id = $1 AND name = $2 AND name <> '' AND deleted_at = 0`, team, name)
}

// SandboxInAnyTeam finds a sandbox by its own ID or its runner's, even if the sandbox has been deleted.
func (db *DB) SandboxInAnyTeam(ctx context.Context, id string) (*sandbox.Sandbox, error) {
	return db.findSandbox(ctx, `id = $1 OR runner_id = $1`, id)
}

func insertSandbox(ctx context.Context, tx transaction, sb *sandbox.Sandbox) error {
	stored := withoutSecrets(sb)
	columns := append(fixedSandboxColumns(stored), mutableSandboxColumns(stored)...)
	// These are copies of details for quotas and searches, and are never read back.
	columns = append(columns,
		column{"cpus", sb.Resources.CPUs},
		column{"memory", sb.Resources.Memory},
		column{"words", searchText(sb)},
	)
	if err := insertRow(ctx, tx, "sandboxes", columns); err != nil {
		return err
	}

	if err := insertLabels(ctx, tx, sb); err != nil {
		return err
	}
	if err := pinExisting(ctx, tx, sb.ID, sandbox.ImageSnapshotID(sb.Team, sb.Image)); err != nil {
		return err
	}
	return insertMounts(ctx, tx, sb)
}

func updateSandbox(ctx context.Context, tx transaction, sb *sandbox.Sandbox) error {
	columns := append(mutableSandboxColumns(withoutSecrets(sb)), column{"words", searchText(sb)})
	args := params{sb.ID, sb.Version, sb.Deleted(), sb.Ciphertext}
	// Stored ciphertext is kept, because EncryptPlaintextRecords may have rewritten it since the record was read.
	statement := `UPDATE sandboxes SET version = version + 1, ` + assignments(&args, columns) + `,
		sealed = CASE WHEN $3 THEN NULL ELSE coalesce(sealed, $4) END
		WHERE id = $1 AND version = $2`
	if err := execOne(ctx, tx, ErrStale, statement, args...); err != nil {
		return err
	}
	return updateLabels(ctx, tx, sb)
}

// checkHeadExists fails with ErrNotFound if the sandbox's newest snapshot has been purged.
func checkHeadExists(ctx context.Context, tx transaction, sb *sandbox.Sandbox) error {
	if sb.Head == "" {
		return nil
	}
	found, err := exists(ctx, tx, `SELECT 1 FROM snapshots WHERE id = $1`, sb.Head)
	if err != nil {
		return err
	}
	if !found {
		return ErrNotFound
	}
	return nil
}

// releaseDeletedSandbox drops a deleted sandbox's pins, mounts and rewinds. It also removes the sandbox's automatic
// snapshots, except those that another sandbox can go back to.
//
// Under a legal hold, a sandbox may be deleted only if it is ephemeral or never ran, and its snapshots are kept.
func releaseDeletedSandbox(ctx context.Context, tx transaction, sb *sandbox.Sandbox) error {
	if err := unpinAll(ctx, tx, sb.ID); err != nil {
		return err
	}
	if err := deleteMounts(ctx, tx, sb); err != nil {
		return err
	}
	if err := exec(ctx, tx, `DELETE FROM rewinds WHERE sandbox_id = $1`, sb.ID); err != nil {
		return err
	}

	err := checkNoLegalHold(ctx, tx, sb.Team)
	neverRan := !sb.Claimed && sb.Head == ""
	if errors.Is(err, ErrLegalHold) && (sb.Ephemeral || neverRan) {
		return nil
	}
	if err != nil {
		return err
	}

	return exec(ctx, tx, `UPDATE snapshots SET removed_at = $2
		WHERE sandbox_id = $1 AND reason <> $3 AND removed_at = 0
		AND NOT EXISTS (SELECT 1 FROM sandboxes
			WHERE lineage = $4 AND deleted_at = 0 AND snapshots.id IN (head, origin, undo))
		AND NOT EXISTS (SELECT 1 FROM rewinds WHERE lineage = $4 AND snapshots.id IN (undo, target))`,
		sb.ID, micros(sb.DeletedAt), sandbox.Requested, sb.Lineage)
}
