package snapshots

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// Most of a gVisor checkpoint is in generations, which are immutable files that it shares with earlier checkpoints.
// A generation is read only when its lineage first stores it, and is fetched only if the cache (cache.go) lacks it.

// maxGenerations bounds what a runner may name. A driver merges generations long before it has that many.
const maxGenerations = 256

func (s *Service) checkpointPath(captureID string) string {
	return filepath.Join(s.capturePath(captureID), runner.CheckpointDir)
}

// FindGenerations notes, in the draft of a checkpoint, which generations its capture has, and how the lineage has
// stored each of them.
func (s *Service) FindGenerations(ctx context.Context, snap *sandbox.Snapshot, names []string) error {
	if err := checkGenerationNames(names); err != nil {
		return err
	}
	snap.Generations = map[string][]byte{}
	for _, name := range names {
		part, err := s.DB.Generation(ctx, snap.Lineage, name)
		if err != nil && !errors.Is(err, database.ErrNotFound) {
			return fmt.Errorf("look for a stored generation: %w", err)
		}
		snap.Generations[name] = part
	}
	return nil
}

func checkGenerationNames(names []string) error {
	isOther := func(name string) bool { return !driver.IsGeneration(name) }
	if len(names) > maxGenerations || slices.ContainsFunc(names, isOther) {
		return errdefs.New(errdefs.Internal, "the runner's list of a checkpoint's generations is not valid")
	}
	return nil
}

// KnownGenerations returns those of a capture's generations that need not be fetched from a runner on another host.
// They are those in the cache, which it links into the capture, and with relyOnStore those that the lineage has stored.
func (s *Service) KnownGenerations(
	ctx context.Context, snap *sandbox.Snapshot, names []string, relyOnStore bool,
) (known []string, err error) {
	if err := checkGenerationNames(names); err != nil {
		return nil, err
	}
	dir := s.checkpointPath(snap.ID)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, chunk.WrapStorageError(ctx, err)
	}
	isStored := func(name string) bool {
		_, err := s.DB.Generation(ctx, snap.Lineage, name) // after an error, the generation is fetched
		return err == nil
	}
	for _, name := range names {
		if s.cache.Link(ownerOf(snap), name, dir) || (relyOnStore && isStored(name)) {
			known = append(known, name)
		}
	}
	return known, nil
}

// CacheCaptured adds the generations in a snapshot's capture to the cache.
func (s *Service) CacheCaptured(snap *sandbox.Snapshot) {
	dir := s.checkpointPath(snap.ID)
	files, _ := os.ReadDir(dir) // a checkpoint that cannot be read fails where it is needed
	for _, file := range files {
		if file.Type().IsRegular() && driver.IsGeneration(file.Name()) {
			s.addToCache(snap, filepath.Join(dir, file.Name()))
		}
	}
}

func (s *Service) addToCache(snap *sandbox.Snapshot, file string) {
	if s.CheckpointCache == 0 || s.Ring.CheckKey(snap.Team) != nil {
		return
	}
	if err := s.cache.Add(ownerOf(snap), filepath.Base(file), file); err != nil {
		slog.Warn("cannot cache a generation", "snapshot", snap.ID, "error", err)
	}
}

// uploadSize returns how much of a snapshot's capture has to be read.
func (s *Service) uploadSize(snap *sandbox.Snapshot) (int64, error) {
	var stored []string
	for name, part := range snap.Generations {
		if part != nil {
			stored = append(stored, filepath.Join(s.checkpointPath(snap.ID), name))
		}
	}
	storedSize, err := diskspace.Used(stored...)
	if err != nil {
		return 0, err
	}
	size, err := diskspace.Used(s.capturePath(snap.ID))
	return size - storedSize, err
}

// storeCheckpoint stores the checkpoint in a snapshot's capture, and completes the snapshot's record and manifest.
func (s *Service) storeCheckpoint(
	ctx context.Context, w *chunk.Writer, snap *sandbox.Snapshot, checkpoint *snapshotpb.Checkpoint,
) error {
	generations := map[string]*snapshotpb.Part{}
	for name, encoded := range snap.Generations {
		generations[name] = nil
		if encoded == nil {
			continue
		}
		generations[name] = &snapshotpb.Part{}
		if err := proto.Unmarshal(encoded, generations[name]); err != nil {
			return fmt.Errorf("decode the record of a generation: %w", err)
		}
	}

	parts, err := snapshot.StoreCheckpoint(ctx, w, s.checkpointPath(snap.ID), generations)
	if err != nil {
		return err
	}
	checkpoint.Parts = parts
	snap.Size += snapshot.PartsSize(parts)
	s.CacheCaptured(snap)
	return noteGenerations(snap, checkpoint)
}

// noteGenerations has a snapshot's record list the generations of its stored checkpoint, for later checkpoints to find.
func noteGenerations(snap *sandbox.Snapshot, checkpoint *snapshotpb.Checkpoint) error {
	snap.Generations = map[string][]byte{}
	for _, part := range checkpoint.GetParts() {
		if !driver.IsGeneration(part.GetName()) {
			continue
		}
		encoded, err := proto.Marshal(part)
		if err != nil {
			return fmt.Errorf("encode the record of a generation: %w", err)
		}
		snap.Generations[part.GetName()] = encoded
	}
	return nil
}

// Fill gives the capture the files of a snapshot's checkpoint. It fetches only those that the cache lacks.
func (c *Capture) Fill(ctx context.Context, snap *sandbox.Snapshot, stored *snapshot.Stored) error {
	s := c.service
	dir := s.checkpointPath(c.ID)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return chunk.WrapStorageError(ctx, err)
	}
	var missing []*snapshotpb.Part
	for _, part := range stored.GetCheckpoint().GetParts() {
		if !s.cache.Link(ownerOf(snap), part.GetName(), dir) {
			missing = append(missing, part)
		}
	}
	if err := s.checkCaptureSpace(ctx, snapshot.PartsSize(missing)); err != nil {
		return err
	}

	for _, part := range missing {
		var err error
		if driver.IsGeneration(part.GetName()) {
			err = s.fetchGeneration(ctx, snap, stored, part, dir)
		} else {
			err = stored.WritePart(ctx, part, dir, 0o600)
		}
		if err != nil {
			return chunk.WrapStorageError(ctx, err)
		}
	}
	return nil
}

// fetchGeneration lets the restores that need a generation at the same time share one copy of it.
func (s *Service) fetchGeneration(
	ctx context.Context, snap *sandbox.Snapshot, stored *snapshot.Stored, part *snapshotpb.Part, dir string,
) error {
	if s.CheckpointCache > 0 {
		unlock, err := s.fetching.Lock(ctx, snap.Lineage+" "+part.GetName())
		if err != nil {
			return err
		}
		defer unlock()
		if s.cache.Link(ownerOf(snap), part.GetName(), dir) {
			return nil
		}
	}
	if err := stored.WritePart(ctx, part, dir, 0o400); err != nil {
		return err
	}
	s.addToCache(snap, filepath.Join(dir, part.GetName()))
	return nil
}

// VerifyCheckpoint reads and authenticates all that Fill would fetch.
func (s *Service) VerifyCheckpoint(ctx context.Context, snap *sandbox.Snapshot, stored *snapshot.Stored) error {
	isCached := func(part *snapshotpb.Part) bool { return s.cache.Has(ownerOf(snap), part.GetName()) }
	return stored.VerifyParts(ctx, slices.DeleteFunc(slices.Clone(stored.GetCheckpoint().GetParts()), isCached))
}
