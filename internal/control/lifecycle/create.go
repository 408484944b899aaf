package lifecycle

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// Create returns a running sandbox. If a sandbox with the same settings already has the name, Create returns that
// sandbox, and created is false. A create that fails leaves no sandbox.
func (s *Service) Create(
	ctx context.Context, caller *apikey.Key, req Request,
) (running *sandbox.Sandbox, created bool, err error) {
	if err := caller.Require(apikey.Manage); err != nil {
		return nil, false, err
	}
	box := req.newRecord(ctx, caller)
	if req.From != "" {
		// A retry finds its sandbox even if the snapshot has been removed since.
		if earlier, err := s.DB.Sandbox(ctx, box.Team, box.ID); err == nil {
			running, err = s.awaitCreated(ctx, earlier)
			return running, true, err
		}
	}

	// Everything that can be wrong with the request is found before the caller waits for a template to be built.
	onlyName := req.hasOnlyName()
	from, err := s.completeRecord(ctx, caller, box, &req)
	if err != nil {
		return nil, false, err
	}
	box.Initial = initialOf(box, req)

	box, created, err = s.findOrStart(ctx, caller, box, from, req, onlyName)
	if err != nil {
		return nil, false, err
	}
	if created {
		audit.SetSandbox(ctx, box.ID)
		running, err = s.awaitCreated(ctx, box)
	} else {
		running, err = s.EnsureRunning(ctx, box)
	}
	return running, created, err
}

// findOrStart starts a new sandbox, unless an earlier try of this call did, or another sandbox has the name.
func (s *Service) findOrStart(
	ctx context.Context, caller *apikey.Key, box *sandbox.Sandbox, from *sandbox.Snapshot, req Request, onlyName bool,
) (_ *sandbox.Sandbox, created bool, err error) {
	for {
		existing, err := s.findExisting(ctx, box)
		switch {
		case errors.Is(err, database.ErrNotFound):
		case err != nil:
			return nil, false, fmt.Errorf("look for an existing sandbox: %w", err)
		case existing.ID == box.ID:
			return existing, true, nil
		default:
			return existing, false, checkSameSettings(existing, box, req, onlyName)
		}

		err = s.startNew(ctx, caller, box, from, req)
		// If another call took the name or a volume first, the next round finds out which.
		lostRace := isAny(err, database.ErrExists, database.ErrInUse, database.ErrNoVolume)
		if !lostRace {
			return box, true, err
		}
	}
}

func (s *Service) findExisting(ctx context.Context, box *sandbox.Sandbox) (*sandbox.Sandbox, error) {
	existing, err := s.DB.Sandbox(ctx, box.Team, box.ID)
	if errors.Is(err, database.ErrNotFound) && box.Name != "" {
		return s.DB.SandboxByName(ctx, box.Team, box.Name)
	}
	return existing, err
}

func (s *Service) startNew(
	ctx context.Context, caller *apikey.Key, box *sandbox.Sandbox, from *sandbox.Snapshot, req Request,
) error {
	if err := s.DB.CheckQuotas(ctx, box, 1); err != nil {
		return err
	}
	if err := s.Volumes.RecordBaseVersions(ctx, box); err != nil {
		return err
	}
	if from != nil {
		return s.startFromSnapshot(ctx, box, from, req)
	}
	return s.startFromTemplate(ctx, caller, box, req)
}

func (s *Service) startFromTemplate(ctx context.Context, caller *apikey.Key, box *sandbox.Sandbox, req Request) error {
	if _, err := s.Fleet.CheckIsolation(ctx, box.Isolation); err != nil {
		return err
	}
	template, err := s.Templates.Provide(ctx, caller, cmp.Or(req.Template, image.Default), box.Network.HasPresets())
	if err != nil {
		return err
	}
	box.Image = template.Image
	box.CreatedAt = database.Now()
	box.SetLifetime(box.CreatedAt, req.TTL)
	if box.Manifest, err = json.Marshal(template); err != nil {
		return fmt.Errorf("encode the template's manifest: %w", err)
	}
	if err := s.Fleet.Admit(ctx, box.Resources); err != nil {
		return err
	}

	boxes := []*sandbox.Sandbox{box}
	return s.start(ctx, startPlan{
		boxes:       boxes,
		from:        templateSource{pools: s.Pools, template: template},
		requestedAt: box.CreatedAt,
		record: func(ctx context.Context, prepared []*preparedRunner) ([]*sandbox.Sandbox, error) {
			// The caller is answered only after the write that marks the sandbox as running, which is synced.
			return s.insert(ctx, boxes, prepared, database.ChangeSet{Provisional: true})
		},
	})
}

// startFromSnapshot records the sandbox only once its runner has all of the snapshot.
func (s *Service) startFromSnapshot(
	ctx context.Context, box *sandbox.Sandbox, from *sandbox.Snapshot, req Request,
) error {
	if !s.work.Begin() {
		return stoppingError()
	}
	defer s.work.End()
	if err := s.checkRoom(1); err != nil {
		return err
	}

	boxes := []*sandbox.Sandbox{box}
	err := s.start(ctx, startPlan{
		boxes:       boxes,
		from:        snapshotSource{Service: s, snapshot: from, filesOnly: req.FilesOnly},
		requestedAt: time.Now(),
		record: func(ctx context.Context, prepared []*preparedRunner) ([]*sandbox.Sandbox, error) {
			box.CreatedAt = database.Now()
			box.SetLifetime(box.CreatedAt, req.TTL)
			return s.insert(ctx, boxes, prepared, database.ChangeSet{})
		},
	})
	if errors.Is(err, database.ErrNotFound) {
		return snapshots.NotFoundError(from.ID)
	}
	return err
}

func creationEvent(ctx context.Context, box *sandbox.Sandbox) *audit.Event {
	details := network.AuditDetails(box.Network)
	details["template"] = box.Template
	details["image"] = box.Image
	details["isolation"] = box.Isolation
	details["shape"] = box.Resources
	details["labels"] = box.Labels
	details["expires_at"] = timeOrNil(box.ExpiresAt)
	if box.Git.URL != "" {
		details["git"] = box.Git
	}
	if len(box.Mounts) > 0 {
		details["volumes"] = box.Mounts
	}
	if box.Ingress != nil {
		details["ingress"] = box.Ingress
	}
	if box.Agent != nil {
		details["harness"] = audit.Truncate(box.Agent.Harness)
		details["model"] = box.Agent.Model
	}
	if box.GPU != "" {
		details["gpu"] = box.GPU
	}
	if box.Parent != "" {
		details["parent"] = box.Parent
		details["snapshot"] = box.Origin
	}
	return sandboxes.Event(ctx, box, audit.SandboxCreate, details)
}
