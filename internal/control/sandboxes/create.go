package sandboxes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// Request describes a new sandbox. Every field is optional.
type Request struct {
	Name       string
	Template   string
	Isolation  sandbox.Isolation
	Resources  sandbox.Resources
	Background int
	Labels     map[string]string
	Env        map[string]string
	TTL        time.Duration
	OnExpire   sandbox.Expiry
	Ephemeral  bool
	// Idle is the default if nil, and never if zero.
	Idle *time.Duration
	// From is a snapshot to start from, and FilesOnly leaves out its processes.
	From      string
	FilesOnly bool
	Network   network.Change
	// Mounts name their volumes by ID or name.
	Mounts []sandbox.Mount
	// Git is the URL of a repository to clone, and Ref what to check out.
	Git, Ref string
	// Agent, unless nil, is the coding agent that it is for.
	Agent *sandbox.Agent

	Lease      *sandbox.Renewal
	Ingress    *sandbox.Ingress
	IDVariable string
}

// Create returns a running sandbox. If a sandbox with the same settings has the name,
// it returns that sandbox, and created is false. A create that fails leaves no sandbox.
func (s *Service) Create(ctx context.Context, caller *apikey.Key, req Request) (box *sandbox.Sandbox, created bool, err error) {
	if err := caller.Require(apikey.Manage); err != nil {
		return nil, false, err
	}
	box = req.record(ctx, caller)
	// A retry finds its sandbox even if the snapshot has gone since.
	if req.From != "" {
		if made, err := s.Store.Sandbox(ctx, box.Team, box.ID); err == nil {
			running, err := s.awaitCreated(ctx, made)
			return running, true, err
		}
	}
	// All that can be wrong with the request is found before a build is waited for.
	onlyName := req.hasOnlyName()
	from, err := s.describe(ctx, caller, box, &req)
	if err != nil {
		return nil, false, err
	}
	box.Initial = initialOf(box, req)
	for {
		existing, err := s.existing(ctx, box)
		if err != nil {
			return nil, false, err
		}
		if existing != nil && existing.ID == box.ID { // an earlier try made it
			running, err := s.awaitCreated(ctx, existing)
			return running, true, err
		}
		if existing != nil {
			if err := checkSameSettings(existing, box, req, onlyName); err != nil {
				return nil, false, err
			}
			running, err := s.awaitRunning(ctx, existing)
			return running, false, err
		}
		if err := s.Store.CheckQuotas(ctx, box, 1); err != nil {
			return nil, false, err
		}
		if err = s.Volumes.Begin(ctx, box); err == nil && from != nil {
			err = s.admitFrom(ctx, box, from, req)
		} else if err == nil {
			err = s.admitNew(ctx, caller, box, req)
		}
		if err == nil {
			audit.SetSandbox(ctx, box.ID)
			running, err := s.awaitCreated(ctx, box)
			return running, true, err
		} else if !errors.Is(err, database.ErrExists) && !errors.Is(err, database.ErrInUse) && !errors.Is(err, database.ErrNoVolume) { // the next round says who came first
			return nil, false, err
		}
	}
}

// Vet finds all that is wrong with a request, and makes nothing.
func (s *Service) Vet(ctx context.Context, caller *apikey.Key, req Request) error {
	if err := caller.Require(apikey.Manage); err != nil {
		return err
	}
	_, err := s.describe(ctx, caller, req.record(ctx, caller), &req)
	return err
}

func (r Request) record(ctx context.Context, caller *apikey.Key) *sandbox.Sandbox {
	box := &sandbox.Sandbox{
		ID: idempotency.ID(ctx, ids.Sandbox), Team: caller.Team, Key: caller.ID, Name: r.Name, Labels: r.Labels, Env: r.Env, Mounts: slices.Clone(r.Mounts),
		MaxBackground: cmp.Or(r.Background, sandbox.DefaultBackground),
		State:         sandbox.Starting, Epoch: 1, Version: 1,
		Ephemeral: r.Ephemeral, OnExpire: cmp.Or(r.OnExpire, sandbox.ExpirePause), Idle: *cmp.Or(r.Idle, new(sandbox.DefaultIdle)),
		Network: sandbox.Network{Ceilings: caller.Ceilings}, Renewal: r.Lease, Ingress: r.Ingress, IDVariable: r.IDVariable,
	}
	box.Lineage = box.ID
	if r.Ephemeral {
		box.OnExpire = cmp.Or(r.OnExpire, sandbox.ExpireDelete)
	}
	return box
}

