package sandboxes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// prepared is a runner whose guest has a snapshot's whole state, and has done nothing with it. Like a spare it has no
// record, so a start that fails or is killed half-way leaves nothing but a runner to sweep away.
type prepared struct {
	runner string
	from   *sandbox.Snapshot
	memory bool
	// fallback is why it has only the files of a checkpoint, unless that was asked for.
	fallback string
}

// templateOf returns the template that a sandbox began with, whatever has that name now.
func (s *Service) templateOf(box *sandbox.Sandbox) (*image.Manifest, error) {
	if box.Locked != nil {
		return &image.Manifest{}, box.Locked
	}
	if len(box.Manifest) == 0 {
		m, err := s.Templates.Peek(box.Template)
		m.Image = box.Image
		return m, err
	}
	var m image.Manifest
	return &m, json.Unmarshal(box.Manifest, &m)
}

// prepare starts a runner from a snapshot. Its caller must give it to a sandbox, or discard it.
func (s *Service) prepare(ctx context.Context, box *sandbox.Sandbox, snap *sandbox.Snapshot, filesOnly bool) (*prepared, error) {
	t, err := s.templateOf(box)
	if err != nil {
		return nil, fmt.Errorf("reading the sandbox's template: %w", err)
	}
	if err := s.checkHost(ctx, box); err != nil {
		return nil, err
	}
	p := &prepared{from: snap, memory: !filesOnly && memoryFits(snap, box)}
	// After a death, processes from the past would write over what their later selves had made durable.
	if p.memory && box.Failure != nil && snap.ID == box.Head {
		now, err := s.Volumes.Versions(ctx, box)
		if err != nil {
			return nil, err
		}
		p.memory = maps.Equal(now, snap.Volumes)
	}
	err = s.Snapshots.Read(ctx, []*sandbox.Snapshot{snap}, func(ctx context.Context, stored []*snapshot.Stored) (err error) {
		if p.memory {
			if p.runner, err = s.fromCheckpoint(ctx, t, box, snap, stored[0]); !errdefs.Is(err, errdefs.Incompatible) {
				return err
			}
			p.memory = false
			p.fallback = errdefs.From(err).Message
		}
		p.runner, err = s.fromFiles(ctx, t, box, stored[0])
		return err
	})
	return p, wordStart(err)
}

// checkHost fails unless the host may start a runner for a sandbox now.
func (s *Service) checkHost(ctx context.Context, box *sandbox.Sandbox) error {
	if err := s.Keys.CheckKey(box.Team); err != nil {
		return err
	}
	if !box.Saved { // else it takes the place of the runner that it had
		if err := s.Fleet.Admit(ctx, box.Resources); err != nil {
			return err
		}
	}
	return s.mayStart(ctx, box)
}

// checkRestorable finds what would keep prepare from starting a snapshot, as far as that needs no runner.
func (s *Service) checkRestorable(ctx context.Context, box *sandbox.Sandbox, snap *sandbox.Snapshot, filesOnly bool) error {
	if err := s.checkHost(ctx, box); err != nil {
		return err
	}
	return s.Snapshots.Read(ctx, []*sandbox.Snapshot{snap}, func(ctx context.Context, stored []*snapshot.Stored) error {
		return stored[0].Verify(ctx, !filesOnly && memoryFits(snap, box))
	})
}

// memoryFits reports whether a snapshot has processes that can go on in a sandbox.
func memoryFits(snap *sandbox.Snapshot, box *sandbox.Sandbox) bool {
	return snap.HasMemory() && snap.Resources == box.Resources && snap.Isolation == box.Isolation && sameLayout(snap, box)
}

// wordStart turns the failure of a runner that no sandbox had yet into the caller's error.
func wordStart(err error) error {
	if failure, ok := errors.AsType[*sandbox.Failure](err); ok {
		return errdefs.New(errdefs.SandboxFailed, "the sandbox could not be started (%s): %s", failure.Reason, failure.Message).
			WithHint("nothing has been changed; try again, or with --files-only, or run `paddock doctor` on the server's host")
	}
	return err
}

func sameLayout(snap *sandbox.Snapshot, box *sandbox.Sandbox) bool {
	return slices.Equal(snap.Layout, sandbox.Layout(box.Mounts))
}

func (s *Service) startRequest(ctx context.Context, t *image.Manifest, box *sandbox.Sandbox) (req *runnerpb.StartRequest, err error) {
	req = runner.StartRequest(t, box.Resources)
	req.Volumes, err = s.Volumes.Attach(ctx, box)
	return req, err
}

func restoreOf(capture string, checkpoint *snapshotpb.Checkpoint) *runnerpb.Restore {
	return &runnerpb.Restore{Capture: capture, Runtime: checkpoint.GetRuntime(), Names: checkpoint.GetNames()}
}

func (s *Service) fromCheckpoint(ctx context.Context, t *image.Manifest, box *sandbox.Sandbox, snap *sandbox.Snapshot, stored *snapshot.Stored) (string, error) {
	spec := launcher.Spec{ID: ids.New(ids.Runner), Isolation: snap.Isolation, Shape: snap.Resources, Image: snap.Image, Runtime: snap.Runtime, Volumes: len(box.Mounts) > 0}
	capture, err := s.Snapshots.NewCapture(ctx, spec.ID)
	if err != nil {
		return "", err
	}
	defer capture.Close()
	err = s.Fleet.RestoreWhen(ctx, spec, func() (*runnerpb.StartRequest, error) {
		req, err := s.startRequest(ctx, t, box)
		req.Restore = restoreOf(capture.ID, stored.GetCheckpoint())
		if err != nil {
			return nil, err
		}
		return req, capture.Fill(ctx, stored)
	})
	// A resume goes on from the sandbox's own last instant, so its processes have missed none of its writes.
	resuming := snap.ID == box.Head && box.State != sandbox.Starting
	if err != nil || resuming {
		return spec.ID, err
	}
	if err := s.checkNoStaleWriter(ctx, box, snap, spec.ID); err != nil {
		s.Fleet.Discard(spec.ID)
		return "", err
	}
	return spec.ID, nil
}

func (s *Service) fromFiles(ctx context.Context, t *image.Manifest, box *sandbox.Sandbox, stored *snapshot.Stored) (string, error) {
	spec := specOf(box, ids.New(ids.Runner))
	err := s.Fleet.StartWhen(ctx, spec, func() (*runnerpb.StartRequest, error) { return s.startRequest(ctx, t, box) })
	if err != nil {
		return "", err
	}
	guest := s.Fleet.Client(spec.ID).Guest(&runnerpb.Owner{})
	defer guest.Close()
	err = image.Pipe(func(w io.Writer) error { return stored.Replay(ctx, w) }, func(r io.Reader) error { return guest.WriteLayer(ctx, r) })
	if err != nil {
		s.Fleet.Discard(spec.ID)
	}
	return spec.ID, err
}

// recovery says what a sandbox that starts from p has lost, or is nil if that is nothing. p is nil for its template.
func (p *prepared) recovery(box *sandbox.Sandbox) *sandbox.Recovery {
	r := &sandbox.Recovery{At: database.Now(), From: box.CreatedAt, Epoch: box.Epoch}
	if p != nil {
		r.Snapshot = p.from.ID
		r.From = p.from.CreatedAt
		r.Memory = p.memory
	}
	switch {
	case box.Failure != nil:
		r.Reason = box.Failure.Reason
		r.Cause = box.Failure.Message
	case p != nil && p.fallback != "":
		r.Reason = sandbox.Fallback
		r.Cause = p.fallback
	default:
		return nil
	}
	return r
}
