package runner

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// Activity takes the guest's word on its commands. A guest that lies only stays awake, as it could by being busy.
func (r *Runner) Activity(ctx context.Context, req *runnerpb.ActivityRequest) (*runnerpb.ActivityResponse, error) {
	m, err := r.ownedBy(req.GetOwner())
	if err != nil {
		return nil, err
	}
	guest, err := m.agent.Agent.Activity(ctx, &emptypb.Empty{})
	if err != nil {
		return nil, err
	}
	m.remember(ctx)
	open, ever := r.egress.Flows()
	res := &runnerpb.ActivityResponse{
		CpuTime: guest.GetCpuTime(), Connections: open, Flows: ever,
		Processes: guest.GetProcesses(), LiveCommands: guest.GetLiveCommands(),
	}
	if req.GetFindLastWrite() && m.agent.Capability() >= guestapi.TwoPassCapability {
		res.SinceLastWrite, err = r.sinceLastWrite(ctx, m)
	}
	return res, err
}

// sinceLastWrite is how long ago a file last changed, on the root file system or on a volume.
func (r *Runner) sinceLastWrite(ctx context.Context, m *machine) (*durationpb.Duration, error) {
	root, err := m.agent.Agent.SinceLastWrite(ctx, &emptypb.Empty{})
	if err != nil {
		return nil, err
	}
	since := root.AsDuration()
	for _, c := range r.writableVolumes() {
		since = min(since, time.Since(c.ChangedAt()))
	}
	return durationpb.New(max(since, 0)), nil
}
