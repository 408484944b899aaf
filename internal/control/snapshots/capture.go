package snapshots

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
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
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// A capture is a sandbox's state as plain files on the host, on its way into the
// store or out of it. It lasts only for that, except that of a pending snapshot.

// manifestFile has what a pending snapshot's manifest holds beside its chunks.
const manifestFile = "manifest"

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return "boot " + strings.TrimSpace(string(id))
}

func (s *Service) capturePath(id string) string { return filepath.Join(s.Host.CaptureDir(), id) }

// Capture is the folder of one.
type Capture struct {
	ID      string
	service *Service
	kept    bool
}

// NewCapture makes an empty folder, which must be closed.
func (s *Service) NewCapture(ctx context.Context, id string) (*Capture, error) {
	if err := s.checkCaptureSpace(ctx, 0); err != nil {
		return nil, err
	}
	s.sweeping.Lock() // a retry needs the very folder that a crash has left, which a sweep may be removing
	s.captures.Store(id, nil)
	s.sweeping.Unlock()
	c := &Capture{ID: id, service: s}
	if err := errors.Join(os.RemoveAll(s.capturePath(id)), os.MkdirAll(s.capturePath(id), 0o700)); err != nil {
		c.Close()
		return nil, chunk.Blame(ctx, err)
	}
	return c, nil
}

// Close removes the folder, but for what a pending snapshot needs. A guest that is still loading from it keeps its files open.
func (c *Capture) Close() {
	defer c.service.captures.Delete(c.ID)
	dir := c.service.capturePath(c.ID)
	if c.kept {
		dir = filepath.Join(dir, runner.CheckpointDir)
	}
	if err := os.RemoveAll(dir); err != nil {
		slog.Warn("cannot remove a capture", "error", err) // the next sweep tries again
	}
}

// Fill writes a stored checkpoint into the folder.
func (c *Capture) Fill(ctx context.Context, stored *snapshot.Stored) error {
	if err := c.service.checkCaptureSpace(ctx, stored.CheckpointSize()); err != nil {
		return err
	}
	dir := filepath.Join(c.service.capturePath(c.ID), runner.CheckpointDir)
	err := os.Mkdir(dir, 0o700)
	if err == nil {
		err = stored.WriteParts(ctx, dir)
	}
	return chunk.Blame(ctx, err)
}

// MarkPending makes snap a pending snapshot of the capture's files, which can be recorded now and stored later.
func (c *Capture) MarkPending(ctx context.Context, snap *sandbox.Snapshot, manifest *snapshotpb.Manifest) error {
	content, err := proto.Marshal(manifest)
	if err != nil {
		return fmt.Errorf("encode the snapshot's manifest: %w", err)
	}
	if err := os.WriteFile(filepath.Join(c.service.capturePath(c.ID), manifestFile), content, 0o600); err != nil {
		return chunk.Blame(ctx, err)
	}
	snap.Pending = true
	snap.CapturedBy = c.service.boot
	return nil
}

// KeepFiles makes Close leave what a pending snapshot needs. A sweep removes it if that snapshot has no record.
func (c *Capture) KeepFiles() { c.kept = true }

// Finalize stores a snapshot if it is pending, and returns its record. One whose capture is lost is abandoned, and is then not found.
func (s *Service) Finalize(ctx context.Context, snap *sandbox.Snapshot) (*sandbox.Snapshot, error) {
	if snap == nil || !snap.Pending {
		return snap, nil
	}
	if err := s.settleOnce(ctx, snap.Team, snap.ID); err != nil {
		return nil, err
	}
	settled, err := s.DB.Snapshot(ctx, snap.Team, snap.ID)
	if errors.Is(err, database.ErrNotFound) {
		return nil, NotFoundError(snap.ID)
	}
	return settled, err
}

