package supervisor

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

const (
	// ownerRetryInterval is how often Reconfigure looks for a sandbox's next owner, when the last has gone.
	ownerRetryInterval = 250 * time.Millisecond
	// pushRetryInterval is how soon a supervisor repeats a push that failed.
	pushRetryInterval = 2 * time.Second
)

// gatewayState is what a supervisor needs to keep its runner's gateway configured.
type gatewayState struct {
	// mu is held from reading the records until the runner has the result, so that an older configuration never
	// follows a newer one.
	mu sync.Mutex
	// claimed is the record as it was when the runner was claimed, and nil before then.
	claimed *sandbox.Sandbox
	// stale asks for another push.
	stale chan struct{}
}

// Reconfigure returns when a sandbox's gateway enforces the rules and secrets that the database now has.
// If the sandbox's owner replica has gone, it waits for the next owner.
func (m *Manager) Reconfigure(ctx context.Context, box *sandbox.Sandbox) error {
	began := time.Now()
	for {
		ownedHere := m.config.Replicas.IsSelf(box.OwnerReplica)
		if !ownedHere && !box.State.Live() {
			return nil // its next claim reads the records
		}
		_, err := m.reconfigureCall.On(ctx, box.OwnerReplica, box.ID)
		if err == nil || ownedHere || ctx.Err() != nil {
			return err
		}
		latest, readErr := m.config.DB.Sandbox(ctx, box.Team, box.ID)
		if readErr != nil || time.Since(began) > claimTimeout {
			return notAppliedError(box.ID, err)
		}
		box = latest
		time.Sleep(ownerRetryInterval)
	}
}

func (m *Manager) reconfigureHere(ctx context.Context, id string) error {
	m.adoption.RLock() // a sandbox that this replica has just adopted gets its supervisor first
	s := m.find(id)
	m.adoption.RUnlock()
	if s == nil {
		return nil // the sandbox has no runner, and its next claim reads the records
	}

	err := s.pushGateway(ctx)
	if err == nil {
		return nil
	}
	notify(s.gateway.stale)
	select {
	case <-s.done: // the runner has ended, and its gateway with it
		return nil
	case <-time.After(deathNoticeTimeout):
		return notAppliedError(id, err)
	}
}

func notAppliedError(id string, cause error) error {
	return errdefs.New(errdefs.Unavailable,
		"the change is saved, but the sandbox %s has not applied it yet: %v", id, cause).
		WithHint("the server keeps trying; if the change cannot wait, delete the sandbox")
}

// pushGateway sends the runner its present configuration. It does nothing before the claim, which sends the first.
func (s *supervisor) pushGateway(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), claimTimeout)
	defer cancel()
	s.gateway.mu.Lock()
	defer s.gateway.mu.Unlock()
	claimed := s.gateway.claimed
	if claimed == nil {
		return nil
	}

	box, err := s.DB.Sandbox(ctx, claimed.Team, claimed.ID)
	if err != nil {
		return fmt.Errorf("read the sandbox's rules: %w", err)
	}
	egress, env, err := s.Planner.Configure(ctx, box)
	if err != nil {
		return err
	}
	client := s.Fleet.Client(claimed.Runner)
	defer client.Close()
	request := &runnerpb.ReconfigureRequest{Owner: runners.OwnerOf(claimed), Egress: egress, Env: env}
	_, err = client.Reconfigure(ctx, request)
	return err
}

// refreshGateway gives the runner a new intermediate certificate long before the last one expires, and repeats any
// push that failed.
func (s *supervisor) refreshGateway(ctx context.Context) {
	interval := s.Planner.CertificateLifetime / 4
	delay := interval
	for {
		select {
		case <-time.After(delay):
		case <-s.gateway.stale:
		case <-ctx.Done():
			return
		}
		delay = interval
		if err := s.pushGateway(ctx); err != nil && ctx.Err() == nil {
			slog.Warn("cannot configure a gateway", "sandbox", s.id, "error", err)
			delay = min(interval, pushRetryInterval)
		}
	}
}
