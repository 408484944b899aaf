package api

import (
	"context"
	"net/http"
	"time"

	"github.com/paddock-run/paddock/internal/control/jobs/gpus"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const leasePath = "/v1/gpu-leases/{lease}"

type (
	// InLease is the path of a call about one lease.
	InLease struct {
		Lease string `path:"lease" doc:"Its ID"`
	}
	leaseInput struct {
		InSandbox

		Body paddock.GPURequest
	}
	followLeaseInput struct {
		InLease
		InLog
	}
)

func (s *server) gpuRoutes() {
	lease := operation("POST "+sandboxPath+"/gpu-leases", "lease-gpu", "Queue a command for a GPU")
	lease.DefaultStatus = http.StatusCreated
	lease.Description = "It runs in a sibling that has the sandbox's files, rules and secrets, and none of its memory or processes."
	handle(s, lease, func(ctx context.Context, in *leaseInput) (*reply[paddock.GPULease], error) {
		return answer(leaseInfo)(s.GPUs.Request(ctx, in.target(ctx), gpuRequestOf(in.Body)))
	})
	handle(s, operation("GET /v1/gpu-leases", "list-gpu-leases", "List GPU leases, oldest first"),
		func(ctx context.Context, in *Paging) (*reply[paddock.Page[paddock.GPULease]], error) {
			return pageOf(*in,
				func(page database.Page) ([]*gpus.Lease, error) { return s.GPUs.List(ctx, caller(ctx), page) },
				func(l *gpus.Lease) (time.Time, string) { return l.CreatedAt, l.ID },
				leaseInfo)
		})
	handle(s, operation("GET "+leasePath, "get-gpu-lease", "Show a GPU lease"),
		func(ctx context.Context, in *InLease) (*reply[paddock.GPULease], error) {
			return answer(leaseInfo)(s.GPUs.Get(ctx, caller(ctx), in.Lease))
		})
	handleStream(s, logOperation[paddock.LeaseOutput, paddock.GPULease](s, leasePath, "follow-gpu-lease", "Follow the output of a GPU lease from any part on"), eventsType,
		func(w http.ResponseWriter, r *http.Request, in *followLeaseInput) error {
			lease, err := s.GPUs.Get(r.Context(), caller(r.Context()), in.Lease)
			if err != nil {
				return err
			}
			return serveLog(w, r, in.InLog, s.GPUs.Jobs, lease, leaseOutputInfo, leaseInfo)
		})
	handle(s, operation("POST "+leasePath+"/cancel", "cancel-gpu-lease", "Stop a GPU lease, and wait until its device is free"),
		func(ctx context.Context, in *InLease) (*reply[paddock.GPULease], error) {
			return answer(leaseInfo)(s.GPUs.Cancel(ctx, caller(ctx), in.Lease))
		})
}

func leaseInfo(l *gpus.Lease) paddock.GPULease {
	p := &l.Progress
	info := paddock.GPULease{
		ID: l.ID, Sandbox: l.Sandbox, State: paddock.LeaseQueued, Device: p.Device, Command: p.Command, ExitCode: p.ExitCode, Error: p.Error,
		Missing: append([]string{}, p.Missing...), Kept: p.Kept, MaxTime: paddock.Duration(p.MaxTime), MaxSpend: p.MaxSpend, Seconds: p.Used.GPU, Cost: p.Used.Cost,
		Events: l.Entries, CreatedAt: l.CreatedAt, StartedAt: optionalTime(p.StartedAt), EndedAt: optionalTime(l.EndedAt),
	}
	if p.Device != "" {
		info.State = paddock.LeaseRunning
		info.Sibling = gpus.SiblingID(l)
	}
	if l.Ended() {
		info.State = p.Outcome
	}
	return info
}
