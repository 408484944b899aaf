package snapshots

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// A snapshot that must not delay its sandbox is recorded as pending, with its files still in a capture, and Finalize
// stores them later. The capture has only what changed since the snapshot's parent, which may be pending too. So a
// chain of pending snapshots is stored from its oldest on, and one that is abandoned takes the later ones with it.

// manifestFile, in the capture of a pending snapshot, has the parts of the manifest that are known before the upload.
const manifestFile = "manifest"

// bootID changes whenever the host restarts.
func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // every Linux has this file
	return "boot " + strings.TrimSpace(string(id))
}

// MarkPending makes snap a pending snapshot of the capture, which can be recorded now and stored later. It includes
// the capture's checkpoint only if the manifest describes one.
func (c *Capture) MarkPending(ctx context.Context, snap *sandbox.Snapshot, manifest *snapshotpb.Manifest) error {
	content, err := proto.Marshal(manifest)
	if err != nil {
		return fmt.Errorf("encode the snapshot's manifest: %w", err)
	}
	if err := os.WriteFile(filepath.Join(c.service.capturePath(c.ID), manifestFile), content, 0o600); err != nil {
		return chunk.WrapStorageError(ctx, err)
	}
	c.pendingMemory = manifest.GetCheckpoint() != nil
	snap.Pending = true
	snap.CapturedBy = c.service.capturer
	return nil
}

// Finalize stores a snapshot if it is pending, and returns its newest record. snap may be nil.
// A snapshot whose capture has been lost is abandoned, and is then not found.
func (s *Service) Finalize(ctx context.Context, snap *sandbox.Snapshot) (*sandbox.Snapshot, error) {
	if snap == nil || !snap.Pending {
		return snap, nil
	}
	if err := s.finalizeOnce(ctx, snap.Team, snap.ID); err != nil {
		return nil, err
	}
	return s.FindWithRemoved(ctx, snap.Team, snap.ID)
}

// finalizeOnce shares one upload among all callers. The upload goes on even if they stop waiting.
func (s *Service) finalizeOnce(ctx context.Context, team, id string) error {
	done := s.finalizing.DoChan(id, func() (any, error) { return nil, s.finalize(s.lifetime, team, id) })
	select {
	case result := <-done:
		return result.Err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *Service) finalize(ctx context.Context, team, id string) error {
	snap, err := s.DB.Snapshot(ctx, team, id)
	if errors.Is(err, database.ErrNotFound) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("read the pending snapshot's record: %w", err)
	}
	if !snap.Pending {
		return nil
	}
	if snap.CapturedBy != s.capturer {
		return s.finalizeElsewhere(ctx, snap)
	}

	if snap.Parent != "" {
		if err := s.finalizeOnce(ctx, team, snap.Parent); err != nil {
			return err
		}
	}

	// If the parent has just been abandoned, then so has this snapshot, and its capture is gone.
	err = s.storeCapture(ctx, snap)
	if err == nil || errors.Is(err, database.ErrNotFound) { // or the snapshot was purged meanwhile
		return os.RemoveAll(s.capturePath(id))
	}
	hopeless := errors.Is(err, fs.ErrNotExist) || errors.Is(err, snapshot.ErrUnusableBase) ||
		errdefs.Is(err, errdefs.Internal, errdefs.TooLarge)
	if hopeless {
		return s.abandon(ctx, snap, err.Error())
	}
	return err
}

// finalizeElsewhere deals with a snapshot whose capture was made in another boot, or by another replica.
func (s *Service) finalizeElsewhere(ctx context.Context, snap *sandbox.Snapshot) error {
	if s.Replicas.IsSelf(snap.CapturedBy) { // as it always is on a single host
		return s.abandon(ctx, snap, "the host restarted before it was stored")
	}
	_, err := s.finalizeCall.On(ctx, snap.CapturedBy, [2]string{snap.Team, snap.ID})
	if errors.Is(err, cluster.ErrReplicaGone) {
		return s.abandon(ctx, snap, "the replica that had it was lost before it was stored")
	}
	return err
}

