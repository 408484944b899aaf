package snapshots

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/storage/chunk"
)

// Capture is a directory on the host that holds a sandbox's state as plain files, on its way into the chunk store or
// out of it. A capture lasts only for that transfer, unless it belongs to a pending snapshot.
type Capture struct {
	ID string

	service   *Service
	keepFiles bool
	// pendingMemory says that the capture's pending snapshot includes its checkpoint.
	pendingMemory bool
}

func (s *Service) capturePath(id string) string { return filepath.Join(s.Host.CaptureDir(), id) }

// NewCapture makes an empty capture, which must be closed.
func (s *Service) NewCapture(ctx context.Context, id string) (*Capture, error) {
	if err := s.checkCaptureSpace(ctx, 0); err != nil {
		return nil, err
	}
	s.sweeping.Lock() // a retry needs the very directory that a crash has left, which a sweep may be removing
	s.openCaptures.Store(id, nil)
	s.sweeping.Unlock()

	c := &Capture{ID: id, service: s}
	dir := s.capturePath(id)
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil {
		c.Close()
		return nil, chunk.WrapStorageError(ctx, err)
	}
	return c, nil
}

// KeepFiles makes Close leave what a pending snapshot needs. A sweep removes it if that snapshot has no record.
func (c *Capture) KeepFiles() { c.keepFiles = true }

// Close removes the capture. A guest that is still loading from it keeps its files open, and is not disturbed.
func (c *Capture) Close() {
	defer c.service.openCaptures.Delete(c.ID)
	if c.keepFiles && c.pendingMemory {
		return
	}
	dir := c.service.capturePath(c.ID)
	if c.keepFiles {
		dir = filepath.Join(dir, runner.CheckpointDir)
	}
	if err := os.RemoveAll(dir); err != nil {
		slog.Warn("cannot remove a capture", "error", err) // the next sweep tries again
	}
}

// sweepCaptures removes the captures that a crash has left. It cannot remove a live capture: each is registered as open
// before its directory is made, and its snapshot is recorded as pending before it is closed.
func (s *Service) sweepCaptures(ctx context.Context) error {
	entries, _ := os.ReadDir(s.Host.CaptureDir()) // the directory does not exist before the first capture
	unused := map[string]bool{}
	for _, entry := range entries {
		if _, open := s.openCaptures.Load(entry.Name()); !open {
			unused[entry.Name()] = true
		}
	}
	pending, err := s.DB.PendingSnapshots(ctx)
	if err != nil {
		return fmt.Errorf("list the pending snapshots: %w", err)
	}
	for _, snap := range pending {
		delete(unused, snap.ID)
	}

	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	var errs []error
	for id := range unused {
		if _, reopened := s.openCaptures.Load(id); !reopened {
			errs = append(errs, os.RemoveAll(s.capturePath(id)))
		}
	}
	return errors.Join(errs...)
}
