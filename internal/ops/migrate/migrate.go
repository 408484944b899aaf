// Package migrate moves a single host's installation into a cluster: its chunks to a bucket, and then its records to PostgreSQL.
// The home is only read, and a move that is cut short goes on where it was.
package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Target is where an installation goes.
type Target struct {
	// Database is PostgreSQL's URL.
	Database string
	Bucket   blob.Bucket
	// Also, if set, stores whatever else the cluster needs, between the chunks and the records. Each try calls it again.
	Also func(context.Context, blob.Bucket) error
	// Progress, if set, is told how many of the packs' bytes are there, in one call at a time.
	Progress func(done, total int64)
}

// Report is what a move did.
type Report struct {
	// Already says that an earlier move had committed, so that nothing was copied.
	Already bool  `json:"already"`
	Records int64 `json:"records"`
	// Packs and Bytes count those that an earlier try copied too.
	Packs int64 `json:"packs"`
	Bytes int64 `json:"bytes"`
	// Lost counts the packs that were known to be damaged, and are gone.
	Lost int64 `json:"lost_packs"`
	// MasterKey is the file that the cluster must be given.
	MasterKey string `json:"master_key"`
	// TeamKeys has where each team's own key is, by the team's name. The cluster must reach them too.
	TeamKeys map[string]string `json:"team_keys"`
}

// Move copies the installation, unless the target is in use.
func (s *Source) Move(ctx context.Context, to Target) (*Report, error) {
	db, err := database.OpenPostgres(ctx, to.Database)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	report := &Report{MasterKey: s.MasterKey, TeamKeys: map[string]string{}}
	for _, team := range s.teams {
		if team.Key != "" {
			report.TeamKeys[team.Name] = team.Key
		}
	}
	if report.Already, err = db.HasRecords(ctx); err == nil && !report.Already {
		err = s.copy(ctx, to, report)
	}
	if err == nil {
		err = s.checkMoved(ctx, db)
	}
	if err == nil {
		err = s.finishBucket(ctx, to.Bucket)
	}
	if err != nil {
		return nil, err
	}
	return report, nil
}

func (s *Source) copy(ctx context.Context, to Target, report *Report) error {
	packs, err := s.findPacks(ctx, report)
	if err == nil {
		err = s.claimBucket(ctx, to.Bucket)
	}
	if err != nil {
		return err
	}
	if err = s.copyPacks(ctx, to, packs, report.Bytes); err == nil && to.Also != nil {
		err = to.Also(ctx, to.Bucket)
	}
	if err == nil {
		report.Records, err = s.Store.CopyTo(ctx, to.Database)
	}
	if errors.Is(err, database.ErrNotEmpty) {
		return errOccupied()
	} else if err != nil {
		return fmt.Errorf("the move stopped, and the same command goes on with it: %w", cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

func errOccupied() error {
	return errdefs.New(errdefs.Conflict, "the database has the records of another installation").
		WithHint("give an empty one, and install the chart only afterwards: a server fills it as it starts")
}