func (s *Service) storeCapture(ctx context.Context, snap *sandbox.Snapshot) error {
	content, err := os.ReadFile(filepath.Join(s.capturePath(snap.ID), manifestFile))
	if err != nil {
		return err
	}
	manifest := &snapshotpb.Manifest{}
	if err := proto.Unmarshal(content, manifest); err != nil {
		return fmt.Errorf("decode the pending snapshot's manifest: %w", err)
	}
	snap.Pending = false
	if manifest.GetCheckpoint() != nil {
		err := s.storeWithMemory(ctx, snap, manifest)
		if !errdefs.Is(err, errdefs.StorageFull) && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		// The later snapshots need only the files of this one, so its memory must not keep them from being stored.
		if err := s.dropCheckpoint(snap.ID); err != nil {
			return err
		}
		manifest.Checkpoint = nil
		snap.Runtime = ""
		snap.Processes = 0
		snap.Generations = nil
	}
	return s.save(ctx, snap, manifest, s.captureSource(snap), s.committer(ctx, snap, nil))
}

// dropCheckpoint removes a capture's checkpoint in such a way that a crash cannot leave a part of it in place.
func (s *Service) dropCheckpoint(captureID string) error {
	dropped := s.checkpointPath(captureID) + ".dropped"
	if err := os.Rename(s.checkpointPath(captureID), dropped); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(dropped)
}

// storeWithMemory stores a pending checkpoint. Only automatic checkpoints are ever pending.
func (s *Service) storeWithMemory(ctx context.Context, snap *sandbox.Snapshot, manifest *snapshotpb.Manifest) error {
	generations, err := runner.ListGenerations(s.checkpointPath(snap.ID))
	if err != nil {
		return err
	}
	if err := s.FindGenerations(ctx, snap, generations); err != nil {
		return err
	}
	return s.save(diskspace.Automatic(ctx), snap, manifest, s.captureSource(snap), s.committer(ctx, snap, nil))
}

// abandon gives up a pending snapshot and its descendants. The sandboxes that depended on them fall back to its parent.
func (s *Service) abandon(ctx context.Context, snap *sandbox.Snapshot, why string) error {
	event := Event(ctx, snap, audit.SnapshotFail, audit.Details{"reason": snap.Reason, "error": audit.Truncate(why)})
	event.Outcome = audit.Failed
	abandoned, err := s.DB.AbandonSnapshot(ctx, snap, event)
	if errors.Is(err, database.ErrNotFound) { // it has been stored, or abandoned with an ancestor
		return os.RemoveAll(s.capturePath(snap.ID))
	}
	if err != nil {
		return fmt.Errorf("abandon snapshot %s: %w", snap.ID, err)
	}
	var errs []error
	for _, id := range abandoned {
		errs = append(errs, os.RemoveAll(s.capturePath(*id)))
	}
	return errors.Join(errs...)
}

// FinalizeAll stores the pending snapshots of a team, or of every team if team is empty.
func (s *Service) FinalizeAll(ctx context.Context, team string) error {
	pending, err := s.DB.PendingSnapshots(ctx)
	if err != nil {
		return fmt.Errorf("list the pending snapshots: %w", err)
	}
	var errs []error
	stuck := map[string]bool{}
	for _, snap := range pending {
		if team != "" && snap.Team != team {
			continue
		}
		if stuck[snap.Parent] { // trying this snapshot would only try its parent again
			stuck[snap.ID] = true
			continue
		}
		if err := s.finalizeOnce(ctx, snap.Team, snap.ID); err != nil {
			stuck[snap.ID] = true
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// DiscardPlaintext removes what this replica has of a team's snapshots unencrypted: the cached generations, and the
// pending snapshots, which it abandons.
func (s *Service) DiscardPlaintext(ctx context.Context, team string) error {
	warnOfCache(s.cache.RemoveTeam(team))
	pending, err := s.DB.PendingSnapshots(ctx)
	if err != nil {
		return fmt.Errorf("list the pending snapshots: %w", err)
	}
	var errs []error
	for _, snap := range pending {
		if snap.Team == team && s.Replicas.IsSelf(snap.CapturedBy) {
			errs = append(errs, s.abandon(ctx, snap, "the team's key was revoked before it was stored"))
		}
	}
	return errors.Join(errs...)
}
