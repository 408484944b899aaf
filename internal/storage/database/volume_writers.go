package database

import "context"

// VolumeWriter returns the ID of the runner that has a volume's working copy, or "" if no runner has.
func (db *DB) VolumeWriter(ctx context.Context, volume string) (runner string, err error) {
	const writer = `SELECT coalesce((SELECT runner_id FROM volume_writers WHERE volume_id = $1), '')`
	err = db.readRow(ctx, writer, volume)(&runner)
	return runner, err
}

// SetVolumeWriter records which runner has a volume's working copy. An empty runner means that none has.
// The volume need not have a record yet.
func (db *DB) SetVolumeWriter(ctx context.Context, volume, runner string) error {
	if runner == "" {
		return db.exec(ctx, writeOptions{}, `DELETE FROM volume_writers WHERE volume_id = $1`, volume)
	}
	return db.exec(ctx, writeOptions{}, `INSERT INTO volume_writers (volume_id, runner_id) VALUES ($1, $2)
		ON CONFLICT (volume_id) DO UPDATE SET runner_id = $2`, volume, runner)
}

// VolumesWrittenBy lists the IDs of the volumes whose working copies a runner has.
func (db *DB) VolumesWrittenBy(ctx context.Context, runner string) ([]*string, error) {
	const written = `SELECT volume_id FROM volume_writers WHERE runner_id = $1 ORDER BY volume_id`
	return readAll(ctx, db, scanText, written, runner)
}
