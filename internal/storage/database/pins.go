package database

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Pin keeps a snapshot from being purged. Pins are stored in the holds table.
type Pin struct {
	// Owner is any text that identifies the pin's user, such as the ID of a sandbox or a job.
	Owner    string
	Snapshot string
	// Until is when the pin expires. If it is zero, the pin lasts until it is removed.
	Until time.Time
}

// PinnedSnapshot finds a snapshot that an owner has pinned.
func (db *DB) PinnedSnapshot(ctx context.Context, owner string) (*sandbox.Snapshot, error) {
	return snapshotsTable.find(ctx, db, `id IN (SELECT snapshot_id FROM holds WHERE holder = $1)`, owner)
}

// addPin adds a pin or changes its expiry. It fails with ErrNotFound if the snapshot is gone.
func addPin(ctx context.Context, tx transaction, pin Pin) error {
	return execOne(ctx, tx, ErrNotFound, `INSERT INTO holds (holder, snapshot_id, until)
		SELECT $1, id, $3 FROM snapshots WHERE id = $2
		ON CONFLICT (holder, snapshot_id) DO UPDATE SET until = $3`, pin.Owner, pin.Snapshot, micros(pin.Until))
}

// pinExisting pins snapshots with no expiry. It skips an ID that has no snapshot, such as a built-in template's image.
func pinExisting(ctx context.Context, tx transaction, owner string, snapshots ...string) error {
	const insert = `INSERT INTO holds (holder, snapshot_id, until)
		SELECT $1, id, 0 FROM snapshots WHERE id = $2 ON CONFLICT DO NOTHING`
	for _, id := range snapshots {
		if err := exec(ctx, tx, insert, owner, id); err != nil {
			return err
		}
	}
	return nil
}

func unpinAll(ctx context.Context, tx transaction, owner string) error {
	return exec(ctx, tx, `DELETE FROM holds WHERE holder = $1`, owner)
}
