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

const sandboxPath = "/v1/sandboxes/{sandbox}"

// SandboxRef names a sandbox in the path.
type SandboxRef struct {
	Sandbox string `path:"sandbox" doc:"The sandbox's ID or name"`
}

func (in SandboxRef) target(ctx context.Context) sandboxes.Target {
	return sandboxes.Target{Caller: caller(ctx), Ref: in.Sandbox}
}

// sandboxInput is a request about a sandbox, with a JSON body.
type sandboxInput[T any] struct {
	SandboxRef

	Body T
}

// sandboxOptionalInput is like sandboxInput, but the body may be left out.
type sandboxOptionalInput[T any] = sandboxInput[*T]

func (s *server) addSandboxRoutes() {
	handle(s, s.createSandbox,
		newRoute("POST /v1/sandboxes", "create-sandbox", "Create a sandbox, and wait until it is running").
			withStatus(http.StatusCreated).
			withDescription("If a sandbox already has the name, that sandbox is returned with status 200. To abandon a "+
				"create, repeat the request with the same Idempotency-Key and the header Paddock-Withdraw: true. "+
				"Any sandbox that the request created is then deleted, and the status is 204."))
	handle(s, s.listSandboxes,
		newRoute("GET /v1/sandboxes", "list-sandboxes", "List sandboxes"))
	handle(s, s.getSandbox,
		newRoute("GET "+sandboxPath, "get-sandbox", "Get a sandbox"))
	handle(s, s.updateSandbox,
		newRoute("PATCH "+sandboxPath, "update-sandbox", "Change a sandbox's name, labels, lifetime or idle timeout"))
	handle(s, s.extendSandbox,
		newRoute("POST "+sandboxPath+"/extend", "extend-sandbox", "Extend a sandbox's lifetime"))
	handle(s, s.deleteSandbox,
		newRoute("DELETE "+sandboxPath, "delete-sandbox", "Delete a sandbox in any state"))
	handle(s, s.getUsage,
		newRoute("GET "+sandboxPath+"/usage", "get-usage", "Measure a sandbox's CPU, memory and disk usage"))
	handle(s, s.listMeasurements,
		newRoute("GET /v1/measurements", "list-measurements",
			"Get the recent CPU, memory and disk usage of several sandboxes").
			withDescription("Sandboxes that are not running or do not respond are left out. No sandbox is resumed.").
			withTag("sandboxes"))
	handle(s, s.listProcesses,
		newRoute("GET "+sandboxPath+"/processes", "list-processes", "List a sandbox's processes"))
}

type createSandboxInput struct {
	Withdraw bool `header:"Paddock-Withdraw" doc:"Deletes the sandbox that an earlier request with the same Idempotency-Key created"`
	Body     *paddock.CreateRequest
}

func (s *server) createSandbox(
	ctx context.Context, in *createSandboxInput,
) (*statusResponse[paddock.SandboxInfo], error) {
	if in.Withdraw {
		// A new sandbox's ID is derived from the idempotency key, and requests with the same key run one at a time. This
		// therefore deletes exactly the sandbox that the earlier request created, after that request has finished.
		if err := s.Lifecycle.EnsureDeleted(ctx, caller(ctx), idempotency.ID(ctx, ids.Sandbox)); err != nil {
			return nil, err
		}
		return &statusResponse[paddock.SandboxInfo]{Status: http.StatusNoContent}, nil
	}

	box, created, err := s.Lifecycle.Create(ctx, caller(ctx), lifecycle.RequestOf(valueOrZero(in.Body)))
	if err != nil {
		return nil, err
	}
	return createdOrExisting(sandboxInfo(box), created), nil
}

type listSandboxesInput struct {
	Paging
	Ordering

	Search  string   `query:"search" maxLength:"200" doc:"Words that must each appear in the sandbox's ID, name or template, or in a label's KEY=VALUE"`
	Lineage string   `query:"lineage" doc:"The ID of the sandboxes' first ancestor"`
	State   string   `query:"state" enum:"starting,running,pausing,paused,failed"`
	Labels  []string `query:"label,explode" doc:"A label that the sandboxes must have, as KEY=VALUE. Repeat the parameter to require several."`
}

func (s *server) listSandboxes(
	ctx context.Context, in *listSandboxesInput,
) (*pageResponse[paddock.SandboxInfo], error) {
	labels, err := parseLabelFilters(in.Labels)
	if err != nil {
		return nil, err
	}
	filter := database.SandboxFilter{
		State:       sandbox.State(in.State),
		Labels:      labels,
		Search:      in.Search,
		Lineage:     in.Lineage,
		NewestFirst: in.newestFirst(),
	}

	fetch := func(page database.Page) ([]*sandbox.Sandbox, error) {
		return s.Sandboxes.List(ctx, caller(ctx), filter, page)
	}
	sortKey := func(box *sandbox.Sandbox) (time.Time, string) { return box.CreatedAt, box.ID }
	return respondPage(in.Paging, fetch, sortKey, sandboxInfo)
}

func parseLabelFilters(filters []string) (map[string]string, error) {
	labels := map[string]string{}
	for _, filter := range filters {
		key, value, hasValue := strings.Cut(filter, "=")
		_, repeated := labels[key]
		if !hasValue || repeated {
			return nil, errdefs.New(errdefs.Invalid, "%.80q is not a valid label filter", filter).
				WithHint("write KEY=VALUE, once for each key")
		}
		labels[key] = value
	}
	return labels, nil
}

