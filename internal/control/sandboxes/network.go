package sandboxes

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// Network describes what a sandbox may reach.
func (s *Service) Network(ctx context.Context, t Target) (*network.Plan, error) {
	box, err := s.Get(ctx, t.Caller, t.Ref)
	if err != nil {
		return nil, err
	}
	return s.Planner.Plan(ctx, box)
}

// Headers returns those that a sandbox's gateway sets. Their text may be a credential, so it takes the right to replace them.
func (s *Service) Headers(ctx context.Context, t Target) ([]network.Header, error) {
	box, err := s.Get(ctx, t.Caller, t.Ref)
	if err := cmp.Or(t.Caller.Require(apikey.Manage), err); err != nil {
		return nil, err
	}
	return s.Planner.Headers(ctx, box)
}

// EditNetwork changes a sandbox's rules, secrets or budget. When it returns, the flows that it withdrew have closed.
func (s *Service) EditNetwork(ctx context.Context, t Target, change network.Change) (*network.Plan, error) {
	box, err := s.Update(ctx, t, apikey.Manage, func(box *sandbox.Sandbox) (*audit.Event, error) {
		err := s.Planner.Apply(ctx, t.Caller, box, change)
		return event(ctx, box, audit.NetRules, network.Details(box.Network)), err
	})
	if err != nil {
		return nil, err
	}
	idempotency.Commit(ctx)
	if err := s.reconfigure(ctx, box); err != nil {
		return nil, err
	}
	return s.Planner.Plan(ctx, box)
}

// Reconfigure brings the gateways of some of a team's running sandboxes up to date.
func (s *Service) Reconfigure(ctx context.Context, team string, which func(*sandbox.Sandbox) bool) error {
	live, err := s.Store.LiveSandboxes(ctx)
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, box := range live {
		if box.Team == team && which(box) {
			group.Go(func() error { return s.reconfigure(ctx, box) })
		}
	}
	return group.Wait()
}

// reconfigure has a sandbox's keeper pass on what the records now say. If its replica has gone, it waits for the next.
func (s *Service) reconfigure(ctx context.Context, box *sandbox.Sandbox) error {
	for began := time.Now(); box.State.Live() || !s.Replicas.Clustered(); time.Sleep(250 * time.Millisecond) {
		_, err := s.peers.reconfigure.On(ctx, box.OwnerReplica, box.ID)
		if err == nil || s.Replicas.IsSelf(box.OwnerReplica) || ctx.Err() != nil {
			return err
		}
		latest, readErr := s.Store.Sandbox(ctx, box.Team, box.ID)
		box = cmp.Or(latest, box)
		if readErr != nil || time.Since(began) > claimTimeout {
			return errNotTaken(box.ID, err)
		}
	}
	return nil
}

func errNotTaken(id string, cause error) error {
	return errdefs.New(errdefs.Unavailable, "the change is saved, but the sandbox %s has not yet taken it: %v", id, cause).
		WithHint("the server keeps trying; to be sure at once, delete the sandbox")
}

// gateway is a keeper's part in configuring its runner.
type gateway struct {
	// Held from reading the records until the runner has the result, so that an older config never follows a newer.
	sync.Mutex
	// claimed is the record as it was at the claim, and nil before.
	claimed *sandbox.Sandbox
	// stale asks for another try.
	stale chan struct{}
}

func (g *gateway) markStale() { poke(g.stale) }

func (k *keeper) claim(ctx context.Context) error {
	k.gateway.Lock()
	defer k.gateway.Unlock()
	k.line.close()
	k.line = k.connect()
	line := k.line
	keeping := ctx
	req := &runnerpb.ClaimRequest{Owner: ownerOf(&k.box)}
	go line.guest()
	err := persist(ctx, func() error {
		box, err := k.service.lookup(ctx, k.box.Team, k.box.ID)
		if err != nil {
			return err
		}
		if r := box.Recovery; r != nil && r.Epoch == box.Epoch {
			req.Notice = r.Lost()
		}
		req.Hostname = box.Hostname()
		req.MaxBackground = int32(box.MaxBackground)
		req.Egress, req.Env, err = k.service.Planner.Configure(ctx, box)
		return err
	})
	ctx, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	if err == nil {
		err = k.service.Fleet.Renew(ctx, k.box.Runner)
	}
	if err != nil {
		return err
	}
	res, err := line.runner.Claim(ctx, req)
	if err == nil {
		go line.guest().Preconnect(keeping) // while the record is being written
		k.gateway.claimed, k.wall = new(k.box), cmp.Or(sandbox.Backend(res.GetWall()), sandbox.BackendGVisor)
	}
	return err
}

// reconfigure does nothing for a sandbox that has no runner now, since its claim will read the records.
func (k *keeper) reconfigure(ctx context.Context) error {
	if k == nil {
		return nil
	}
	err := k.push(ctx)
	if err == nil {
		return nil
	}
	k.gateway.markStale()
	select {
	case <-k.done: // it has ended, and its gateway with it
		return nil
	case <-time.After(time.Second):
	}
	return errNotTaken(k.id, err)
}

func (k *keeper) push(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), claimTimeout)
	defer cancel()
	k.gateway.Lock()
	defer k.gateway.Unlock()
	claimed := k.gateway.claimed
	if claimed == nil {
		return nil
	}
	box, err := k.service.Store.Sandbox(ctx, claimed.Team, claimed.ID)
	if err != nil {
		return err
	}
	req := &runnerpb.ReconfigureRequest{Owner: ownerOf(claimed)}
	if req.Egress, req.Env, err = k.service.Planner.Configure(ctx, box); err != nil {
		return err
	}
	client := k.service.Fleet.Client(claimed.Runner)
	defer client.Close()
	_, err = client.Reconfigure(ctx, req)
	return err
}

// renew gives the runner a new intermediate long before the last has expired, and repeats a push that failed.
func (k *keeper) renew(ctx context.Context) {
	period := k.service.Planner.CertificateLifetime / 4
	for wait := period; ; {
		select {
		case <-time.After(wait):
		case <-k.gateway.stale:
		case <-ctx.Done():
			return
		}
		wait = period
		if err := k.push(ctx); err != nil && ctx.Err() == nil {
			slog.Warn("cannot configure a gateway", "sandbox", k.id, "error", err)
			wait = min(period, 2*time.Second)
		}
	}
}
