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

// Report is what a check of the storage found.
type Report struct {
	Snapshots int
	Packs     int
	Bytes     int64
	// Problems is empty if every snapshot can be read whole.
	Problems []Problem
	// Strays are objects in the bucket that no record knows of. They do no harm.
	Strays []string
}

// Problem is damage to a team's stored data. Snapshot is empty if the damage is not to one snapshot.
type Problem struct {
	Team     string
	Snapshot string
	Message  string
}

// Check verifies that every snapshot has all its chunks, and that collection will keep them. Unless quick is set, it
// also reads every chunk. It is safe to run while the server is in use.
func (s *Service) Check(ctx context.Context, caller *apikey.Key, quick bool) (*Report, error) {
	if err := caller.Require(apikey.Operator); err != nil {
		return nil, err
	}
	lineages, err := s.DB.Lineages(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the lineages: %w", err)
	}
	report := &Report{}
	for _, lineage := range lineages {
		snaps, err := s.DB.LineageSnapshots(ctx, *lineage)
		if err != nil {
			return nil, fmt.Errorf("list the snapshots of lineage %s: %w", *lineage, err)
		}
		snaps = slices.DeleteFunc(snaps, func(snap *sandbox.Snapshot) bool { return snap.Pending })
		if len(snaps) == 0 {
			continue
		}
		err = s.checkLineage(ctx, snaps, quick, report)
		if errdefs.Is(err, errdefs.KeyUnavailable) {
			message := fmt.Sprintf("%d snapshots were not checked: %s", len(snaps), errdefs.From(err).Message)
			report.Problems = append(report.Problems, Problem{Team: snaps[0].Team, Message: message})
		} else if err != nil {
			return nil, err
		}
	}
	report.Strays, err = s.Chunks.UnknownObjects(ctx)
	return report, err
}

func (s *Service) checkLineage(ctx context.Context, snaps []*sandbox.Snapshot, quick bool, report *Report) error {
	team := snaps[0].Team
	ctx, release := s.Ring.UntilRevoked(ctx, team)
	defer release()
	key, err := s.lineageKey(ctx, team, snaps[0].Lineage)
	if err != nil {
		return err
	}
	packs, err := s.Chunks.Check(ctx, key, quick)
	if err != nil {
		return err
	}
	report.Packs += packs.Packs
	report.Bytes += packs.Bytes
	for _, message := range packs.Problems {
		report.Problems = append(report.Problems, Problem{Team: team, Message: message})
	}

	chunks, err := s.Chunks.NewUncachedReader(ctx, key)
	if err != nil {
		return err
	}
	pages := snapshot.PageChunks{}
	for _, snap := range snaps {
		damage, err := s.checkSnapshot(ctx, chunks, pages, snap, packs.IntactChunks(snap.ID))
		if err != nil {
			return err
		}
		if damage != "" {
			if _, err := s.DB.Snapshot(ctx, team, snap.ID); errors.Is(err, database.ErrNotFound) {
				continue // the snapshot was purged during the check
			}
			report.Problems = append(report.Problems, Problem{Team: team, Snapshot: snap.ID, Message: damage})
		}
		report.Snapshots++
	}
	return nil
}

// checkSnapshot describes a snapshot's damage, if it has any. isKept is true for the sound chunks that
// collection keeps for the snapshot.
func (s *Service) checkSnapshot(
	ctx context.Context, chunks *chunk.Reader, pages snapshot.PageChunks, snap *sandbox.Snapshot,
	isKept func(chunk.ID) bool,
) (damage string, err error) {
	files, checkpoint, err := s.neededChunks(ctx, chunks, pages, snap)
	if errdefs.Is(err, errdefs.SnapshotDamaged, errdefs.Conflict, errdefs.TemplateNotFound) {
		return errdefs.From(err).Message, nil
	}
	if err != nil {
		return "", err
	}
	if lost := slices.DeleteFunc(files, isKept); len(lost) > 0 {
		return fmt.Sprintf("its files lack %d chunks", len(lost)), nil
	}
	if lost := slices.DeleteFunc(checkpoint, isKept); len(lost) > 0 {
		const format = "its checkpoint lacks at least %d chunks; its files are whole, and --files-only starts from them"
		return fmt.Sprintf(format, len(lost)), nil
	}
	return "", nil
}

// neededChunks lists the chunks of a snapshot's files and of its checkpoint. It fails if its image is missing.
func (s *Service) neededChunks(
	ctx context.Context, chunks *chunk.Reader, pages snapshot.PageChunks, snap *sandbox.Snapshot,
) (files, checkpoint []chunk.ID, err error) {
	stored, err := snapshot.Open(ctx, chunks, snap.Manifest)
	if err != nil {
		return nil, nil, err
	}
	if files, err = stored.FileChunks(ctx, pages); err != nil {
		return nil, nil, err
	}
	checkpoint, err = stored.CheckpointChunks(ctx)
	if errdefs.Is(err, errdefs.SnapshotDamaged) {
		checkpoint, err = []chunk.ID{{}}, nil // a list of pieces is lost, and no pack has a chunk with this ID
	}
	if err != nil {
		return nil, nil, err
	}
	if snap.Image != "" {
		err = s.Host.ReadImage(snap.Image, func(fs.FS) error { return nil })
	}
	return files, checkpoint, err
}