func (s *server) getSandbox(ctx context.Context, in *SandboxRef) (*response[paddock.SandboxInfo], error) {
	box, err := s.Sandboxes.Get(ctx, caller(ctx), in.Sandbox)
	return respond(sandboxInfo, box, err)
}

func (s *server) updateSandbox(
	ctx context.Context, in *sandboxInput[paddock.UpdateRequest],
) (*response[paddock.SandboxInfo], error) {
	change := lifecycle.Change{
		Name:   in.Body.Name,
		Labels: in.Body.Labels,
		TTL:    (*time.Duration)(in.Body.TTL),
		Idle:   (*time.Duration)(in.Body.Idle),
	}
	box, err := s.Lifecycle.Edit(ctx, caller(ctx), in.Sandbox, change)
	return respond(sandboxInfo, box, err)
}

func (s *server) extendSandbox(
	ctx context.Context, in *sandboxInput[paddock.ExtendRequest],
) (*response[paddock.SandboxInfo], error) {
	box, err := s.Lifecycle.Edit(ctx, caller(ctx), in.Sandbox, lifecycle.Change{Extend: time.Duration(in.Body.Duration)})
	return respond(sandboxInfo, box, err)
}

func (s *server) deleteSandbox(ctx context.Context, in *SandboxRef) (*none, error) {
	return nil, s.Lifecycle.Delete(ctx, caller(ctx), in.Sandbox)
}

func (s *server) getUsage(ctx context.Context, in *SandboxRef) (*response[paddock.Usage], error) {
	sample, err := s.Guests.Usage(ctx, in.target(ctx))
	return respond(usageInfo, sample, err)
}

type listMeasurementsInput struct {
	Sandboxes []string `query:"sandbox,explode" required:"true" maxItems:"100" doc:"A sandbox's ID or name. Repeat the parameter to select several."`
	Last      int      `query:"last" default:"1000" minimum:"1" maximum:"1000" doc:"The most samples to return for each sandbox"`
}

func (s *server) listMeasurements(
	ctx context.Context, in *listMeasurementsInput,
) (*pageResponse[paddock.Measurements], error) {
	histories, err := s.Guests.Histories(ctx, caller(ctx), in.Sandboxes, in.Last)
	return respondList(measurementsInfo, histories, err)
}

func (s *server) listProcesses(ctx context.Context, in *SandboxRef) (*pageResponse[paddock.Process], error) {
	processes, err := s.Guests.Processes(ctx, in.target(ctx))
	return respondList(processInfo, processes, err)
}

func sandboxInfo(box *sandbox.Sandbox) paddock.SandboxInfo {
	info := paddock.SandboxInfo{
		ID:            box.ID,
		Name:          box.Name,
		State:         string(box.State),
		Failure:       (*paddock.Failure)(box.Failure),
		Template:      box.Template,
		Image:         box.Image,
		Isolation:     string(box.Isolation),
		Wall:          string(box.Backend),
		CPUs:          box.Resources.CPUs,
		Memory:        paddock.Size(box.Resources.Memory),
		Disk:          paddock.Size(box.Resources.Disk),
		Processes:     box.Resources.Processes,
		MaxBackground: box.MaxBackground,
		Enforcement:   paddock.Enforcement(box.Enforcement),
		Labels:        box.Labels,
		Volumes:       convertAll(box.Mounts, mountInfo),
		Agent:         agentInfo(box.Agent),
		GPU:           box.GPU,
		Ephemeral:     box.Ephemeral,
		OnExpire:      string(box.OnExpire),
		Idle:          paddock.Duration(box.Idle),
		Lineage:       box.Lineage,
		Parent:        box.Parent,
		Origin:        box.Origin,
		Head:          box.Head,
		Durable:       !box.Ephemeral && !box.HeadPending,
		Unsaved:       box.SnapshotError,
		Recovery:      recoveryInfo(box.Recovery),
		Epoch:         box.Epoch,
		CreatedAt:     box.CreatedAt,
		ExpiresAt:     optionalTime(box.ExpiresAt),
	}
	if info.Labels == nil {
		info.Labels = map[string]string{}
	}
	return info
}

func usageInfo(sample *runnerpb.UsageResponse) paddock.Usage {
	return paddock.Usage{
		CPUs:      math.Round(sample.GetCpus()*100) / 100,
		CPUTime:   paddock.Duration(sample.GetCpuTime().AsDuration()),
		Memory:    paddock.Size(sample.GetMemory()),
		Disk:      paddock.Size(sample.GetDisk()),
		Processes: int(sample.GetProcesses()),
	}
}

func sampleInfo(sample *runnerpb.UsageResponse) paddock.Sample {
	return paddock.Sample{At: sample.GetAt().AsTime(), Usage: usageInfo(sample)}
}

func measurementsInfo(measured guestconn.History) paddock.Measurements {
	return paddock.Measurements{Sandbox: measured.Sandbox, Samples: convertAll(measured.Samples, sampleInfo)}
}

func processInfo(process *guestpb.Process) paddock.Process {
	return paddock.Process{
		PID:     int(process.GetPid()),
		Parent:  int(process.GetParent()),
		User:    process.GetUser(),
		Argv:    process.GetArgv(),
		Memory:  paddock.Size(max(process.GetMemory(), 0)),
		Command: process.GetCommand(),
	}
}
