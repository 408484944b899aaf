package database

import "context"

// VolumeWriter returns the runner that has a volume's working copy, or "".
func (s *DB) VolumeWriter(ctx context.Context, volume string) (runner string, err error) {
	err = s.row(ctx, `SELECT coalesce((SELECT runner_id FROM volume_writers WHERE volume_id = $1), '')`, volume).Scan(&runner)
	return runner, err
}

// SetVolumeWriter replaces it, or with "" leaves none. The volume need have no record.
func (s *DB) SetVolumeWriter(ctx context.Context, volume, runner string) error {
	if runner == "" {
		return s.exec(ctx, nil, nil, `DELETE FROM volume_writers WHERE volume_id = $1`, volume)
	}
	return s.exec(ctx, nil, nil, `INSERT INTO volume_writers (volume_id, runner_id) VALUES ($1, $2) ON CONFLICT (volume_id) DO UPDATE SET runner_id = $2`, volume, runner)
}

// VolumesWrittenBy lists the volumes whose writer is a runner.
func (s *DB) VolumesWrittenBy(ctx context.Context, runner string) (volumes []*string, err error) {
	return all(ctx, s, scanText, `SELECT volume_id FROM volume_writers WHERE runner_id = $1 ORDER BY volume_id`, runner)
}
