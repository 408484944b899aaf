package pod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/internal/host/bundle/unpacked"
	"github.com/paddock-run/paddock/internal/host/driver/microvm"
	"github.com/paddock-run/paddock/internal/host/driver/microvm/kernel"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/launcher/local"
	"github.com/paddock-run/paddock/internal/host/runner/journal"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/sys/relay"
	"github.com/paddock-run/paddock/internal/wire/mtls"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// Config is where a pod has things.
type Config struct {
	// Dir is an empty folder, and Parts is PartsDir.
	Dir, Parts string
	Identity   *mtls.Identity
	MicroVM    microvm.Settings
	// Kernel is the file of a microVM's.
	Kernel string
	// Evicted closes when the pod is asked to end.
	Evicted <-chan struct{}
}

type pod struct {
	Config

	id    string
	lease lease
	// host is set once the runner has been launched.
	host atomic.Pointer[local.Launcher]
	// held keeps the node from evicting the parts.
	held []*os.File
}

// Serve answers control until it is told to end. A sandbox's pod outstays its eviction, so that control can move it.
func Serve(ctx context.Context, listener net.Listener, config Config) error {
	ctx, exit := context.WithCancel(ctx)
	defer exit()
	p := &pod{Config: config, id: config.Identity.Name()}
	p.lease.signal = p.signal
	go p.lease.keep(ctx)
	go func() {
		<-config.Evicted
		if !p.lease.granted() {
			exit()
		}
	}()
	mux := http.NewServeMux()
	mux.Handle(RouteLaunch, rpc.JSONHandler(p.launch))
	mux.Handle(RouteStatus, rpc.JSONHandler(p.status))
	mux.Handle(RouteLease, rpc.JSONHandler(p.lease.extend))
	mux.Handle(RouteStop, rpc.StreamHandler(p.stop))
	mux.HandleFunc(RouteExit, func(http.ResponseWriter, *http.Request) { time.AfterFunc(10*time.Millisecond, exit) })
	p.folderRoutes(mux)
	return config.Identity.Serve(ctx, listener, mux, map[string]func(net.Conn){RunnerProtocol: p.relay})
}

func (p *pod) relay(control net.Conn) {
	if host := p.host.Load(); host != nil {
		if runner, err := host.Dial(context.Background(), p.id); err == nil {
			relay.Both(control, runner)
		}
	}
}

func (p *pod) signal(signal syscall.Signal) {
	if host := p.host.Load(); host != nil {
		host.Signal(p.id, signal)
	}
}

func (p *pod) launch(ctx context.Context, req Launch) (none struct{}, err error) {
	if req.ID != p.id || p.host.Load() != nil {
		return none, errdefs.New(errdefs.Conflict, "the pod is for %s, and launches it once", p.id)
	}
	cache := filepath.Join(p.Dir, "cache")
	runtime := unpacked.At(cache, req.Version)
	gvisor, guest := unpacked.Dirs(cache, req.Version)
	runtime.Runner = filepath.Join(cache, "runtimes", req.Runner, "paddock-runner")
	parts := []string{gvisor, guest, filepath.Dir(runtime.Runner)}
	if req.Image != "" {
		parts = append(parts, image.Cache{Dir: cache}.ImagePath(req.Image))
	}
	for _, cached := range parts {
		if err := p.link(cached); err != nil {
			return none, err
		}
	}
	host, err := local.New(local.Options{
		Dir: p.Dir, Cache: cache, Runtime: runtime, MicroVM: p.MicroVM, Cold: true,
		Kernel: kernel.Source{Cache: cache, File: p.Kernel, BootImage: runtime.BootImage},
	})
	if err == nil && req.GPU != "" && !strings.HasPrefix(req.GPU, sandbox.StandIn) {
		req.GPU, err = ownGPU()
	}
	if err == nil {
		err = host.Launch(ctx, req.Spec)
	}
	if err == nil {
		p.host.Store(host)
	}
	return none, err
}

// link puts a part where a cache would have it.
func (p *pod) link(cached string) error {
	part := filepath.Join(p.Parts, filepath.Base(cached))
	held, err := os.Open(part)
	if err != nil {
		return err
	}
	p.held = append(p.held, held)
	lockErr := syscall.Flock(int(held.Fd()), syscall.LOCK_SH)
	_, err = os.Stat(filepath.Join(part, Content))
	return cmp.Or(lockErr, err, os.MkdirAll(filepath.Dir(cached), 0o755), os.Symlink(filepath.Join(part, Content), cached))
}

// ownGPU finds the device that Kubernetes has chosen.
func ownGPU() (string, error) {
	devices, _ := filepath.Glob("/dev/nvidia[0-9]*")
	if len(devices) != 1 {
		return "", errdefs.New(errdefs.GPUUnavailable, "the pod has %d GPUs, and needs one", len(devices)).WithHint("check the cluster's NVIDIA device plugin")
	}
	return strings.TrimPrefix(devices[0], "/dev/nvidia"), nil
}

func (p *pod) status(ctx context.Context, _ struct{}) (s Status, err error) {
	s.Status = launcher.Status{Alive: true}
	if host := p.host.Load(); host != nil {
		s.Status, err = host.Inspect(ctx, p.id)
	}
	s.Clock = clock()
	return s, err
}

// stop ends the runner, and sends its journal. The volumes stay until the pod ends.
func (p *pod) stop(w io.Writer, r *http.Request) error {
	left := os.DirFS(p.Dir)
	if host := p.host.Load(); host != nil {
		var err error
		if left, err = host.Stop(r.Context(), p.id); err != nil || left == nil {
			return cmp.Or(err, errors.New("the runner's folder is gone"))
		}
	}
	if err := journal.Pack(w, left); err != nil {
		return fmt.Errorf("cannot send the journal: %w", err)
	}
	return nil
}
