package snapshots

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Run thins out and collects, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	period := min(5*cmp.Or(s.Schedule.Interval(), time.Minute), 5*time.Minute)
	for ctx.Err() == nil {
		var err error
		if s.Replicas.IsLeader() {
			_, err = s.collect(ctx, s.Grace)
		} else {
			err = s.sweepCaptures(ctx)
		}
		if err != nil && ctx.Err() == nil {
			slog.Warn("cannot tidy the storage", "error", err)
		}
		select {
		case <-time.After(period):
		case <-ctx.Done():
		}
	}
}

// Collect frees at once all that is no longer needed.
func (s *Service) Collect(ctx context.Context, caller *apikey.Key) (chunk.Collected, error) {
	if err := caller.Require(apikey.Operator); err != nil {
		return chunk.Collected{}, err
	}
	return s.collect(ctx, 0)
}

// collect goes on past a failure, since a later step may be the one that frees the room.
func (s *Service) collect(ctx context.Context, grace time.Duration) (chunk.Collected, error) {
	defer s.Chunks.Ballast.Reclaiming()()
	errs := errors.Join(s.sweepCaptures(ctx), s.thinAll(ctx), s.deleteUnusedKeys(ctx))
	collected, err := s.Chunks.Collect(ctx, grace)
	// A pending snapshot that has no room yet is no failure of the collection. It stays pending.
	settleErr := s.FinalizeAll(ctx, "")
	if errdefs.Is(settleErr, errdefs.StorageFull) {
		settleErr = nil
	}
	return collected, cmp.Or(err, errs, settleErr)
}

func (s *Service) thinAll(ctx context.Context) error {
	lineages, err := s.DB.Lineages(ctx)
	images := map[string]bool{}
	runtimes := map[string]bool{}
	for _, lineage := range lineages {
		snaps, thinErr := s.thin(ctx, *lineage)
		for _, snap := range snaps {
			images[snap.Image] = true
			runtimes[snap.Runtime] = true
		}
		err = errors.Join(err, thinErr)
	}
	if err != nil {
		return err
	}
	return s.Host.Unpin(images, runtimes)
}

// Prune purges at once what a deletion has left of a lineage. What it cannot is left to the next collection.
func (s *Service) Prune(ctx context.Context, lineage string) {
	defer s.Reclaiming(ctx)()
	if _, err := s.thin(ctx, lineage); err != nil {
		slog.Warn("cannot purge snapshots", "lineage", lineage, "error", err)
	}
}

// thin returns the snapshots that there were.
func (s *Service) thin(ctx context.Context, lineage string) ([]*sandbox.Snapshot, error) {
	snaps, err := s.DB.LineageSnapshots(ctx, lineage)
	if len(snaps) == 0 {
		return nil, err
	}
	team, err := s.DB.Team(ctx, snaps[0].Team)
	if err != nil || team.LegalHold {
		return snaps, err
	}
	spent, err := s.spent(ctx, snaps, team.Retention)
	if err != nil {
		return snaps, err
	}
	purged, err := s.DB.PurgeSnapshots(ctx, spent)
	if errors.Is(err, database.ErrLegalHold) {
		return snaps, nil
	} else if err != nil {
		return snaps, err
	}
	var events []*audit.Event
	for _, snap := range purged {
		if !snap.Removed() { // else its own deletion, or its sandbox's, is on record
			events = append(events, Event(ctx, snap, audit.SnapshotDelete, audit.Details{"reason": "expired"}))
		}
	}
	if len(events) > 0 {
		s.Log.RecordOrQueue(ctx, events...)
	}
	return snaps, nil
}

// Status is the storage as a caller may see it.
type Status struct {
	Settings

	// Retention is the team's, or else the end of the schedule.
	Retention time.Duration
	Team      database.StorageTotals
	// All is nil but for an operator.
	All *database.StorageTotals
}

// Status describes the storage.
func (s *Service) Status(ctx context.Context, caller *apikey.Key) (status Status, err error) {
	if err := caller.Require(apikey.Read); err != nil {
		return status, err
	}
	team, err := s.DB.Team(ctx, caller.Team)
	if err != nil {
		return status, err
	}
	status = Status{Settings: s.Settings, Retention: s.Schedule.RetentionFor(team.Retention)}
	if status.Team, err = s.DB.StorageTotals(ctx, caller.Team); err == nil && caller.Require(apikey.Operator) == nil {
		status.All = &database.StorageTotals{}
		*status.All, err = s.DB.StorageTotals(ctx, "")
	}
	return status, err
}
