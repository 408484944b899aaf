package runner

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// Activity reports what the server needs to decide whether the sandbox is idle. It trusts the guest's account of its
// own commands: a guest that lies only avoids being paused, which it could also do by staying busy.
func (r *Runner) Activity(ctx context.Context, req *runnerpb.ActivityRequest) (*runnerpb.ActivityResponse, error) {
	m, err := r.machineFor(req.GetOwner())
	if err != nil {
		return nil, err
	}
	reported, err := m.agent.Agent.Activity(ctx, &emptypb.Empty{})
	if err != nil {
		return nil, err
	}
	m.sampleUsageIfDue(ctx)

	openConnections, totalFlows := r.egress.CountFlows()
	res := &runnerpb.ActivityResponse{
		CpuTime:      reported.GetCpuTime(),
		Processes:    reported.GetProcesses(),
		LiveCommands: reported.GetLiveCommands(),
		Connections:  openConnections,
		Flows:        totalFlows,
	}
	if req.GetFindLastWrite() && m.agent.Capability() >= guestapi.TwoPassCapability {
		since, err := r.sinceLastWrite(ctx, m)
		if err != nil {
			return nil, err
		}
		res.SinceLastWrite = durationpb.New(since)
	}
	return res, nil
}

// sinceLastWrite returns how long ago a file last changed, on either the root file system or a volume.
func (r *Runner) sinceLastWrite(ctx context.Context, m *machine) (time.Duration, error) {
	onRoot, err := m.agent.Agent.SinceLastWrite(ctx, &emptypb.Empty{})
	if err != nil {
		return 0, err
	}

	since := onRoot.AsDuration()
	for _, workingCopy := range r.writableVolumes() {
		since = min(since, time.Since(workingCopy.ChangedAt()))
	}
	return max(since, 0), nil
}
