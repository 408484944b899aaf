package snapshots

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// maxCollectInterval is the longest time between two collections.
const maxCollectInterval = 5 * time.Minute

// Run prunes snapshots and collects their data periodically, until ctx ends. In a cluster only the leader does so,
// and the other replicas just sweep their own captures.
func (s *Service) Run(ctx context.Context) {
	var trimming sync.WaitGroup
	defer trimming.Wait()
	trimming.Go(func() { s.trimCache(ctx) })

	interval := min(5*cmp.Or(s.Schedule.Interval(), time.Minute), maxCollectInterval)
	for ctx.Err() == nil {
		var err error
		if s.Replicas.IsLeader() {
			_, err = s.collect(ctx, s.Grace)
		} else {
			err = s.sweepCaptures(ctx)
		}
		s.dropPurgedGenerations(cluster.AllSubjects)
		if err != nil && ctx.Err() == nil {
			slog.Warn("cannot collect unused storage", "error", err)
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
		}
	}
}

// Collect frees everything that is no longer needed, with no grace period. That includes the cached generations
// that no guest uses.
func (s *Service) Collect(ctx context.Context, caller *apikey.Key) (chunk.CollectResult, error) {
	if err := caller.Require(apikey.Operator); err != nil {
		return chunk.CollectResult{}, err
	}
	s.dropIdleGenerations()
	return s.collect(ctx, 0)
}

// collect goes on after a step has failed, because a later step may be the one that frees the space.
func (s *Service) collect(ctx context.Context, grace time.Duration) (chunk.CollectResult, error) {
	reclaimed := s.Chunks.Ballast.Reclaiming()
	defer reclaimed()

	sweepErr := s.sweepCaptures(ctx)
	pruneErr := s.pruneAll(ctx)
	keysErr := s.deleteUnusedKeys(ctx)
	collected, collectErr := s.Chunks.Collect(ctx, grace)
	finalizeErr := s.FinalizeAll(ctx, "")
	if errdefs.Is(finalizeErr, errdefs.StorageFull) {
		finalizeErr = nil // a pending snapshot that has no room yet stays pending, which is no failure
	}
	return collected, errors.Join(collectErr, sweepErr, pruneErr, keysErr, finalizeErr)
}

// pruneAll prunes every lineage, and then lets the host drop the images and runtimes that no snapshot needs.
func (s *Service) pruneAll(ctx context.Context) error {
	lineages, err := s.DB.Lineages(ctx)
	if err != nil {
		return fmt.Errorf("list the lineages: %w", err)
	}
	images := map[string]bool{}
	runtimes := map[string]bool{}
	var errs []error
	for _, lineage := range lineages {
		snaps, err := s.DB.LineageSnapshots(ctx, *lineage)
		if err == nil {
			err = s.prune(ctx, snaps)
		}
		errs = append(errs, err)
		for _, snap := range snaps {
			images[snap.Image] = true
			runtimes[snap.Runtime] = true
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err // the lists may be incomplete, so nothing is unpinned
	}
	return s.Host.Unpin(images, runtimes)
}

// Prune purges at once the snapshots of a lineage that a deletion has left unneeded. After a failure, the next
// collection does so.
func (s *Service) Prune(ctx context.Context, lineage string) {
	reclaimed := s.Reclaiming(ctx)
	defer reclaimed()
	snaps, err := s.DB.LineageSnapshots(ctx, lineage)
	if err == nil {
		err = s.prune(ctx, snaps)
	}
	if err != nil {
		slog.Warn("cannot purge snapshots", "lineage", lineage, "error", err)
	}
	s.announcePurge(lineage)
}

// prune purges those of a lineage's snapshots that have expired, unless the team is under a legal hold.
func (s *Service) prune(ctx context.Context, lineage []*sandbox.Snapshot) error {
	if len(lineage) == 0 {
		return nil
	}
	team, err := s.DB.Team(ctx, lineage[0].Team)
	if err != nil {
		return fmt.Errorf("read the team's retention: %w", err)
	}
	if team.LegalHold {
		return nil
	}
	expired, err := s.expired(ctx, lineage, team.Retention)
	if err != nil {
		return err
	}
	purged, err := s.DB.PurgeSnapshots(ctx, expired)
	if errors.Is(err, database.ErrLegalHold) {
		return nil // the hold has only just begun
	}
	if err != nil {
		return fmt.Errorf("purge the expired snapshots: %w", err)
	}

	var events []*audit.Event
	for _, snap := range purged {
		// A removal, by a user or with a sandbox, is in the log already. A step's snapshot has no events at all.
		if !snap.Removed() && !snap.AtStep() {
			events = append(events, Event(ctx, snap, audit.SnapshotDelete, audit.Details{"reason": "expired"}))
		}
	}
	if len(events) > 0 {
		s.Log.RecordOrQueue(ctx, events...)
	}
	return nil
}