// describe fills in the rest of a record, and returns the snapshot that it starts from, if any.
func (s *Service) describe(ctx context.Context, caller *apikey.Key, box *sandbox.Sandbox, req *Request) (from *sandbox.Snapshot, err error) {
	if req.Agent != nil {
		if err := s.Harnesses.Outfit(ctx, box.Team, req); err != nil {
			return nil, err
		}
		box.Agent = req.Agent
	}
	largest := s.Fleet.Largest()
	box.Enforcement = s.Fleet.Enforcement()
	switch {
	case req.From != "":
		from, err = s.inherit(ctx, box, *req)
	case req.FilesOnly:
		err = errdefs.New(errdefs.Invalid, "files_only is for a start from a snapshot").WithHint("name one with --from")
	default:
		var t *image.Manifest
		t, err = s.Templates.Describe(ctx, box.Team, cmp.Or(req.Template, image.Default))
		box.Image = t.Image // empty if it is yet to be built
		box.Template, box.Resources = t.Name, req.Resources.Or(t.Resources.Within(largest))
	}
	if err == nil && (req.Git != "" || req.Ref != "") {
		var rules []netpolicy.Rule
		box.Git, rules, err = sandbox.ParseRepository(req.Git, req.Ref)
		req.Network.Allow = append(slices.Clip(req.Network.Allow), netpolicy.Strings(rules)...)
	}
	if err == nil {
		err = s.isolate(ctx, caller, box, req.Isolation, from)
	}
	if err == nil && len(box.Mounts) > 0 {
		err = cmp.Or(s.Volumes.Resolve(ctx, box), s.Fleet.CheckVolumes(box.Isolation))
	}
	if err == nil && from != nil {
		err = checkFit(from, box, req.FilesOnly)
	}
	if err != nil {
		return nil, err
	}
	return from, cmp.Or(box.Check(), box.Resources.Check(largest), s.Planner.Apply(ctx, caller, box, req.Network))
}

// existing finds what an earlier try made, or what has the name.
func (s *Service) existing(ctx context.Context, box *sandbox.Sandbox) (*sandbox.Sandbox, error) {
	found, err := s.Store.Sandbox(ctx, box.Team, box.ID)
	if errors.Is(err, database.ErrNotFound) && box.Name != "" {
		found, err = s.Store.SandboxByName(ctx, box.Team, box.Name)
	}
	if errors.Is(err, database.ErrNotFound) {
		return nil, nil //nolint:nilnil // absence is the usual case
	}
	return found, err
}

// admitNew records a sandbox together with its runner, and hands it to a keeper.
func (s *Service) admitNew(ctx context.Context, caller *apikey.Key, box *sandbox.Sandbox, req Request) error {
	if _, err := s.Fleet.Offer(ctx, box.Isolation); err != nil {
		return err
	}
	t, err := s.Templates.Provide(ctx, caller, cmp.Or(req.Template, image.Default), box.Network.HasPresets())
	if err != nil {
		return err
	}
	box.Image = t.Image
	box.CreatedAt = database.Now()
	box.SetLifetime(box.CreatedAt, req.TTL)
	box.Manifest, err = json.Marshal(t)
	if err := cmp.Or(err, s.Fleet.Admit(ctx, box.Resources)); err != nil {
		return err
	}
	return s.admit(ctx, box.Team, func() error {
		spare := ""
		pooled := false
		if len(box.Mounts) == 0 { // a runner gets its volumes before its guest starts
			spare, pooled = s.Pools.Take(ctx, t, kindOf(box))
		}
		box.Runner = cmp.Or(spare, ids.New(ids.Runner))
		box.OwnerReplica = s.Replicas.ID
		err := s.Store.Commit(ctx, database.ChangeSet{Insert: []*sandbox.Sandbox{box}, MaxLive: s.MaxSandboxes, Events: []*audit.Event{creation(ctx, box)}, Provisional: true})
		if err != nil {
			if !s.doubt(err, box) && pooled {
				s.Pools.Return(ctx, t, kindOf(box), spare)
			}
			return err
		}
		s.keep(ctx, *box, func(ctx context.Context, k *keeper) error { return k.start(ctx, t, pooled) })
		if !box.ExpiresAt.IsZero() {
			s.deadlineChanged()
		}
		return nil
	})
}

// admit lets record give some of a team's sandboxes runners and keepers, unless none may start now.
func (s *Service) admit(ctx context.Context, team string, record func() error) error {
	s.admitting.RLock()
	defer s.admitting.RUnlock()
	if s.closed {
		return errdefs.New(errdefs.Unavailable, "the server is shutting down")
	}
	err := cmp.Or(context.Cause(ctx), s.Keys.CheckKey(team))
	if err == nil {
		err = record()
	}
	if errors.Is(err, database.ErrTooManySandboxes) {
		return s.errFull()
	}
	return err
}

func (s *Service) errFull() error {
	return errdefs.New(errdefs.HostFull, "the host is full: its limit is %d running sandboxes", s.MaxSandboxes).
		WithHint("pause or delete some, try again later, or raise --max-sandboxes").WithRetryAfter(5 * time.Second)
}

func creation(ctx context.Context, box *sandbox.Sandbox) *audit.Event {
	details := network.Details(box.Network)
	details["template"], details["image"], details["isolation"], details["shape"] = box.Template, box.Image, box.Isolation, box.Resources
	details["labels"], details["expires_at"] = box.Labels, optional(box.ExpiresAt)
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
		details["harness"], details["model"] = audit.Truncate(box.Agent.Harness), box.Agent.Model
	}
	if box.GPU != "" {
		details["gpu"] = box.GPU
	}
	if box.Parent != "" {
		details["parent"], details["snapshot"] = box.Parent, box.Origin
	}
	return event(ctx, box, audit.SandboxCreate, details)
}
