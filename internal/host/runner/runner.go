// Package runner is the host process behind one sandbox. It starts the guest through a driver, runs the guest's
// network gateway, enforces its limits, and captures its state for snapshots. A runner outlives the server that
// started it, so that a restart or an upgrade of the server does not stop the sandbox.
//
// The server drives a runner over RPC: Start boots or restores the guest, Claim makes it one particular sandbox, and
// Wait reports its death. A runner never starts a second guest.
//
// Most of this package runs in the paddock-runner program. Client and OpenLayer are for the server.
package runner

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/host/gateway"
	"github.com/paddock-run/paddock/internal/host/gateway/egress"
	"github.com/paddock-run/paddock/internal/host/runner/journal"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// journalLimit is room for about 100,000 audit events. If the server leaves that many uncollected, the gateway
// refuses new traffic.
const journalLimit = 32 << 20

// Config is what a launcher tells a runner about its host.
type Config struct {
	Driver driver.Driver
	// Backend is the isolation backend that Driver implements.
	Backend sandbox.Backend
	// BootVersion identifies everything besides Driver.Runtime that a boot depends on, such as the guest's kernel.
	BootVersion string

	// Images holds the templates' images.
	Images image.Cache
	// EmptyImage is the path of the image for a guest that has no template.
	EmptyImage string

	// Dir is the runner's own directory.
	Dir string
	// WarmDir holds the checkpoints of booted templates. It is shared with other runners.
	WarmDir string
	// CaptureDir has a subdirectory for each capture. It is shared with the server.
	CaptureDir string
	// VolumeDir holds the working copies of volumes. It is shared with the server.
	VolumeDir string
	// Reserve is the free space that the sandbox must leave on the host's disk.
	Reserve diskspace.Reserve

	// CountThreads makes the watchdog enforce the process limit. Set it if no cgroup does.
	CountThreads bool
	// HasMemoryCgroup is set if a cgroup enforces the hard limit on memory.
	HasMemoryCgroup bool
	// HasCPUCgroup is set if the runner and its guest have a cgroup with its own share of the CPUs.
	HasCPUCgroup bool
	// ColdBoot makes the guest neither start from a warm checkpoint nor save one.
	ColdBoot bool

	// Heartbeat, if set, is called repeatedly with the time by which it will be called again if the guest is still
	// alive. From the last such time, a server that was not running can tell when the guest died.
	Heartbeat func(until time.Time)
}

// Runner implements runnerpb.RunnerServiceHandler.
type Runner struct {
	config  Config
	egress  *egress.Egress
	journal *journal.Journal
	// newNetwork connects to a guest's link. Tests replace it.
	newNetwork func(link guestnet.Conn, router gateway.Router) (guestNetwork, error)

	startCalled atomic.Bool
	// prepared is set from Prepare until Start.
	prepared atomic.Pointer[preparedGuest]
	// machine is set once Start has succeeded.
	machine atomic.Pointer[machine]

	// volumes and mounts have an item for each of the sandbox's volumes. They are set before the guest starts.
	volumes volume.Set
	mounts  []*guestpb.Mount
	// hostMountDir is where the volumes are mounted on the host, or "" if they are not.
	hostMountDir     string
	serveVolumesOnce sync.Once

	// ownerMu guards owner, which is nil until the first Claim.
	ownerMu sync.Mutex
	owner   *runnerpb.Owner

	// settingsMu serializes changes to the guest's settings. It guards sentSettings, which is what the guest was last
	// sent, or nil before the first Claim.
	settingsMu   sync.Mutex
	sentSettings *guestpb.Settings

	// captureLock is held from the start of a capture until the guest has thawed, or is to stay frozen. It is a channel
	// so that a wait for it can time out.
	captureLock chan struct{}
	// freezeCount is the number of times that the guest has been told to freeze.
	freezeCount atomic.Int64

	// explainLock is held while the guest agent is being told of a refusal.
	explainLock chan struct{}
}

// Serve runs a runner that answers the server on listener. It returns only if it fails.
func Serve(listener net.Listener, config Config) error {
	r, err := newRunner(config)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: r.handler(), ReadHeaderTimeout: time.Minute}
	return fmt.Errorf("serve the runner's API: %w", server.Serve(listener))
}

func newRunner(config Config) (*Runner, error) {
	events, err := journal.Create(config.Dir, journalLimit)
	if err != nil {
		return nil, fmt.Errorf("create the audit journal: %w", err)
	}
	r := &Runner{
		config:      config,
		journal:     events,
		newNetwork:  newGateway,
		captureLock: make(chan struct{}, 1),
		explainLock: make(chan struct{}, 1),
	}
	r.egress = egress.New(r)
	return r, nil
}

// handler serves both the RPC service and tunnels to the guest.
func (r *Runner) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle(runnerpb.NewRunnerServiceHandler(r, rpc.HandlerOptions()))

	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodConnect {
			r.serveTunnel(w, req)
			return
		}
		mux.ServeHTTP(w, withAutomaticContext(req))
	})
}

// startedMachine returns the machine, or an error if Start has not succeeded.
func (r *Runner) startedMachine() (*machine, error) {
	m := r.machine.Load()
	if m == nil {
		return nil, errdefs.New(errdefs.Unavailable, "the runner has no guest")
	}
	return m, nil
}

// machineFor is like startedMachine, but also rejects a call that is meant for another sandbox or another epoch. An
// empty owner matches a runner that has not been claimed.
func (r *Runner) machineFor(owner *runnerpb.Owner) (*machine, error) {
	r.ownerMu.Lock()
	defer r.ownerMu.Unlock()

	if r.owner.GetSandbox() != owner.GetSandbox() || r.owner.GetEpoch() != owner.GetEpoch() {
		return nil, errdefs.New(errdefs.Conflict, "the runner does not belong to epoch %d of %s",
			owner.GetEpoch(), owner.GetSandbox())
	}
	return r.startedMachine()
}

// Wait blocks until the guest has stopped, and returns the reason.
func (r *Runner) Wait(ctx context.Context, _ *emptypb.Empty) (*runnerpb.WaitResponse, error) {
	m, err := r.startedMachine()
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
