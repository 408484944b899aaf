// Package runner holds one guest from its start to its end, and outlives the
// control plane that asked for it.
package runner

import (
	"context"
	"maps"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/host/gateway/egress"
	"github.com/paddock-run/paddock/internal/host/runner/journal"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// Config is what a launcher gives a runner.
type Config struct {
	Driver driver.Driver
	Wall   sandbox.Backend
	// Edition names what a boot depends on, beyond the driver's Runtime.
	Edition string
	// EmptyImage stands in for the template of a guest that has none.
	EmptyImage string
	// Dir is the runner's own folder.
	Dir string
	// Images has the template.
	Images image.Cache
	// WarmDir has checkpoints of booted templates, shared with other runners.
	WarmDir string
	// CaptureDir has a folder for each capture of a sandbox, shared with control.
	CaptureDir string
	// VolumeDir has the working copies of volumes, shared with control.
	VolumeDir string
	// Reserve is the free space that the sandbox must leave on the host's disk.
	Reserve diskspace.Reserve
	// CountThreads is set where no cgroup bounds the sandbox's threads.
	CountThreads bool
	// MemoryBounded is set where a cgroup bounds its memory.
	MemoryBounded bool
	// OwnCPUGroup is set where a cgroup gives the runner and its guest one share of the CPUs.
	OwnCPUGroup bool
	// Cold is set for a guest that is neither to start from a warm checkpoint nor to leave one.
	Cold bool
	// Beat, if set, is told by when it will next be called if the guest lives, so that a later server can tell when it died.
	Beat func(until time.Time)
}

// Runner implements runnerpb.RunnerServiceHandler.
type Runner struct {
	config Config
	// started makes Start work once.
	started  atomic.Bool
	prepared atomic.Pointer[prepared]
	// machine is set when the guest is ready.
	machine atomic.Pointer[machine]

	// volumes are set before the guest starts, with their paths, and where they are mounted on the host if they are.
	volumes volume.Set
	mounts  []*guestpb.Mount
	mounted string
	serving sync.Once

	egress  *egress.Egress
	journal *journal.Journal
	// explaining is held while the guest is being told of a refusal.
	explaining chan struct{}

	mu    sync.Mutex
	owner *runnerpb.Owner

	// capturing is held from the start of a capture until its thaw, and freezes counts those that have frozen the guest.
	capturing chan struct{}
	freezes   atomic.Int64

	// configuring guards claimed, which is what the guest was last told.
	configuring sync.Mutex
	claimed     *guestpb.Settings
}

// Serve answers control on listener until that fails.
func Serve(listener net.Listener, config Config) error {
	events, err := journal.Create(config.Dir, journalLimit)
	if err != nil {
		return err
	}
	r := &Runner{config: config, journal: events, explaining: make(chan struct{}, 1), capturing: make(chan struct{}, 1)}
	r.egress = egress.New(r)
	path, service := runnerpb.NewRunnerServiceHandler(r, rpc.HandlerOptions())
	mux := http.NewServeMux()
	mux.Handle(path, service)
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodConnect {
			r.tunnel(w, req)
		} else {
			mux.ServeHTTP(w, withAutomatic(req))
		}
	})}
	return server.Serve(listener)
}

// Start brings the guest up.
func (r *Runner) Start(ctx context.Context, req *runnerpb.StartRequest) (*runnerpb.StartResponse, error) {
	if r.started.Swap(true) {
		return nil, errdefs.New(errdefs.Conflict, "the runner has already been started")
	}
	if err := r.openVolumes(ctx, req); err != nil {
		return nil, err
	}
	m, restored, err := r.bringUp(ctx, req)
	if err != nil {
		return nil, err
	}
	if req.GetRehearse() {
		m.rehearse(ctx)
		_ = m.warm(ctx, req.GetTemplate().GetWarm()) // a restore leaves the kernels' pages to be faulted in
	}
	r.machine.Store(m)
	go m.keepTime(context.WithoutCancel(ctx))
	return &runnerpb.StartResponse{Restored: restored}, nil
}

