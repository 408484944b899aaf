package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/catalog"
	"github.com/paddock-run/paddock/internal/control/templates"
	"github.com/paddock-run/paddock/internal/host/bundle"
	"github.com/paddock-run/paddock/internal/host/driver/microvm/kernel"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/launcher/kube"
	"github.com/paddock-run/paddock/internal/host/launcher/local"
	"github.com/paddock-run/paddock/internal/storage/image"
	builtin "github.com/paddock-run/paddock/templates"
)

// pinRetryInterval is the wait between attempts to upload this release's runtime to the artifact cache.
const pinRetryInterval = 10 * time.Second

// NewLauncher returns a launcher that starts runners on this host and keeps their files in dir.
func (c Config) NewLauncher(dir string) (*local.Launcher, error) {
	runtime, err := bundle.Unpack(c.Cache)
	if err != nil {
		return nil, err
	}
	return local.New(local.Options{
		Dir:     dir,
		Cache:   c.Cache,
		Runtime: runtime,
		Reserve: c.Reserve,
		MicroVM: c.MicroVM,
		Kernel:  kernel.Source{Cache: c.Cache, File: c.MicroVMKernel, Debian: c.Debian, BootImage: runtime.BootImage},
	})
}

// LoadBuiltIns loads the built-in templates, whose images are in the cache, and the catalog of harnesses.
func (c Config) LoadBuiltIns() (*templates.BuiltIns, *catalog.Catalog, error) {
	harnesses, err := catalog.Load(c.Harnesses)
	if err != nil {
		return nil, nil, fmt.Errorf("harnesses: %w", err)
	}
	builtIns, err := templates.Load(builtin.Sources, image.Cache{Dir: c.Cache}, c.Debian, harnesses)
	if err != nil {
		return nil, nil, fmt.Errorf("load the built-in templates: %w", err)
	}
	return builtIns, harnesses, nil
}

// launchers says where a server's runners live.
type launchers struct {
	// host has the server's side of the runners' files. It also starts the runners, unless pods is set.
	host *local.Launcher
	// pods is set on Kubernetes.
	pods *kube.Launcher
}

// openPods connects to Kubernetes. It also makes host and builtIns use the installation's artifact cache, through which
// the replicas and the nodes share images and runtimes.
func openPods(
	ctx context.Context, config Config, replicaID string, host *local.Launcher, builtIns *templates.BuiltIns,
) (*kube.Launcher, error) {
	authority, err := config.installation().Authority()
	if err != nil {
		return nil, err
	}
	cache, err := config.installation().OpenArtifactCache(ctx)
	if err != nil {
		return nil, err
	}

	host.Artifacts = cache
	builtIns.UseArtifactCache(cache)
	if err := builtIns.Sync(ctx); err != nil {
		slog.Warn("cannot read the built-in templates yet", "error", err)
	}

	return kube.Open(ctx, kube.Options{
		Settings:     config.Cluster.Settings,
		Replica:      cmp.Or(replicaID, strings.ToLower(rand.Text())),
		Trial:        config.Cluster.Trial != nil,
		Authority:    authority,
		StartTimeout: config.StartTimeout,
		Host:         host,
		Dir:          config.Home,
	})
}

// active returns the launcher that starts the runners.
func (l launchers) active() launcher.Launcher {
	if l.pods != nil {
		return l.pods
	}
	return l.host
}

func (l launchers) setCallbacks(callbacks control.Callbacks) {
	l.host.FetchImage = callbacks.FetchImage
	if l.pods != nil {
		l.pods.OnNoRoom = callbacks.YieldWarmRunner
	}
}

func (l launchers) forgetImage(digest string) {
	if l.pods != nil {
		l.pods.EvictImage(digest)
	}
}

// pinRuntime uploads this release's runtime to the artifact cache, and retries until that succeeds or ctx ends. A later
// release needs the runtime to restore the checkpoints of the sandboxes that this release starts.
func pinRuntime(ctx context.Context, host *local.Launcher) {
	for host.UploadRuntime(ctx) != nil {
		select {
		case <-time.After(pinRetryInterval):
		case <-ctx.Done():
			return
		}
	}
}
