package settings

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/server"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// clusterSettings cover a server that runs as one replica on Kubernetes.
type clusterSettings struct {
	podMaxMemory    paddock.Size
	podFenceTimeout paddock.Duration
}

func (s *clusterSettings) register(flags *pflag.FlagSet, config *server.Config) {
	s.podMaxMemory = 32 * paddock.GiB
	s.podFenceTimeout = paddock.Minute

	cluster := &config.Cluster
	flags.StringVar(&config.Database, "database", "",
		"use the PostgreSQL database at this `URL` (default SQLite in the home)")
	flags.StringVar(&config.OperatorKey, "operator-key", "", "a `file` with an API key that is given every scope")
	flags.StringVar(&cluster.Installation, "kubernetes", "",
		"run sandboxes as pods, using the pod templates that the Helm chart installed at `NAMESPACE/NAME`")
	flags.StringVar(&cluster.ReplicaAddress, "replica-address", "", "the `IP:PORT` at which other replicas reach this one")
	flags.Float64Var(&cluster.CPUShare, "pod-cpu-share", 0.1, "the `fraction` of a sandbox's CPUs that its pod requests")
	flags.Float64Var(&cluster.MemoryShare, "pod-memory-share", 0.5,
		"the `fraction` of a sandbox's memory that its pod requests")
	flags.Float64Var(&cluster.MaxCPUs, "pod-max-cpus", 8, "maximum `CPUs` for a sandbox in a pod")
	flags.Var(cmdline.Size(&s.podMaxMemory), "pod-max-memory", "maximum memory for a sandbox in a pod")
	flags.Var(cmdline.Duration(&s.podFenceTimeout), "pod-lease",
		"how long a pod keeps its network without hearing from a server, and so how long a lost pod is waited for")
}

func (s *clusterSettings) apply(config *server.Config) error {
	cluster := &config.Cluster
	cluster.MaxMemory = int64(s.podMaxMemory)
	cluster.FenceTimeout = time.Duration(s.podFenceTimeout)
	if cluster.Installation == "" && cluster.ReplicaAddress == "" {
		return nil
	}

	namespace, name, _ := strings.Cut(cluster.Installation, "/")
	if namespace == "" || name == "" {
		return errors.New("kubernetes must be NAMESPACE/NAME, and be set together with replica-address; " +
			"the Helm chart sets both")
	}
	if config.Database == "" || !strings.HasPrefix(config.Storage, "s3://") || config.MasterKey == "" {
		return errors.New("kubernetes: replicas must share their records, storage and master key; " +
			"also set database, master-key and an s3:// storage")
	}
	if !isReachableAddress(cluster.ReplicaAddress) {
		return fmt.Errorf("replica-address: other replicas cannot reach %q; use the pod's own address, like 10.0.0.7:8701",
			cluster.ReplicaAddress)
	}

	validLimits := cluster.MaxCPUs > 0 && cluster.MaxMemory > 0
	if !isFraction(cluster.CPUShare) || !isFraction(cluster.MemoryShare) || !validLimits {
		return errors.New("pod-cpu-share and pod-memory-share must be above 0 and at most 1, " +
			"and pod-max-cpus and pod-max-memory above 0")
	}
	if cluster.FenceTimeout < 15*time.Second {
		return errors.New("pod-lease must be at least 15s, or pods would lose their network whenever a replica died")
	}
	return nil
}

func isReachableAddress(address string) bool {
	host, _, _ := net.SplitHostPort(address) // a bad address leaves host empty
	ip, err := netip.ParseAddr(host)
	return err == nil && !ip.IsUnspecified()
}

func isFraction(share float64) bool { return share > 0 && share <= 1 }
