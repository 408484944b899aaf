package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// forkFrom is fork for a stored snapshot. The parent is not woken.
func (st *step) forkFrom(ctx context.Context, snap *sandbox.Snapshot, filesOnly bool, children []*sandbox.Sandbox, describe func(parent *sandbox.Sandbox) error) (err error) {
	began := time.Now()
	ready := make([]*prepared, len(children))
	runners := make([]string, len(children))
	mounts := make([][]sandbox.Mount, len(children))
	defer func() {
		if err != nil {
			st.discard(err, runners...)
			for i, child := range children {
				st.Volumes.Unbranch(ctx, child, mounts[i])
			}
		}
	}()
	group, starting := errgroup.WithContext(ctx)
	group.SetLimit(min(st.Fleet.AtOnce()/4, 4*runtime.NumCPU()))
	for i, child := range children {
		group.Go(func() (err error) {
			if mounts[i], err = st.Volumes.BranchAt(starting, child, snap.Volumes); err != nil {
				return err
			}
			child.Mounts = mounts[i]
			if ready[i], err = st.prepare(starting, child, snap, filesOnly); err == nil {
				runners[i] = ready[i].runner
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	// The parent is read again, so that a rule which has been withdrawn meanwhile is not handed down.
	parent, err := st.find(ctx, st.box.Team, st.box.ID)
	if err == nil {
		err = describe(parent)
	}
	if err != nil {
		return err
	}
	w := database.ChangeSet{Insert: children, MaxLive: st.MaxSandboxes}
	for i, child := range children {
		child.Runner, child.Mounts, child.Recovery = runners[i], mounts[i], ready[i].recovery(child)
		w.Events = append(w.Events, creation(ctx, child))
	}
	if err = st.insert(ctx, w, began); errors.Is(err, database.ErrNotFound) {
		return snapshots.ErrNotFound(snap.ID)
	}
	return err
}

// Sibling describes a sandbox that has a GPU, and another's files, rules and secrets.
type Sibling struct {
	ID, Snapshot, GPU string
	Shape             sandbox.Resources
	Labels            map[string]string
}

// VetSibling fails unless a caller could make a sibling of a sandbox, of some size.
func (s *Service) VetSibling(ctx context.Context, caller *apikey.Key, box *sandbox.Sandbox, shape sandbox.Resources) error {
	if box.Isolation != sandbox.GVisor || box.GPU != "" {
		return errdefs.New(errdefs.GPUUnavailable, "a GPU is lent only to a sandbox under gvisor that has none").WithHint("create one with --isolation gvisor")
	}
	like := new(*box)
	like.Key, like.Resources = caller.ID, shape.Or(box.Resources)
	return cmp.Or(like.Resources.Check(s.Fleet.Largest()), s.Planner.Apply(ctx, caller, like, network.Change{}), s.Store.CheckQuotas(ctx, like, 1))
}

// driverEnv adds the GPU's driver to where a sandbox looks for programs and libraries.
func (s *Service) driverEnv(box *sandbox.Sandbox) (map[string]string, error) {
	t, err := s.templateOf(box)
	env := maps.Collect(maps.All(box.Env))
	env["PATH"] = cmp.Or(env["PATH"], t.Env["PATH"], guestapi.DefaultPath) + ":" + guestapi.GPUDir
	env["LD_LIBRARY_PATH"] = strings.TrimSuffix(guestapi.GPUDir+":"+cmp.Or(env["LD_LIBRARY_PATH"], t.Env["LD_LIBRARY_PATH"]), ":")
	return env, err
}

// CreateSibling returns one that runs. It has no lifetime and no open port, and its caller must delete or retire it.
func (s *Service) CreateSibling(ctx context.Context, t Target, req Sibling) (*sandbox.Sandbox, error) {
	_, err := s.request(ctx, t, apikey.Manage, func(ctx context.Context, st *step) error {
		if _, err := s.Store.Sandbox(ctx, st.box.Team, req.ID); !errors.Is(err, database.ErrNotFound) {
			return err // an earlier try made it
		}
		snap, err := s.Store.Snapshot(ctx, st.box.Team, req.Snapshot)
		children := make([]*sandbox.Sandbox, 1)
		describe := func(parent *sandbox.Sandbox) (err error) {
			box, err := ForkRequest{TTL: new(time.Duration), Labels: req.Labels}.child(t.Caller, parent, req.ID, req.Snapshot)
			box.GPU, box.Resources, box.Ports, box.Ingress, box.Renewal = req.GPU, req.Shape.Or(box.Resources), nil, nil, nil
			box.Ephemeral, box.OnExpire, box.Idle, children[0] = true, sandbox.ExpireDelete, 0, box
			if err == nil {
				box.Env, err = s.driverEnv(box)
			}
			return err
		}
		if err := cmp.Or(err, describe(st.box)); err != nil {
			return err
		} else if err := s.Store.CheckQuotas(ctx, children[0], 1); err != nil {
			return err
		}
		return st.forkFrom(ctx, snap, true, children, describe)
	})
	if err != nil {
		return nil, err
	}
	return s.awaitStart(ctx, &sandbox.Sandbox{ID: req.ID, Team: t.Caller.Team, State: sandbox.Starting})
}

// Retire pauses a sibling with its files, which takes its GPU away.
func (s *Service) Retire(ctx context.Context, t Target) error {
	box, err := s.Get(ctx, t.Caller, t.Ref)
	if err != nil {
		return err
	}
	return s.save(ctx, box, "retired")
}
