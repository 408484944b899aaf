package api

import (
	"context"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// InSandbox is the path of a call about one sandbox.
type InSandbox struct {
	Sandbox string `path:"sandbox" doc:"An ID or name"`
}

func (in InSandbox) target(ctx context.Context) sandboxes.Target {
	return sandboxes.Target{Caller: caller(ctx), Ref: in.Sandbox}
}

type (
	createInput struct {
		Withdraw bool `header:"Paddock-Withdraw" doc:"Repeat a create with this header to delete what it made"`
		Body     *paddock.CreateRequest
	}
	createOutput struct {
		Status int
		Body   paddock.SandboxInfo
	}
	listInput struct {
		Paging
		Ordering

		Search  string   `query:"search" maxLength:"200" doc:"Words, each of which must be in the ID, the name, the template or a label's KEY=VALUE"`
		Lineage string   `query:"lineage" doc:"The ID of their first ancestor"`
		State   string   `query:"state" enum:"starting,running,pausing,paused,failed"`
		Labels  []string `query:"label,explode" doc:"KEY=VALUE. Repeat it for more; all must match."`
	}
	measureInput struct {
		Sandboxes []string `query:"sandbox,explode" required:"true" maxItems:"100" doc:"An ID or name. Repeat it for more."`
		Last      int      `query:"last" default:"1000" minimum:"1" maximum:"1000" doc:"The most samples of each"`
	}
	updateInput struct {
		InSandbox

		Body paddock.UpdateRequest
	}
	extendInput struct {
		InSandbox

		Body paddock.ExtendRequest
	}
)

func (s *server) sandboxRoutes() {
	create := operation("POST /v1/sandboxes", "create-sandbox", "Create a sandbox, and wait until it runs")
	create.DefaultStatus = http.StatusCreated
	create.Description = "If a sandbox already has the name, that one is returned, with status 200. " +
		"A client that gives up waiting repeats the request, under its Idempotency-Key, with Paddock-Withdraw: true. " +
		"The sandbox that the request made, if any, is then deleted, and the status is 204."
	handle(s, create, s.createSandbox)
	handle(s, operation("GET /v1/sandboxes", "list-sandboxes", "List sandboxes"), s.listSandboxes)
	handle(s, operation("GET /v1/sandboxes/{sandbox}", "get-sandbox", "Show a sandbox"),
		func(ctx context.Context, in *InSandbox) (*reply[paddock.SandboxInfo], error) {
			return answer(sandboxInfo)(s.Sandboxes.Get(ctx, caller(ctx), in.Sandbox))
		})
	handle(s, operation("PATCH /v1/sandboxes/{sandbox}", "update-sandbox", "Change a sandbox's name, labels, lifetime or idle time"),
		func(ctx context.Context, in *updateInput) (*reply[paddock.SandboxInfo], error) {
			change := lifecycle.Change{Name: in.Body.Name, Labels: in.Body.Labels, TTL: (*time.Duration)(in.Body.TTL), Idle: (*time.Duration)(in.Body.Idle)}
			return answer(sandboxInfo)(s.Lifecycle.Edit(ctx, caller(ctx), in.Sandbox, change))
		})
	handle(s, operation("POST /v1/sandboxes/{sandbox}/extend", "extend-sandbox", "Add to a sandbox's lifetime"),
		func(ctx context.Context, in *extendInput) (*reply[paddock.SandboxInfo], error) {
			return answer(sandboxInfo)(s.Lifecycle.Edit(ctx, caller(ctx), in.Sandbox, lifecycle.Change{Extend: time.Duration(in.Body.Duration)}))
		})
	handle(s, operation("DELETE /v1/sandboxes/{sandbox}", "delete-sandbox", "Delete a sandbox, whatever its state"),
		func(ctx context.Context, in *InSandbox) (*struct{}, error) {
			return nil, s.Lifecycle.Delete(ctx, caller(ctx), in.Sandbox)
		})
	handle(s, operation("GET /v1/sandboxes/{sandbox}/usage", "get-usage", "Measure a sandbox's CPU, memory and disk"),
		func(ctx context.Context, in *InSandbox) (*reply[paddock.Usage], error) {
			return answer(usageInfo)(s.Guests.Usage(ctx, in.target(ctx)))
		})
	measure := operation("GET /v1/measurements", "list-measurements", "Show how the CPU, memory and disk of some sandboxes have gone")
	measure.Description = "It leaves out those that do not run or do not answer, and wakes none."
	measure.Tags = []string{"sandboxes"}
	handle(s, measure, func(ctx context.Context, in *measureInput) (*reply[paddock.Page[paddock.Measurements]], error) {
		return answer(wholeList(measurements))(s.Guests.Histories(ctx, caller(ctx), in.Sandboxes, in.Last))
	})
	handle(s, operation("GET /v1/sandboxes/{sandbox}/processes", "list-processes", "List a sandbox's processes"),
		func(ctx context.Context, in *InSandbox) (*reply[paddock.Page[paddock.Process]], error) {
			return answer(wholeList(process))(s.Guests.Processes(ctx, in.target(ctx)))
		})
}

func (s *server) createSandbox(ctx context.Context, in *createInput) (*createOutput, error) {
	if in.Withdraw {
		// Requests under one key take turns, and each derives the same ID. So no other sandbox can be meant.
		err := s.Lifecycle.EnsureDeleted(ctx, caller(ctx), idempotency.ID(ctx, ids.Sandbox))
		return &createOutput{Status: http.StatusNoContent}, err
	}
	box, created, err := s.Lifecycle.Create(ctx, caller(ctx), lifecycle.RequestOf(body(in.Body)))
	if err != nil {
		return nil, err
	}
	return &createOutput{Status: createdOrFound(created), Body: sandboxInfo(box)}, nil
}

func (s *server) listSandboxes(ctx context.Context, in *listInput) (*reply[paddock.Page[paddock.SandboxInfo]], error) {
	filter := database.SandboxFilter{State: sandbox.State(in.State), Labels: map[string]string{}, Search: in.Search, Lineage: in.Lineage, NewestFirst: in.backward()}
	for _, label := range in.Labels {
		key, value, ok := strings.Cut(label, "=")
		if _, repeated := filter.Labels[key]; !ok || repeated {
			return nil, errdefs.New(errdefs.Invalid, "%.80q cannot select by label", label).WithHint("write KEY=VALUE, once for each key")
		}
		filter.Labels[key] = value
	}
	return pageOf(in.Paging,
		func(page database.Page) ([]*sandbox.Sandbox, error) {
			return s.Sandboxes.List(ctx, caller(ctx), filter, page)
		},
		func(box *sandbox.Sandbox) (time.Time, string) { return box.CreatedAt, box.ID },
		sandboxInfo)
}

func sandboxInfo(box *sandbox.Sandbox) paddock.SandboxInfo {
	info := paddock.SandboxInfo{
		ID: box.ID, Name: box.Name, State: string(box.State), Failure: (*paddock.Failure)(box.Failure),
		Template: box.Template, Image: box.Image, Isolation: string(box.Isolation), Wall: string(box.Backend),
		CPUs: box.Resources.CPUs, Memory: paddock.Size(box.Resources.Memory), Disk: paddock.Size(box.Resources.Disk), Processes: box.Resources.Processes,
		MaxBackground: box.MaxBackground, Enforcement: paddock.Enforcement(box.Enforcement), Labels: box.Labels, Volumes: each(box.Mounts, mountInfo),
		Agent: agentInfo(box.Agent), GPU: box.GPU, Ephemeral: box.Ephemeral, OnExpire: string(box.OnExpire), Epoch: box.Epoch, Idle: paddock.Duration(box.Idle),
		Lineage: box.Lineage, Parent: box.Parent, Origin: box.Origin, Head: box.Head,
		Durable: !box.Ephemeral && !box.HeadPending, Unsaved: box.SnapshotError, Recovery: recoveryInfo(box.Recovery),
		CreatedAt: box.CreatedAt, ExpiresAt: optionalTime(box.ExpiresAt),
	}
	if info.Labels == nil {
		info.Labels = map[string]string{}
	}
	return info
}

func usageInfo(u *runnerpb.UsageResponse) paddock.Usage {
	return paddock.Usage{
		CPUs: math.Round(u.GetCpus()*100) / 100, CPUTime: paddock.Duration(u.GetCpuTime().AsDuration()),
		Memory: paddock.Size(u.GetMemory()), Disk: paddock.Size(u.GetDisk()), Processes: int(u.GetProcesses()),
	}
}

func measurements(h guestconn.History) paddock.Measurements {
	return paddock.Measurements{Sandbox: h.Sandbox, Samples: each(h.Samples, func(u *runnerpb.UsageResponse) paddock.Sample {
		return paddock.Sample{At: u.GetAt().AsTime(), Usage: usageInfo(u)}
	})}
}

func process(p *guestpb.Process) paddock.Process {
	return paddock.Process{
		PID: int(p.GetPid()), Parent: int(p.GetParent()), User: p.GetUser(), Argv: p.GetArgv(),
		Memory: paddock.Size(max(p.GetMemory(), 0)), Command: p.GetCommand(),
	}
}
