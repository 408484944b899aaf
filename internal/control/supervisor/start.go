package supervisor

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// claimTimeout bounds a claim, and a push of the gateway's configuration.
const claimTimeout = 30 * time.Second

// Start describes what remains to be done for a sandbox whose record says that it is starting. If the sandbox has a
// snapshot, its runner has already been prepared from that snapshot. Otherwise it starts from its template.
type Start struct {
	// RequestedAt is when the start was asked for. The audit log gives the time taken since.
	RequestedAt time.Time
	// Template spares decoding the record's own copy. It may be nil.
	Template *image.Manifest
	// Warm says that the record names a runner from the warm pool, which has already booted the template.
	Warm bool

	// interrupted says that an earlier server died during this start, before anything of the user's had run.
	interrupted bool
}

// start takes the sandbox from Starting to Running.
func (s *supervisor) start(ctx context.Context, start *Start) error {
	if s.box.Head != "" {
		if err := s.claimPrepared(ctx); err != nil {
			return err
		}
		return s.markRunning(ctx, start.RequestedAt)
	}

	template := start.Template
	if template == nil {
		var err error
		if template, err = sandboxes.TemplateOf(&s.box); err != nil {
			return err
		}
	}
	if err := s.bootAndClaim(ctx, start, template); err != nil {
		return err
	}
	if len(s.box.Mounts) == 0 { // a sandbox with volumes can use no warm runner
		s.Pools.Want(ctx, template, s.Pools.KindOf(template, &s.box))
	}
	if s.box.Git.URL == "" {
		return s.markRunning(ctx, start.RequestedAt)
	}

	// A clone can take longer than the runner's deadline.
	cloning, stop := context.WithCancel(ctx)
	defer stop()
	go s.Fleet.KeepRenewing(cloning, s.box.Runner)
	if err := s.cloneRepository(ctx); err != nil {
		return err
	}
	return s.markClonedAndRunning(ctx, start.RequestedAt)
}

func (s *supervisor) claimPrepared(ctx context.Context) error {
	err := s.claim(ctx)
	if err != nil && ctx.Err() == nil {
		// Perhaps only the answer was lost, and the restored processes are running.
		_ = s.Fleet.Fence(ctx, s.box.Runner)
	}
	return err
}

// bootAndClaim gets the sandbox a claimed runner that has its template.
func (s *supervisor) bootAndClaim(ctx context.Context, start *Start, template *image.Manifest) error {
	if start.Warm {
		err := s.claim(ctx)
		if err == nil || ctx.Err() != nil {
			return err
		}
		// The warm runner died while it waited in the pool.
	}
	if start.Warm || start.interrupted {
		if err := s.replaceRunner(ctx); err != nil {
			return err
		}
	}

	attached, err := s.Volumes.Attach(ctx, &s.box)
	if err != nil {
		return err
	}
	request := s.Pools.KindOf(template, &s.box).StartRequest(template, attached...)
	if err := s.Fleet.Start(ctx, runners.SpecOf(&s.box, s.box.Runner), request); err != nil {
		return err
	}
	return s.claim(ctx)
}

// replaceRunner ends the runner before the record names a new one, so that a sandbox never has two.
func (s *supervisor) replaceRunner(ctx context.Context) error {
	if err := s.Fleet.Terminate(s.box.Runner); err != nil {
		return fmt.Errorf("remove the runner of a start that failed: %w", err)
	}
	return s.write(ctx, func(box *sandbox.Sandbox) ([]*audit.Event, error) {
		if err := box.Apply(sandbox.RetryStart); err != nil {
			return nil, err
		}
		box.Runner = ids.New(ids.Runner)
		box.Epoch++
		details := audit.Details{"epoch": box.Epoch, "reason": "its start begins again"}
		return []*audit.Event{sandboxes.Event(ctx, box, audit.SandboxUpdate, details)}, nil
	})
}

// claim makes a runner this sandbox's own: it gives the runner the sandbox's identity, variables, rules and secrets.
// Until its claim, a guest runs nothing of the user's.
func (s *supervisor) claim(ctx context.Context) error {
	s.gateway.mu.Lock()
	defer s.gateway.mu.Unlock()
	s.disconnect()
	conn := s.connect()
	s.conn = conn
	go conn.guest() // made meanwhile, so that the first command does not wait for it

	var request *runnerpb.ClaimRequest
	err := sandboxes.RetryOutage(ctx, func() (err error) {
		request, err = s.claimRequest(ctx)
		return err
	})
	if err != nil {
		return err
	}

	limited, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	if err := s.Fleet.Renew(limited, s.box.Runner); err != nil {
		return err
	}
	response, err := conn.runner.Claim(limited, request)
	if err != nil {
		return err
	}
	go conn.guest().Preconnect(ctx) // connects while the record is being written
	s.gateway.claimed = new(s.box)
	s.backend = sandbox.Backend(response.GetWall())
	s.recordsSteps = response.GetRecordsSteps()
	return nil
}

// claimRequest reads the record again, because the rules may have changed since the start began.
func (s *supervisor) claimRequest(ctx context.Context) (*runnerpb.ClaimRequest, error) {
	box, err := s.Sandboxes.LoadWithDeleted(ctx, s.box.Team, s.box.ID)
	if err != nil {
		return nil, err
	}
	egress, env, err := s.Planner.Configure(ctx, box)
	if err != nil {
		return nil, err
	}
	request := &runnerpb.ClaimRequest{
		Owner:         runners.OwnerOf(&s.box),
		Hostname:      box.Hostname(),
		MaxBackground: int32(box.MaxBackground),
		Egress:        egress,
		Env:           env,
		RecordSteps:   s.Snapshots.Steps && !box.Ephemeral,
	}
	if box.Recovery != nil && box.Recovery.Epoch == box.Epoch {
		request.Notice = box.Recovery.Describe()
	}
	return request, nil
}

func (s *supervisor) markRunning(ctx context.Context, requestedAt time.Time) error {
	return s.write(ctx, s.finishStart(ctx, requestedAt))
}

// markClonedAndRunning also stores the clone as the sandbox's origin, so that its files do not count as changes.
func (s *supervisor) markClonedAndRunning(ctx context.Context, requestedAt time.Time) error {
	if s.box.Ephemeral {
		return s.markRunning(ctx, requestedAt)
	}
	box, err := s.manager.lifecycle.SnapshotOrigin(ctx, new(s.box), s.finishStart(ctx, requestedAt))
	if err == nil {
		s.box = *box
		return nil
	}
	if ctx.Err() != nil {
		return err
	}
	slog.Warn("cannot store a sandbox's clone", "sandbox", s.id, "error", err)
	return s.markRunning(ctx, requestedAt)
}

func (s *supervisor) finishStart(ctx context.Context, requestedAt time.Time) sandboxes.Mutation {
	return func(box *sandbox.Sandbox) ([]*audit.Event, error) {
		if err := box.Apply(sandbox.FinishStart); err != nil {
			return nil, err
		}
		box.Claimed = true
		box.Backend = s.backend
		if !s.recordsSteps {
			box.StepsSince = time.Time{}
		} else if box.StepsSince.IsZero() {
			box.StepsSince = database.Now()
		}
		return []*audit.Event{sandboxes.Event(ctx, box, audit.SandboxStart, audit.Details{
			"epoch":    box.Epoch,
			"runner":   box.Runner,
			"wall":     box.Backend,
			"duration": audit.Seconds(time.Since(requestedAt)),
		})}, nil
	}
}
