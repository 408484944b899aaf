package sandboxes

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// glance is how long one of many sandboxes may hold up the measurements of the rest.
const glance = 3 * time.Second

// Usage measures a sandbox. It neither wakes one nor keeps one awake, so that it can be polled.
func (s *Service) Usage(ctx context.Context, t Target) (*runnerpb.UsageResponse, error) {
	return s.measure(ctx, t, false)
}

// UsageHistory is Usage with the earlier measurements since the sandbox last started, oldest first.
func (s *Service) UsageHistory(ctx context.Context, t Target) (*runnerpb.UsageResponse, error) {
	return s.measure(ctx, t, true)
}

// History is the measurements of one sandbox, oldest first.
type History struct {
	Sandbox string
	Samples []*runnerpb.UsageResponse
}

// Histories returns the last so many measurements of several sandboxes. It leaves out those that are gone, do not run or do not answer.
func (s *Service) Histories(ctx context.Context, caller *apikey.Key, refs []string, last int) ([]History, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	all := make([]History, len(refs))
	var group errgroup.Group
	for i, ref := range refs {
		group.Go(func() error {
			box, err := s.find(ctx, caller.Team, ref)
			if errdefs.Is(err, errdefs.SandboxNotFound) {
				return nil
			} else if err != nil || box.State != sandbox.Running {
				return err
			}
			if now, err := s.askUsage(ctx, box, true, glance); err == nil {
				samples := append(now.GetEarlier(), now)
				all[i] = History{box.ID, samples[max(len(samples)-last, 0):]}
			}
			return nil
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(all, func(h History) bool { return h.Sandbox == "" }), err
}

func (s *Service) measure(ctx context.Context, t Target, history bool) (*runnerpb.UsageResponse, error) {
	box, err := s.Get(ctx, t.Caller, t.Ref)
	if err == nil {
		box, err = s.awaitStart(ctx, box)
	}
	switch {
	case err != nil:
		return nil, err
	case box.Deleted() || box.State == sandbox.Failed:
		return nil, errEnded(box)
	case box.State != sandbox.Running:
		return &runnerpb.UsageResponse{}, nil
	}
	usage, err := s.askUsage(ctx, box, history, CallTimeout)
	if errdefs.Is(err, errdefs.Unavailable) && ctx.Err() == nil {
		if err = cmp.Or(s.fate(ctx, box), err); errdefs.Is(err, errdefs.SandboxPaused, errdefs.SandboxRestarted) {
			return &runnerpb.UsageResponse{}, nil
		}
	}
	return usage, err
}

func (s *Service) askUsage(ctx context.Context, box *sandbox.Sandbox, history bool, limit time.Duration) (*runnerpb.UsageResponse, error) {
	client := s.Fleet.Client(box.Runner)
	defer client.Close()
	return Within(ctx, limit, func(ctx context.Context) (*runnerpb.UsageResponse, error) {
		return client.Usage(ctx, &runnerpb.UsageRequest{Owner: ownerOf(box), History: history})
	})
}
