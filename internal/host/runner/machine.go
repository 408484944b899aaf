package runner

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/host/gateway"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

// maxReply bounds what the guest says to the runner itself, which asks it only small things.
const maxReply = 1 << 20

// machine is a live guest with its gateway and watchdog.
type machine struct {
	guest    driver.Guest
	gateway  *gateway.Gateway
	agent    *guestapi.Client
	shape    sandbox.Resources
	reserve  diskspace.Reserve
	settings *guestpb.Settings
	// resumed says that the guest comes from a sandbox's checkpoint.
	resumed bool
	// ownKernel is the guest's word that it must be told the time.
	ownKernel bool

	// verdict is set when the runner itself ends the guest.
	verdict atomic.Pointer[sandbox.Failure]
	// stopped closes when the guest has ended and its link is down.
	stopped chan struct{}

	sampling  sync.Mutex
	sample    driver.Load
	sampledAt time.Time
	history   history
}

func newMachine(guest driver.Guest, router gateway.Router, req *runnerpb.StartRequest, config Config) (*machine, error) {
	gw, err := gateway.New(guest.Link(), router)
	if err != nil {
		guest.Stop()
		return nil, err
	}
	m := &machine{guest: guest, gateway: gw, shape: shapeOf(req.GetShape()), settings: settingsOf(req), stopped: make(chan struct{})}
	m.reserve = config.Reserve
	m.agent = guestapi.NewWithLimit(maxReply, func(ctx context.Context) (net.Conn, error) { return gw.Dial(ctx, guestnet.AgentPort) })
	go m.watch(config)
	go func() {
		<-guest.Done()
		guest.Stop()
		gw.Close()
		close(m.stopped)
	}()
	return m, nil
}

func (m *machine) stop() {
	m.guest.Stop()
	<-m.stopped
}

func (m *machine) failure() *sandbox.Failure {
	if verdict := m.verdict.Load(); verdict != nil {
		return verdict
	}
	failure := &sandbox.Failure{Reason: sandbox.Crashed, Message: "the guest stopped"}
	if console := m.guest.Console(); console != "" {
		failure.Message += "; its last lines were:\n" + console
	}
	return failure
}

func (m *machine) usage(ctx context.Context) (*runnerpb.UsageResponse, error) {
	load, cpus, err := m.measureCPU()
	if err != nil {
		return nil, err
	}
	return m.measure(ctx, load, cpus)
}

func (m *machine) measure(ctx context.Context, load driver.Load, cpus float64) (*runnerpb.UsageResponse, error) {
	memory, err := m.guest.Memory()
	if err != nil {
		return nil, err
	}
	stats, err := m.agent.Agent.Stats(ctx, &emptypb.Empty{})
	if err != nil {
		return nil, err
	}
	if memory.Bounded {
		memory.Guest = min(max(stats.GetMemoryUsed(), 0), m.shape.Memory)
	}
	usage := &runnerpb.UsageResponse{
		At: timestamppb.Now(), CpuTime: durationpb.New(load.CPUTime), Cpus: cpus, Memory: memory.Guest,
		Disk: min(max(stats.GetDiskUsed(), 0), m.shape.Disk), Processes: max(stats.GetProcesses(), 0),
	}
	m.history.add(usage)
	return usage, nil
}

// measureCPU compares with the last call if that was recent, and else waits a moment.
func (m *machine) measureCPU() (load driver.Load, cpus float64, err error) {
	const shortest, longest = 200 * time.Millisecond, 5 * time.Second
	m.sampling.Lock()
	defer m.sampling.Unlock()
	if time.Since(m.sampledAt) > longest {
		if m.sample, err = m.guest.Load(); err != nil {
			return load, 0, err
		}
		m.sampledAt = time.Now()
	}
	time.Sleep(shortest - time.Since(m.sampledAt))
	if load, err = m.guest.Load(); err != nil {
		return load, 0, err
	}
	load.CPUTime = max(load.CPUTime, m.sample.CPUTime)
	cpus = float64(load.CPUTime-m.sample.CPUTime) / float64(time.Since(m.sampledAt))
	m.sample = load
	m.sampledAt = time.Now()
	return load, cpus, nil
}
