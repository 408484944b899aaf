package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// A sandbox cannot be given a GPU while it runs. So a GPU lease runs its command in a sibling: a short-lived child that
// has the GPU, and the files, rules and secrets of the sandbox that asked.

// Sibling describes such a child.
type Sibling struct {
	ID string
	// Snapshot has the files that the sibling starts with.
	Snapshot  string
	GPU       string
	Resources sandbox.Resources
	Labels    map[string]string
}

// ValidateSibling fails unless the caller could make a sibling of a sandbox with the given resources.
func (s *Service) ValidateSibling(
	ctx context.Context, caller *apikey.Key, box *sandbox.Sandbox, resources sandbox.Resources,
) error {
	if box.Isolation != sandbox.GVisor || box.GPU != "" {
		return errdefs.New(errdefs.GPUUnavailable, "a GPU is lent only to a sandbox under gvisor that has none").
			WithHint("create a sandbox with --isolation gvisor")
	}
	sibling := new(*box)
	sibling.Key = caller.ID
	sibling.Resources = resources.WithDefaults(box.Resources)
	if err := sibling.Resources.Validate(s.Fleet.MaxResources()); err != nil {
		return err
	}
	if err := s.Planner.Apply(ctx, caller, sibling, network.Change{}); err != nil {
		return err
	}
	return s.DB.CheckQuotas(ctx, sibling, 1)
}

// CreateSibling returns a sibling once its start is over. The sibling has no lifetime and no open port, and the caller
// must delete or retire it.
func (s *Service) CreateSibling(ctx context.Context, target sandboxes.Target, req Sibling) (*sandbox.Sandbox, error) {
	spec := childSpec{
		ids: []string{req.ID},
		newChild: func(parent *sandbox.Sandbox, _, _ string) (*sandbox.Sandbox, error) {
			return req.newRecord(target.Caller, parent)
		},
	}
	_, err := s.run(ctx, target, apikey.Manage, func(ctx context.Context, op *operation) error {
		if _, err := s.DB.Sandbox(ctx, op.box.Team, req.ID); !errors.Is(err, database.ErrNotFound) {
			return err // nil if an earlier try made the sibling
		}
		snap, err := s.DB.Snapshot(ctx, op.box.Team, req.Snapshot)
		if err != nil {
			return fmt.Errorf("read the sibling's snapshot: %w", err)
		}
		sibling, err := req.newRecord(target.Caller, op.box)
		if err != nil {
			return err
		}
		if err := s.DB.CheckQuotas(ctx, sibling, 1); err != nil {
			return err
		}
		return op.forkStored(ctx, spec, snap, true)
	})
	if err != nil {
		return nil, err
	}
	return s.awaitStartOf(ctx, target.Caller.Team, req.ID)
}

func (r Sibling) newRecord(caller *apikey.Key, parent *sandbox.Sandbox) (*sandbox.Sandbox, error) {
	noLifetime := new(time.Duration)
	box, err := ForkRequest{TTL: noLifetime, Labels: r.Labels}.newChild(caller, parent, r.ID, r.Snapshot)
	if err != nil {
		return nil, err
	}
	box.GPU = r.GPU
	box.Resources = r.Resources.WithDefaults(box.Resources)
	box.Ports = nil
	box.Ingress = nil
	box.Renewal = nil
	box.Ephemeral = true
	box.OnExpire = sandbox.ExpireDelete
	box.Idle = 0
	if box.Env, err = envWithGPUDriver(box); err != nil {
		return nil, err
	}
	return box, nil
}

// envWithGPUDriver adds the GPU's driver to the paths where a sandbox looks for programs and libraries.
func envWithGPUDriver(box *sandbox.Sandbox) (map[string]string, error) {
	template, err := sandboxes.TemplateOf(box)
	if err != nil {
		return nil, err
	}
	env := map[string]string{}
	maps.Copy(env, box.Env)
	env["PATH"] = cmp.Or(env["PATH"], template.Env["PATH"], guestapi.DefaultPath) + ":" + guestapi.GPUDir
	libraries := cmp.Or(env["LD_LIBRARY_PATH"], template.Env["LD_LIBRARY_PATH"])
	env["LD_LIBRARY_PATH"] = strings.TrimSuffix(guestapi.GPUDir+":"+libraries, ":")
	return env, nil
}

// Retire pauses a sibling with its files, which takes its GPU away.
func (s *Service) Retire(ctx context.Context, target sandboxes.Target) error {
	box, err := s.Sandboxes.Get(ctx, target.Caller, target.Ref)
	if err != nil {
		return err
	}
	return s.pauseIfRunning(ctx, box, "retired")
}
