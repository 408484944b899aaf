package snapshots

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
)

// Report is what a check found.
type Report struct {
	Snapshots, Packs int
	Bytes            int64
	// Problems is empty if every snapshot can be read whole.
	Problems []Problem
	// Strays are objects that no record knows of. They do no harm.
	Strays []string
}

// Problem is something wrong, with a snapshot if it names one.
type Problem struct{ Team, Snapshot, Message string }

// Check makes sure that every snapshot has all its chunks, that collection will
// keep them, and unless quick, that each is as it was written. It is safe beside all else.
func (s *Service) Check(ctx context.Context, caller *apikey.Key, quick bool) (*Report, error) {
	if err := caller.Require(apikey.Operator); err != nil {
		return nil, err
	}
	lineages, err := s.DB.Lineages(ctx)
	if err != nil {
		return nil, err
	}
	report := &Report{}
	for _, lineage := range lineages {
		snaps, err := s.DB.LineageSnapshots(ctx, *lineage)
		snaps = slices.DeleteFunc(snaps, func(snap *sandbox.Snapshot) bool { return snap.Pending })
		if len(snaps) > 0 {
			err = s.checkLineage(ctx, snaps, quick, report)
		}
		if errdefs.Is(err, errdefs.KeyUnavailable) {
			report.Problems = append(report.Problems, Problem{Team: snaps[0].Team, Message: fmt.Sprintf("%d snapshots were not checked: %s", len(snaps), errdefs.From(err).Message)})
		} else if err != nil {
			return nil, err
		}
	}
	report.Strays, err = s.Chunks.Strays(ctx)
	return report, err
}

func (s *Service) checkLineage(ctx context.Context, snaps []*sandbox.Snapshot, quick bool, report *Report) error {
	team := snaps[0].Team
	ctx, release := s.Ring.UntilRevoked(ctx, team)
	defer release()
	key, err := s.key(ctx, team, snaps[0].Lineage)
	if err != nil {
		return err
	}
	packs, err := s.Chunks.Check(ctx, key, quick)
	if err != nil {
		return err
	}
	report.Packs = report.Packs + packs.Packs
	report.Bytes = report.Bytes + packs.Bytes
	for _, message := range packs.Problems {
		report.Problems = append(report.Problems, Problem{Team: team, Message: message})
	}
	chunks, err := s.Chunks.NewUncachedReader(ctx, key)
	if err != nil {
		return err
	}
	for _, snap := range snaps {
		message, err := s.checkSnapshot(ctx, chunks, snap, packs.Kept(snap.ID))
		if err != nil {
			return err
		}
		if message != "" {
			if _, err := s.DB.Snapshot(ctx, team, snap.ID); errors.Is(err, database.ErrNotFound) {
				continue // purged meanwhile
			}
			report.Problems = append(report.Problems, Problem{Team: team, Snapshot: snap.ID, Message: message})
		}
		report.Snapshots++
	}
	return nil
}

func (s *Service) checkSnapshot(ctx context.Context, chunks *chunk.Reader, snap *sandbox.Snapshot, kept map[chunk.ID]bool) (string, error) {
	var files, checkpoint []chunk.ID
	stored, err := snapshot.Open(ctx, chunks, snap.Manifest)
	if err == nil {
		files, checkpoint, err = stored.Chunks(ctx)
	}
	if err == nil && snap.Image != "" {
		err = s.Host.ReadImage(snap.Image, func(fs.FS) error { return nil })
	}
	if errdefs.Is(err, errdefs.SnapshotDamaged, errdefs.Conflict, errdefs.TemplateNotFound) {
		return errdefs.From(err).Message, nil
	} else if err != nil {
		return "", err
	}
	isKept := func(id chunk.ID) bool { return kept[id] }
	if lost := slices.DeleteFunc(files, isKept); len(lost) > 0 {
		return fmt.Sprintf("its files lack %d chunks", len(lost)), nil
	} else if lost := slices.DeleteFunc(checkpoint, isKept); len(lost) > 0 {
		return fmt.Sprintf("its checkpoint lacks %d chunks; its files are whole, and --files-only starts from them", len(lost)), nil
	}
	return "", nil
}
