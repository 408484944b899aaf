package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/internal/host/launcher/kube/devices"
	"github.com/paddock-run/paddock/internal/host/launcher/kube/node"
	"github.com/paddock-run/paddock/internal/host/launcher/kube/pod"
	"github.com/paddock-run/paddock/internal/host/launcher/kube/seccomp"
	"github.com/paddock-run/paddock/internal/server"
	"github.com/paddock-run/paddock/internal/wire/mtls"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

type clusterSettings struct {
	maxMemory paddock.Size
	lease     paddock.Duration
}

func (s *clusterSettings) register(flags *pflag.FlagSet, config *server.Config) {
	c := &config.Cluster
	s.maxMemory = 32 * paddock.GiB
	s.lease = paddock.Minute
	flags.StringVar(&config.Database, "database", "", "keep the records in the PostgreSQL at this `URL` (default SQLite in the home)")
	flags.StringVar(&config.OperatorKey, "operator-key", "", "the `file` of an API key that is to have every scope")
	flags.StringVar(&c.Installation, "kubernetes", "", "run sandboxes as pods, from the chart's templates at this `NAMESPACE/NAME`")
	flags.StringVar(&c.ReplicaAddress, "replica-address", "", "the `IP:PORT` at which the other replicas reach this one")
	flags.Float64Var(&c.CPUShare, "pod-cpu-share", 0.1, "the `share` of a sandbox's CPUs that its pod requests")
	flags.Float64Var(&c.MemoryShare, "pod-memory-share", 0.5, "the `share` of its memory")
	flags.Float64Var(&c.MaxCPUs, "pod-max-cpus", 8, "the most `CPUs` that a sandbox in a pod may have")
	flags.Var(sizeFlag(&s.maxMemory), "pod-max-memory", "the most memory")
	flags.Var(durationFlag(&s.lease), "pod-lease", "how long a pod keeps its network with no word from a server, and so how long a lost one is waited for")
}

func (s *clusterSettings) apply(config *server.Config) error {
	c := &config.Cluster
	c.MaxMemory = int64(s.maxMemory)
	c.FenceTimeout = time.Duration(s.lease)
	namespace, name, _ := strings.Cut(c.Installation, "/")
	host, _, _ := net.SplitHostPort(c.ReplicaAddress)
	switch ip, err := netip.ParseAddr(host); {
	case c.Installation == "" && c.ReplicaAddress == "":
		return nil
	case namespace == "" || name == "":
		return errors.New("kubernetes: it is NAMESPACE/NAME, and replica-address goes with it; the Helm chart sets both")
	case config.Database == "" || !strings.HasPrefix(config.Storage, "s3://") || config.MasterKey == "":
		return errors.New("kubernetes: replicas must share their records, storage and key; set database, an s3:// storage and master-key too")
	case err != nil || ip.IsUnspecified():
		return fmt.Errorf("replica-address: %q is not one that others can reach; write the pod's own, like 10.0.0.7:8701", c.ReplicaAddress)
	case !(c.CPUShare > 0 && c.CPUShare <= 1 && c.MemoryShare > 0 && c.MemoryShare <= 1 && c.MaxCPUs > 0) || c.MaxMemory <= 0:
		return errors.New("pod-cpu-share and pod-memory-share must be above 0 and at most 1, and pod-max-cpus and pod-max-memory above 0")
	case c.FenceTimeout < 15*time.Second:
		return errors.New("pod-lease must be at least 15s, or a pod would lose its network whenever a replica died")
	}
	return nil
}

// inPod is a command that the chart runs, and that answers control.
func inPod(use, short string, serve func(context.Context, net.Listener, *mtls.Identity, server.Config) error) *cobra.Command {
	cmd := localCommand(use, short, 0, 0, func(ctx context.Context, _ []string) error {
		identity, err := mtls.Load()
		if err != nil {
			return err
		}
		config, err := newSettings().resolve()
		if err != nil {
			return err
		}
		listener, err := mtls.Listen(ctx, fmt.Sprint(":", pod.Port))
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(ctx, endingSignals...)
		defer stop()
		return serve(ctx, listener, identity, config)
	})
	cmd.Hidden = true
	return cmd
}

// podDir is where the chart mounts a pod's own folder, and a node's cache.
const podDir = "/var/lib/paddock"

func podCommand() *cobra.Command {
	return inPod("pod", "Be the first process of a sandbox's pod", func(ctx context.Context, listener net.Listener, identity *mtls.Identity, config server.Config) error {
		return pod.Serve(context.WithoutCancel(ctx), listener, pod.Config{
			Dir: podDir, Parts: pod.PartsDir, Identity: identity, MicroVM: config.MicroVM, Kernel: config.MicroVMKernel, Evicted: ctx.Done(),
		})
	})
}

func nodeCommand() *cobra.Command {
	return inPod("node", "Keep a node's cache, and offer its devices to pods", func(ctx context.Context, listener net.Listener, identity *mtls.Identity, _ server.Config) error {
		size := 50 * paddock.GiB
		if text := os.Getenv("PADDOCK_NODE_CACHE_SIZE"); text != "" {
			if err := sizeFlag(&size).Set(text); err != nil {
				return fmt.Errorf("PADDOCK_NODE_CACHE_SIZE: %w", err)
			}
		}
		if err := seccomp.Install("/kubelet/seccomp"); err != nil {
			return err
		}
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return devices.Serve(ctx, "/kubelet/device-plugins") })
		group.Go(func() error { return (&node.Cache{Dir: podDir, Size: int64(size)}).Serve(ctx, listener, identity) })
		return group.Wait()
	})
}

func uploadTemplates() *cobra.Command {
	var to server.Installation
	cmd := localCommand("upload NAME...", "Give a cluster built-in templates that this machine has built", 1, many, func(ctx context.Context, names []string) error {
		if !strings.HasPrefix(to.Storage, "s3://") || to.MasterKey == "" {
			return usagef("give the cluster's --storage, which is an s3:// URL, and its --master-key")
		}
		config, err := newSettings().resolve()
		if err != nil {
			return err
		}
		builtIns, _, loadErr := config.LoadBuiltIns()
		shelf, err := to.OpenArtifactCache(ctx)
		for err = cmp.Or(loadErr, err); err == nil && len(names) > 0; names = names[1:] {
			err = builtIns.Upload(ctx, shelf, names[0])
		}
		return err
	})
	cmd.Long = cmd.Short + ".\nIt is for a cluster that cannot reach Debian's archive. This executable must be the cluster's release, on the same kind of CPU."
	cmd.Flags().StringVar(&to.Storage, "storage", "", "the `URL` of the cluster's bucket")
	cmd.Flags().StringVar(&to.MasterKey, "master-key", "", "the `file` of its master key")
	return cmd
}
