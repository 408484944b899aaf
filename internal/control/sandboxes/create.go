package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/audit"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/once"
	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/ident"
	"github.com/paddock-run/paddock/internal/keys"
	"github.com/paddock-run/paddock/internal/policy"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/store"
	"github.com/paddock-run/paddock/internal/template"
)

// Request describes a new sandbox. Every field is optional.
type Request struct {
	Name       string
	Template   string
	Isolation  sandbox.Isolation
	Shape      sandbox.Shape
	Background int
	Labels     map[string]string
	Env        map[string]string
	TTL        time.Duration
	OnExpire   sandbox.Expiry
	Ephemeral  bool
	Network    network.Change
	// Git is the URL of a repository to clone, and Ref what to check out.
	Git, Ref string
}

// Create returns a running sandbox. If the name is taken, it returns that
// sandbox, and created is false.
func (s *Service) Create(ctx context.Context, caller *keys.Key, req Request) (box *sandbox.Sandbox, created bool, err error) {
	if err := caller.Require(keys.Manage); err != nil {
		return nil, false, err
	}
	// All that can be wrong with the request is found before a build is waited for.
	if box, err = s.describe(ctx, caller, req); err != nil {
		return nil, false, err
	}
	for {
		existing, err := s.existing(ctx, box)
		if err != nil {
			return nil, false, err
		}
		if existing != nil {
			running, err := s.awaitRunning(ctx, existing)
			return running, existing.ID == box.ID, err
		}
		t, err := s.Templates.Prepare(ctx, caller, box.Template)
		if err != nil {
			return nil, false, err
		}
		box.Image, box.CreatedAt = t.Image, store.Now()
		box.SetLifetime(box.CreatedAt, req.TTL)
		if err := s.admit(ctx, box, t); err == nil {
			running, err := s.awaitRunning(ctx, box)
			return running, true, err
		} else if !errors.Is(err, store.ErrExists) {
			return nil, false, err
		}
	}
}

func (s *Service) describe(ctx context.Context, caller *keys.Key, req Request) (*sandbox.Sandbox, error) {
	t, err := s.Templates.Peek(cmp.Or(req.Template, template.Default))
	if err != nil {
		return nil, err
	}
	largest := s.Fleet.Largest()
	box := &sandbox.Sandbox{
		ID: once.ID(ctx, ident.Sandbox), Team: caller.Team, Name: req.Name, Labels: req.Labels, Env: req.Env,
		Template: t.Name, Isolation: cmp.Or(req.Isolation, sandbox.GVisor),
		Shape: req.Shape.Or(t.Shape.Within(largest)), Enforcement: s.Fleet.Enforcement(),
		Background: cmp.Or(req.Background, sandbox.DefaultBackground),
		State:      sandbox.Starting, Epoch: 1, Version: 1,
		Ephemeral: req.Ephemeral, OnExpire: cmp.Or(req.OnExpire, sandbox.ExpireDelete),
		Network: sandbox.Network{Ceilings: caller.Ceilings},
	}
	if req.Git != "" || req.Ref != "" {
		var rules []policy.Rule
		if box.Git, rules, err = sandbox.ParseRepository(req.Git, req.Ref); err != nil {
			return nil, err
		}
		req.Network.Allow = append(slices.Clip(req.Network.Allow), policy.Strings(rules)...)
	}
	return box, cmp.Or(box.Check(), box.Shape.Check(largest), s.Planner.Apply(ctx, caller, box, req.Network))
}

// existing finds what an earlier try made, or what has the name.
func (s *Service) existing(ctx context.Context, box *sandbox.Sandbox) (*sandbox.Sandbox, error) {
	found, err := s.Store.Sandbox(ctx, box.Team, box.ID)
	if errors.Is(err, store.ErrNotFound) && box.Name != "" {
		found, err = s.Store.SandboxByName(ctx, box.Team, box.Name)
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil //nolint:nilnil // absence is the usual case
	}
	return found, err
}

// admit records the sandbox together with its runner, and hands it to a keeper.
func (s *Service) admit(ctx context.Context, box *sandbox.Sandbox, t *template.Manifest) error {
	s.admitting.RLock()
	defer s.admitting.RUnlock()
	if s.closed {
		return fault.New(fault.Unavailable, "the server is shutting down")
	}
	if err := s.Fleet.Admit(ctx, box.Shape); err != nil {
		return err
	}
	spare, pooled := s.Pools.Take(t, box.Shape)
	box.Runner = cmp.Or(spare, ident.New(ident.Runner))
	err := s.Store.InsertSandbox(ctx, box, s.MaxSandboxes, creation(ctx, box))
	if err != nil && pooled {
		s.Pools.Return(t, box.Shape, spare)
	}
	if errors.Is(err, store.ErrFull) {
		return fault.New(fault.HostFull, "the host is full: it runs %d sandboxes, which is its limit", s.MaxSandboxes).
			Next("delete sandboxes, try again later, or raise --max-sandboxes").Retry(5 * time.Second)
	} else if err != nil {
		return err
	}
	audit.About(ctx, box.ID)
	s.keep(ctx, *box, func(ctx context.Context, k *keeper) error { return k.start(ctx, t, pooled) })
	if !box.ExpiresAt.IsZero() {
		s.deadlineChanged()
	}
	return nil
}

func creation(ctx context.Context, box *sandbox.Sandbox) *audit.Event {
	details := network.Details(box.Network)
	details["template"], details["image"], details["isolation"], details["shape"] = box.Template, box.Image, box.Isolation, box.Shape
	if details["labels"], details["expires_at"] = box.Labels, optional(box.ExpiresAt); box.Git.URL != "" {
		details["git"] = box.Git
	}
	return event(ctx, box, audit.SandboxCreate, details)
}

// awaitRunning waits out a start, and fails unless the sandbox then runs.
func (s *Service) awaitRunning(ctx context.Context, box *sandbox.Sandbox) (*sandbox.Sandbox, error) {
	for box.State == sandbox.Starting && !box.Deleted() {
		var settled <-chan struct{}
		if k := s.keeper(box.ID); k != nil && !k.isSettled() {
			settled = k.settled
		}
		latest, err := s.lookup(ctx, box.Team, box.ID)
		if err != nil {
			return nil, err
		}
		if box = latest; box.State != sandbox.Starting || box.Deleted() {
			break
		}
		select {
		case <-settled:
		case <-time.After(250 * time.Millisecond):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	switch {
	case box.State == sandbox.Failed && box.Failure.Reason == sandbox.CloneFailed:
		return nil, fault.New(fault.CloneFailed, "%s", box.Failure.Message).
			Next("check the URL and the ref; a private repository needs a secret whose scope covers it")
	case box.State == sandbox.Failed && (!box.Deleted() || box.Ephemeral):
		return nil, errFailed(box)
	case box.Deleted():
		return nil, errDeleted(box)
	}
	return box, nil
}

func errFailed(box *sandbox.Sandbox) error {
	err := fault.New(fault.SandboxFailed, "the sandbox %s has failed (%s): %s", box.ID, box.Failure.Reason, box.Failure.Message)
	switch box.Failure.Reason {
	case sandbox.StartFailed:
		return err.Next("run `paddock doctor` on the server's host")
	case sandbox.OutOfMemory:
		return err.Next("delete it, and create one with more memory")
	}
	return err.Next("delete it, and create another")
}
