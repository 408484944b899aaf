package pod

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/internal/host/driver/microvm"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/launcher/local"
	"github.com/paddock-run/paddock/internal/host/runner/journal"
	"github.com/paddock-run/paddock/internal/sys/relay"
	"github.com/paddock-run/paddock/internal/wire/mtls"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// exitDelay gives the reply to RouteExit time to leave before the pod exits.
const exitDelay = 10 * time.Millisecond

// Config configures Serve.
type Config struct {
	// Dir is an empty directory for the runner's files.
	Dir string
	// Parts is the directory in which the parts are mounted. In a real pod it is PartsDir.
	Parts string
	// Identity is the pod's TLS identity, whose name is the runner's ID.
	Identity *mtls.Identity
	MicroVM  microvm.Settings
	// Kernel is the path of the kernel that a microVM boots.
	Kernel string
	// Evicted is closed when Kubernetes asks the pod to terminate.
	Evicted <-chan struct{}
}

type pod struct {
	Config

	// id is the ID of the pod's runner.
	id    string
	fence fence
	// local is the launcher that started the runner. It is nil until the runner has been launched.
	local atomic.Pointer[local.Launcher]
	// partLocks keeps the locked directories of the parts open.
	partLocks []*os.File
}

// Serve answers the server's calls until the server tells the pod to exit or ctx is canceled.
//
// When the pod is evicted, Serve returns at once only if the runner does not belong to a sandbox yet. Otherwise the pod
// uses its grace period to keep serving, so that the server can move the sandbox.
func Serve(ctx context.Context, listener net.Listener, config Config) error {
	ctx, exit := context.WithCancel(ctx)
	defer exit()

	p := &pod{Config: config, id: config.Identity.Name()}
	p.fence.signal = p.signalRunner
	go p.fence.run(ctx)
	go func() {
		<-config.Evicted
		if !p.fence.hasDeadline() {
			exit()
		}
	}()

	mux := http.NewServeMux()
	mux.Handle(RouteLaunch, rpc.JSONHandler(p.handleLaunch))
	mux.Handle(RouteStatus, rpc.JSONHandler(p.handleStatus))
	mux.Handle(RouteDeadline, rpc.JSONHandler(p.handleDeadline))
	mux.Handle(RouteStop, rpc.StreamHandler(p.handleStop))
	mux.HandleFunc(RouteExit, func(http.ResponseWriter, *http.Request) { time.AfterFunc(exitDelay, exit) })
	p.addDirRoutes(mux)
	return config.Identity.Serve(ctx, listener, mux, map[string]func(net.Conn){RunnerProtocol: p.relayToRunner})
}

// relayToRunner joins a connection from the server to the runner's socket. If there is no runner, it returns at once.
func (p *pod) relayToRunner(server net.Conn) {
	l := p.local.Load()
	if l == nil {
		return
	}
	runner, err := l.Dial(context.Background(), p.id)
	if err != nil {
		return
	}
	relay.Both(server, runner)
}

func (p *pod) signalRunner(signal syscall.Signal) {
	if l := p.local.Load(); l != nil {
		l.Signal(p.id, signal)
	}
}

func (p *pod) handleLaunch(ctx context.Context, request LaunchRequest) (struct{}, error) {
	return struct{}{}, p.launch(ctx, request)
}

func (p *pod) handleDeadline(_ context.Context, deadline time.Duration) (struct{}, error) {
	p.fence.extend(deadline)
	return struct{}{}, nil
}

// handleStatus reports a runner that has not been launched yet as alive.
func (p *pod) handleStatus(ctx context.Context, _ struct{}) (Status, error) {
	l := p.local.Load()
	if l == nil {
		return Status{Status: launcher.Status{Alive: true}, Clock: bootClock()}, nil
	}
	status, err := l.Inspect(ctx, p.id)
	return Status{Status: status, Clock: bootClock()}, err
}

// handleStop kills the runner and sends its journal. The volumes stay available until the pod exits.
func (p *pod) handleStop(reply io.Writer, r *http.Request) error {
	files, err := p.stopRunner(r.Context())
	if err != nil {
		return err
	}
	if err := journal.WriteArchive(reply, files); err != nil {
		return fmt.Errorf("send the journal: %w", err)
	}
	return nil
}

// stopRunner kills the runner, and returns the files that it left.
func (p *pod) stopRunner(ctx context.Context) (fs.FS, error) {
	l := p.local.Load()
	if l == nil {
		// No runner was launched, and this directory has no journal.
		return os.DirFS(p.Dir), nil
	}

	files, err := l.Stop(ctx, p.id)
	if err != nil {
		return nil, err
	}
	if files == nil {
		return nil, errors.New("the runner's directory is gone")
	}
	return files, nil
}