func (s *Service) settleOnce(ctx context.Context, team, id string) error {
	select {
	case result := <-s.settling.DoChan(id, func() (any, error) { return nil, s.settle(s.lifetime, team, id) }):
		return result.Err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *Service) settle(ctx context.Context, team, id string) error {
	snap, err := s.DB.Snapshot(ctx, team, id)
	if errors.Is(err, database.ErrNotFound) || err == nil && !snap.Pending {
		return nil
	} else if err != nil {
		return err
	}
	if snap.CapturedBy != s.boot && s.Replicas.Clustered() {
		if _, err := s.settleThere.On(ctx, snap.CapturedBy, [2]string{team, id}); !errors.Is(err, cluster.ErrReplicaGone) {
			return err
		}
		return s.abandon(ctx, snap, "the replica that had it was lost before it was stored")
	} else if snap.CapturedBy != s.boot {
		return s.abandon(ctx, snap, "the host restarted before it was stored")
	}
	m := &snapshotpb.Manifest{}
	content, err := os.ReadFile(filepath.Join(s.capturePath(id), manifestFile))
	if err == nil {
		err = proto.Unmarshal(content, m)
	}
	snap.Pending = false
	if err == nil {
		err = s.save(ctx, snap, m, s.captureSource(snap), func(usage *database.PackUsage) error {
			return s.DB.Commit(ctx, database.ChangeSet{Snapshot: snap, PackUsage: usage, Events: []*audit.Event{Creation(ctx, snap)}})
		})
	}
	switch {
	case err == nil || errors.Is(err, database.ErrNotFound): // or purged meanwhile
		return os.RemoveAll(s.capturePath(id))
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, snapshot.ErrBase) || errdefs.Is(err, errdefs.Internal, errdefs.TooLarge):
		return s.abandon(ctx, snap, err.Error())
	}
	return err
}

func (s *Service) abandon(ctx context.Context, snap *sandbox.Snapshot, why string) error {
	e := Event(ctx, snap, audit.SnapshotFail, audit.Details{"reason": snap.Reason, "error": audit.Truncate(why)})
	e.Outcome = audit.Failed
	if err := s.DB.AbandonSnapshot(ctx, snap, e); err != nil {
		return err
	}
	return os.RemoveAll(s.capturePath(snap.ID))
}

// FinalizeAll stores the pending snapshots of a team, or with "" of every team.
func (s *Service) FinalizeAll(ctx context.Context, team string) error {
	pending, errs := s.DB.PendingSnapshots(ctx)
	for _, snap := range pending {
		if team != "" && snap.Team != team {
			continue
		}
		if _, err := s.Finalize(ctx, snap); !errdefs.Is(err, errdefs.SnapshotNotFound) {
			errs = errors.Join(errs, err)
		}
	}
	return errs
}

// DiscardPending removes the captures of a team's pending snapshots, which are plain text.
func (s *Service) DiscardPending(ctx context.Context, team string) error {
	pending, err := s.DB.PendingSnapshots(ctx)
	for _, snap := range pending {
		if snap.Team == team && s.Replicas.IsSelf(snap.CapturedBy) {
			err = errors.Join(err, s.abandon(ctx, snap, "the team's key was revoked before it was stored"))
		}
	}
	return err
}

// sweepCaptures removes those that a crash has left. One is in use before it exists, and pending before it is out of use.
func (s *Service) sweepCaptures(ctx context.Context) error {
	found, _ := os.ReadDir(s.Host.CaptureDir())
	unused := map[string]bool{}
	for _, entry := range found {
		if _, used := s.captures.Load(entry.Name()); !used {
			unused[entry.Name()] = true
		}
	}
	pending, err := s.DB.PendingSnapshots(ctx)
	if err != nil {
		return err
	}
	for _, snap := range pending {
		delete(unused, snap.ID)
	}
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	for id := range unused {
		if _, used := s.captures.Load(id); !used {
			err = errors.Join(err, os.RemoveAll(s.capturePath(id)))
		}
	}
	return err
}