func (r *Runner) ready() (*machine, error) {
	if m := r.machine.Load(); m != nil {
		return m, nil
	}
	return nil, errdefs.New(errdefs.Unavailable, "the runner has no guest")
}

// Claim gives the guest its identity.
func (r *Runner) Claim(ctx context.Context, req *runnerpb.ClaimRequest) (*runnerpb.ClaimResponse, error) {
	m, err := r.ready()
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	if r.owner == nil {
		r.owner = req.GetOwner()
	}
	r.mu.Unlock()
	if _, err := r.ownedBy(req.GetOwner()); err != nil {
		return nil, err
	}
	if err := r.applyEgress(req.GetEgress()); err != nil {
		return nil, err
	}
	r.configuring.Lock()
	defer r.configuring.Unlock()
	settings := proto.CloneOf(m.settings)
	settings.Hostname, settings.MaxBackground, settings.Env = req.GetHostname(), req.GetMaxBackground(), m.envWith(req.GetEnv())
	settings.Mounts = r.mounts
	r.serving.Do(func() { r.serveVolumes(m) })
	r.claimed = proto.CloneOf(settings)
	settings.Resumed = m.resumed
	settings.Notice = rpc.Sanitize(req.GetNotice())
	_, err = m.agent.Agent.Configure(ctx, settings)
	return &runnerpb.ClaimResponse{Wall: string(r.config.Wall)}, err
}

// envWith lays a sandbox's variables over its template's.
func (m *machine) envWith(own map[string]string) map[string]string {
	env := map[string]string{}
	maps.Copy(env, m.settings.GetEnv())
	maps.Copy(env, own)
	return env
}

// ownedBy refuses a call that was meant for another sandbox or an earlier epoch.
// Until its claim a runner is nobody's, which an empty owner stands for.
func (r *Runner) ownedBy(owner *runnerpb.Owner) (*machine, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.owner.GetSandbox() != owner.GetSandbox() || r.owner.GetEpoch() != owner.GetEpoch() {
		return nil, errdefs.New(errdefs.Conflict, "the runner does not hold epoch %d of %s", owner.GetEpoch(), owner.GetSandbox())
	}
	return r.ready()
}

// Usage measures the guest.
func (r *Runner) Usage(ctx context.Context, req *runnerpb.UsageRequest) (*runnerpb.UsageResponse, error) {
	m, err := r.ownedBy(req.GetOwner())
	if err != nil {
		return nil, err
	}
	earlier := m.history.all()
	usage, err := m.usage(ctx)
	if err == nil && req.GetHistory() {
		usage.Earlier = earlier
	}
	return usage, err
}

// Wait says how the guest died.
func (r *Runner) Wait(ctx context.Context, _ *emptypb.Empty) (*runnerpb.WaitResponse, error) {
	m, err := r.ready()
	if err != nil {
		return nil, err
	}
	select {
	case <-m.stopped:
		failure := m.failure()
		return &runnerpb.WaitResponse{Reason: failure.Reason, Message: rpc.Sanitize(failure.Message)}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func shapeOf(s *runnerpb.Shape) sandbox.Resources {
	return sandbox.Resources{CPUs: s.GetCpus(), Memory: s.GetMemory(), Disk: s.GetDisk(), Processes: int(s.GetProcesses())}
}

func settingsOf(req *runnerpb.StartRequest) *guestpb.Settings {
	t := req.GetTemplate()
	return &guestpb.Settings{
		Hostname: "sandbox", User: t.GetUser(), Cwd: t.GetCwd(), Env: t.GetEnv(), Trust: req.GetTrust(),
		Memory: req.GetShape().GetMemory(), MaxProcesses: req.GetShape().GetProcesses(), MaxBackground: sandbox.DefaultBackground,
	}
}
