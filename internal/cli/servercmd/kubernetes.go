package servercmd

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/signal"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/settings"
	"github.com/paddock-run/paddock/internal/host/launcher/kube/devices"
	"github.com/paddock-run/paddock/internal/host/launcher/kube/node"
	"github.com/paddock-run/paddock/internal/host/launcher/kube/pod"
	"github.com/paddock-run/paddock/internal/host/launcher/kube/seccomp"
	"github.com/paddock-run/paddock/internal/server"
	"github.com/paddock-run/paddock/internal/wire/mtls"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	// podDataDir is where the Helm chart mounts a sandbox pod's working directory, and a node pod's cache.
	podDataDir = "/var/lib/paddock"

	defaultNodeCacheSize = 50 * paddock.GiB
)

// PodCommands returns the hidden commands that the Helm chart runs in pods.
func PodCommands() []*cobra.Command {
	return []*cobra.Command{
		newPodCommand("pod", "Run as the first process of a sandbox's pod", serveSandboxPod),
		newPodCommand("node", "Manage a node's cache and offer its devices to pods", serveNode),
	}
}

// podService answers the server's calls on listener, until a signal cancels ctx.
type podService func(ctx context.Context, listener net.Listener, identity *mtls.Identity, config server.Config) error

func newPodCommand(name, summary string, serve podService) *cobra.Command {
	return &cobra.Command{
		Use:    name,
		Short:  summary,
		Hidden: true,
		Args:   cmdline.Exactly(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			identity, err := mtls.Load()
			if err != nil {
				return err
			}
			config, err := settings.Load()
			if err != nil {
				return err
			}
			listener, err := mtls.Listen(cmd.Context(), fmt.Sprint(":", pod.Port))
			if err != nil {
				return err
			}

			ctx, stop := signal.NotifyContext(cmd.Context(), exit.Signals...)
			defer stop()
			return serve(ctx, listener, identity, config)
		},
	}
}

// serveSandboxPod keeps serving after a signal, which means an eviction, so that the server can move the sandbox.
func serveSandboxPod(ctx context.Context, listener net.Listener, identity *mtls.Identity, config server.Config) error {
	return pod.Serve(context.WithoutCancel(ctx), listener, pod.Config{
		Dir:      podDataDir,
		Parts:    pod.PartsDir,
		Identity: identity,
		MicroVM:  config.MicroVM,
		Kernel:   config.MicroVMKernel,
		Evicted:  ctx.Done(),
	})
}

func serveNode(ctx context.Context, listener net.Listener, identity *mtls.Identity, _ server.Config) error {
	cacheSize := defaultNodeCacheSize
	if text := os.Getenv("PADDOCK_NODE_CACHE_SIZE"); text != "" {
		if err := cacheSize.UnmarshalText([]byte(text)); err != nil {
			return fmt.Errorf("PADDOCK_NODE_CACHE_SIZE: %w", err)
		}
	}
	if err := seccomp.Install("/kubelet/seccomp"); err != nil {
		return err
	}

	cache := &node.Cache{Dir: podDataDir, Size: int64(cacheSize)}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return devices.Serve(ctx, "/kubelet/device-plugins") })
	group.Go(func() error { return cache.Serve(ctx, listener, identity) })
	if err := group.Wait(); err != nil {
		return fmt.Errorf("serve the node: %w", err)
	}
	return nil
}
