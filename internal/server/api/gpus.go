package api

import (
	"context"
	"net/http"
	"time"

	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/jobs/gpus"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const leasePath = "/v1/gpu-leases/{lease}"

// LeaseRef names a GPU lease in the path.
type LeaseRef struct {
	Lease string `path:"lease" doc:"The GPU lease's ID"`
}

func (s *server) addGPURoutes() {
	handle(s, s.leaseGPU,
		newRoute("POST "+sandboxPath+"/gpu-leases", "lease-gpu", "Queue a command for a GPU").
			withStatus(http.StatusCreated).
			withDescription("The command runs in a sibling sandbox, which has this sandbox's files, network rules and "+
				"secrets, but not its memory or processes."))
	handle(s, s.listLeases,
		newRoute("GET /v1/gpu-leases", "list-gpu-leases", "List GPU leases, oldest first"))
	handle(s, s.getLease,
		newRoute("GET "+leasePath, "get-gpu-lease", "Get a GPU lease"))
	handleRaw(s, s.followLease, eventsType,
		newJobLogRoute[paddock.LeaseOutput, paddock.GPULease](s, leasePath, "follow-gpu-lease",
			"Follow the output of a GPU lease"))
	handle(s, s.cancelLease,
		newRoute("POST "+leasePath+"/cancel", "cancel-gpu-lease", "Cancel a GPU lease, and wait until its GPU is free"))
}

func (s *server) leaseGPU(
	ctx context.Context, in *sandboxInput[paddock.GPURequest],
) (*response[paddock.GPULease], error) {
	lease, err := s.GPUs.Request(ctx, in.target(ctx), gpuRequestOf(in.Body))
	return respond(leaseInfo, lease, err)
}

func (s *server) listLeases(ctx context.Context, in *Paging) (*pageResponse[paddock.GPULease], error) {
	fetch := func(page database.Page) ([]*gpus.Lease, error) { return s.GPUs.List(ctx, caller(ctx), page) }
	sortKey := func(lease *gpus.Lease) (time.Time, string) { return lease.CreatedAt, lease.ID }
	return respondPage(*in, fetch, sortKey, leaseInfo)
}

func (s *server) getLease(ctx context.Context, in *LeaseRef) (*response[paddock.GPULease], error) {
	lease, err := s.GPUs.Get(ctx, caller(ctx), in.Lease)
	return respond(leaseInfo, lease, err)
}

type followLeaseInput struct {
	LeaseRef
	LogPosition
}

func (s *server) followLease(w http.ResponseWriter, r *http.Request, in *followLeaseInput) error {
	ctx := r.Context()
	lease, err := s.GPUs.Get(ctx, caller(ctx), in.Lease)
	if err != nil {
		return err
	}
	return serveJobLog(w, r, in.LogPosition, s.GPUs.Jobs, lease, leaseOutputInfo, leaseInfo)
}

func (s *server) cancelLease(ctx context.Context, in *LeaseRef) (*response[paddock.GPULease], error) {
	lease, err := s.GPUs.Cancel(ctx, caller(ctx), in.Lease)
	return respond(leaseInfo, lease, err)
}

func leaseInfo(lease *gpus.Lease) paddock.GPULease {
	progress := &lease.Progress
	info := paddock.GPULease{
		ID:        lease.ID,
		Sandbox:   lease.Sandbox,
		State:     paddock.LeaseQueued,
		Device:    progress.Device,
		Command:   progress.Command,
		ExitCode:  progress.ExitCode,
		Error:     progress.Error,
		Missing:   nonNil(progress.Missing),
		Kept:      progress.Kept,
		MaxTime:   paddock.Duration(progress.MaxTime),
		MaxSpend:  progress.MaxSpend,
		Seconds:   progress.Used.GPU,
		Cost:      progress.Used.Cost,
		Events:    lease.Entries,
		CreatedAt: lease.CreatedAt,
		StartedAt: optionalTime(progress.StartedAt),
		EndedAt:   optionalTime(lease.EndedAt),
	}
	if progress.Device != "" {
		info.State = paddock.LeaseRunning
		info.Sibling = gpus.SiblingID(lease)
	}
	if lease.Ended() {
		info.State = progress.Outcome
	}
	return info
}

func gpuRequestOf(req paddock.GPURequest) *gpus.Request {
	return &gpus.Request{
		Argv:     req.Argv,
		Script:   req.Script,
		User:     req.User,
		Cwd:      req.Cwd,
		Env:      req.Env,
		Outputs:  req.Outputs,
		Memory:   int64(req.Memory),
		CPUs:     req.CPUs,
		MaxTime:  jobs.Seconds(req.MaxTime),
		MaxSpend: req.MaxSpend,
	}
}

func leaseOutputInfo(output gpus.Output) paddock.LeaseOutput {
	return paddock.LeaseOutput{Number: output.Number, Stream: output.Stream, Data: output.Data}
}
