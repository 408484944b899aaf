// Package migrate moves a single host's installation into a cluster. It runs in the CLI, for `paddock migrate`.
//
// A move copies the chunk store's packs to a bucket, and then the database to PostgreSQL in one transaction, which is
// the move's commit point. It only reads the home directory, and an interrupted move continues where it stopped.
package migrate

import (
	"context"
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Target is the cluster's database and storage.
type Target struct {
	// Database is PostgreSQL's URL.
	Database string
	Bucket   blob.Bucket
	// UploadExtras, if set, stores whatever else the cluster needs in the bucket. It is called after the packs are copied
	// and before the database is, and again whenever an interrupted move continues.
	UploadExtras func(context.Context, blob.Bucket) error
	// Progress, if set, is told how many of the packs' bytes are in the bucket. It is never called concurrently.
	Progress func(done, total int64)
}

// Report says what a move did.
type Report struct {
	// AlreadyMoved is true if an earlier move had committed, so that nothing was copied.
	AlreadyMoved bool  `json:"already"`
	Records      int64 `json:"records"`
	// Packs and Bytes include what an interrupted move had copied.
	Packs int64 `json:"packs"`
	Bytes int64 `json:"bytes"`
	// LostPacks counts the packs that were known to be damaged, and are missing.
	LostPacks int64 `json:"lost_packs"`
	// MasterKey is the path of the key file that the cluster must be given.
	MasterKey string `json:"master_key"`
	// TeamKeys has the location of each team's own key, by the team's name. The cluster needs access to these too.
	TeamKeys map[string]string `json:"team_keys"`
}

// Move copies the installation to the target. It refuses a target that another installation uses, and succeeds without
// copying if this installation is already there.
func (s *Source) Move(ctx context.Context, target Target) (*Report, error) {
	targetDB, err := database.OpenPostgres(ctx, target.Database)
	if err != nil {
		return nil, err
	}
	defer targetDB.Close()

	report := &Report{MasterKey: s.MasterKey, TeamKeys: map[string]string{}}
	for _, team := range s.teams {
		if team.Key != "" {
			report.TeamKeys[team.Name] = team.Key
		}
	}

	report.AlreadyMoved, err = targetDB.HasRecords(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the cluster's database: %w", err)
	}
	if !report.AlreadyMoved {
		if err := s.copyAll(ctx, target, report); err != nil {
			return nil, err
		}
	}
	if err := s.verifyMoved(ctx, targetDB); err != nil {
		return nil, err
	}
	if err := s.removeMarker(ctx, target.Bucket); err != nil {
		return nil, err
	}
	return report, nil
}

func (s *Source) copyAll(ctx context.Context, target Target, report *Report) error {
	packs, err := s.findPacks(ctx, report)
	if err != nil {
		return err
	}
	if err := s.claimBucket(ctx, target.Bucket); err != nil {
		return err
	}
	if err := s.copyPacks(ctx, target, packs, report.Bytes); err != nil {
		return stoppedError(ctx, err)
	}
	if target.UploadExtras != nil {
		if err := target.UploadExtras(ctx, target.Bucket); err != nil {
			return stoppedError(ctx, err)
		}
	}

	report.Records, err = s.db.CopyTo(ctx, target.Database)
	if errors.Is(err, database.ErrNotEmpty) {
		return databaseInUseError()
	}
	if err != nil {
		return stoppedError(ctx, err)
	}
	return nil
}

// stoppedError reports a failure from which the move can continue. If ctx was cancelled, that is the real cause.
func stoppedError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return fmt.Errorf("the move stopped, and running the same command again will continue it: %w", err)
}

func databaseInUseError() error {
	return errdefs.New(errdefs.Conflict, "the database has the records of another installation").
		WithHint("give an empty database, and install the chart only after the move, because a server fills it as it starts")
}
