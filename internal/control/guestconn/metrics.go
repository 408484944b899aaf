package guestconn

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// metricsTimeout is how long one of many sandboxes may delay the measurements of the rest.
const metricsTimeout = 3 * time.Second

// Processes lists the processes of a sandbox.
func (s *Service) Processes(ctx context.Context, target sandboxes.Target) ([]*guestpb.Process, error) {
	return Call(ctx, s, target, apikey.Read, func(ctx context.Context, guest *Conn) ([]*guestpb.Process, error) {
		response, err := guest.Agent.Processes(ctx, &emptypb.Empty{})
		return response.GetProcesses(), err
	})
}

// Usage measures a sandbox. It neither wakes the sandbox nor keeps it awake, so it can be polled.
func (s *Service) Usage(ctx context.Context, target sandboxes.Target) (*runnerpb.UsageResponse, error) {
	return s.measure(ctx, target, false)
}

// UsageHistory is like Usage, and adds the earlier measurements since the sandbox last started, oldest first.
func (s *Service) UsageHistory(ctx context.Context, target sandboxes.Target) (*runnerpb.UsageResponse, error) {
	return s.measure(ctx, target, true)
}

func (s *Service) measure(
	ctx context.Context, target sandboxes.Target, withHistory bool,
) (*runnerpb.UsageResponse, error) {
	box, err := s.sandboxes.Get(ctx, target.Caller, target.Ref)
	if err != nil {
		return nil, err
	}
	if box, err = s.supervisors.AwaitStart(ctx, box); err != nil {
		return nil, err
	}
	if box.Deleted() || box.State == sandbox.Failed {
		return nil, sandboxes.EndedError(box)
	}
	if box.State != sandbox.Running {
		return &runnerpb.UsageResponse{}, nil
	}

	usage, err := s.askRunner(ctx, box, withHistory, guestapi.CallTimeout)
	err = s.explain(ctx, box, err)
	if errdefs.Is(err, errdefs.SandboxPaused, errdefs.SandboxRestarted) {
		return &runnerpb.UsageResponse{}, nil
	}
	return usage, err
}

// History has the measurements of one sandbox, oldest first.
type History struct {
	Sandbox string
	Samples []*runnerpb.UsageResponse
}

// Histories returns the newest measurements of several sandboxes, up to limit for each. It leaves out the sandboxes
// that are gone, are not running, or do not answer.
func (s *Service) Histories(ctx context.Context, caller *apikey.Key, refs []string, limit int) ([]History, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	histories := make([]History, len(refs))
	var group errgroup.Group
	for i, ref := range refs {
		group.Go(func() error {
			box, err := s.sandboxes.Load(ctx, caller.Team, ref)
			if errdefs.Is(err, errdefs.SandboxNotFound) {
				return nil
			}
			if err != nil || box.State != sandbox.Running {
				return err
			}
			if newest, err := s.askRunner(ctx, box, true, metricsTimeout); err == nil {
				samples := append(newest.GetEarlier(), newest)
				histories[i] = History{Sandbox: box.ID, Samples: samples[max(len(samples)-limit, 0):]}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(histories, func(history History) bool { return history.Sandbox == "" }), nil
}

func (s *Service) askRunner(
	ctx context.Context, box *sandbox.Sandbox, withHistory bool, timeout time.Duration,
) (*runnerpb.UsageResponse, error) {
	client := s.fleet.Client(box.Runner)
	defer client.Close()
	return guestapi.Within(ctx, timeout, func(ctx context.Context) (*runnerpb.UsageResponse, error) {
		return client.Usage(ctx, &runnerpb.UsageRequest{Owner: runners.OwnerOf(box), History: withHistory})
	})
}
