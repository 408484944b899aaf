package database

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Pin keeps a snapshot from being purged, until a time or else until its holder lets go.
type Pin struct {
	Owner, Snapshot string
	Until           time.Time
}

// add fails with ErrNotFound if the snapshot is gone.
func (h Pin) add(ctx context.Context, tx transaction) error {
	return changeOne(ctx, tx, ErrNotFound, `INSERT INTO holds (holder, snapshot_id, until) SELECT $1, id, $3 FROM snapshots WHERE id = $2
		ON CONFLICT (holder, snapshot_id) DO UPDATE SET until = $3`, h.Owner, h.Snapshot, stamp(h.Until))
}

func release(ctx context.Context, tx transaction, holder string) error {
	_, err := tx.ExecContext(ctx, `DELETE FROM holds WHERE holder = $1`, holder)
	return err
}

// holdAll holds those of some snapshots that exist. A built-in template's image is none.
func holdAll(ctx context.Context, tx transaction, holder string, snapshots ...string) error {
	for _, id := range snapshots {
		_, err := tx.ExecContext(ctx, `INSERT INTO holds (holder, snapshot_id, until) SELECT $1, id, 0 FROM snapshots WHERE id = $2 ON CONFLICT DO NOTHING`, holder, id)
		if err != nil {
			return err
		}
	}
	return nil
}

// PinnedSnapshot finds a snapshot that a holder has.
func (s *DB) PinnedSnapshot(ctx context.Context, holder string) (*sandbox.Snapshot, error) {
	return one(ctx, s, scanSnapshot, selectSnapshots+`id IN (SELECT snapshot_id FROM holds WHERE holder = $1)`, holder)
}

// ImageSnapshots lists the stored copies of an image, one for each team that has it.
func (s *DB) ImageSnapshots(ctx context.Context, digest string) ([]*sandbox.Snapshot, error) {
	return all(ctx, s, scanSnapshot, selectSnapshots+`reason = 'image' AND name = $1`, digest)
}
