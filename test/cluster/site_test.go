//go:build slow

package cluster

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	core "k8s.io/api/core/v1"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/cluster/rig"
)

// site is a Kubernetes cluster with Paddock installed.
type site struct {
	*rig.Cluster
	*rig.Release

	// client calls the Service.
	client  *paddock.Client
	witness *witness
}

func install(t *testing.T) *site {
	t.Helper()
	s := &site{Cluster: rig.Start(t), witness: newWitness(t)}
	// The nodes may have two CPUs each, and must have room for many sandboxes that are mostly idle.
	s.Release = s.Install(t, fmt.Sprintf(`
control: {preStopSeconds: 2}
sandboxes: {cpuShare: 0.01}
settings: {pool-size: 1, resolve: [%q]}`, s.witness.override()))
	s.Upload(t, "base")
	s.client = s.clientOf(t, s.URL, 2*time.Minute)
	return s
}

// clientOf returns a client that opens a new connection for each call, so that the Service spreads a test's calls over
// the replicas. A negative retryFor turns retries off.
func (s *site) clientOf(t *testing.T, url string, retryFor time.Duration) *paddock.Client {
	t.Helper()
	// Like a load balancer, the dialer quickly abandons a node that has gone silent.
	dialer := net.Dialer{
		Timeout:         time.Second,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 2 * time.Second, Interval: time.Second, Count: 5},
	}
	transport := &http.Transport{DisableKeepAlives: true, DialContext: dialer.DialContext}
	client, err := paddock.NewClient(paddock.Options{
		URL:        url,
		APIKey:     s.APIKey,
		RetryFor:   retryFor,
		HTTPClient: &http.Client{Transport: transport},
	})
	require.NoError(t, err)
	return client
}

// direct returns a client that bypasses the Service and calls one replica.
func (s *site) direct(t *testing.T, replica core.Pod, retryFor time.Duration) *paddock.Client {
	t.Helper()
	return s.clientOf(t, "http://"+replica.Status.PodIP+":8700", retryFor)
}

func (s *site) pods(t *testing.T, role string) []core.Pod {
	t.Helper()
	listing := s.Kubectl(t, "get", "pods", "--all-namespaces", "--output=json", "--selector=paddock.run/role="+role)
	var list core.PodList
	require.NoError(t, json.Unmarshal([]byte(listing), &list))
	return list.Items
}

func (s *site) replicas(t *testing.T) []core.Pod { return s.pods(t, "control") }

func (s *site) hasPod(t *testing.T, name string) bool {
	return slices.Contains(names(s.pods(t, "sandbox")), name)
}

func names(pods []core.Pod) (all []string) {
	for _, p := range pods {
		all = append(all, p.Name)
	}
	return all
}

func serving(p core.Pod) bool {
	ready := func(c core.PodCondition) bool { return c.Type == core.PodReady && c.Status == core.ConditionTrue }
	return p.DeletionTimestamp == nil && slices.ContainsFunc(p.Status.Conditions, ready)
}

// awaitHealthy waits until each node has a cache pod and one replica, and both replicas answer.
func (s *site) awaitHealthy(t *testing.T) {
	t.Helper()
	s.Await(t, "a replica and a cache on each node", func() bool {
		replicas := s.replicas(t)
		all := append(s.pods(t, "node"), replicas...)
		if len(replicas) != 2 || len(all) != 4 || slices.ContainsFunc(all, func(p core.Pod) bool { return !serving(p) }) {
			return false
		}
		// Kubernetes does not move a replica back after a drain.
		if replicas[0].Spec.NodeName == replicas[1].Spec.NodeName {
			s.Kubectl(t, "delete", "pod", "--namespace", rig.Name, replicas[0].Name, "--wait=false")
			return false
		}
		return errOf(s.direct(t, replicas[0], -1).Me(t.Context())) == nil &&
			errOf(s.direct(t, replicas[1], -1).Me(t.Context())) == nil &&
			errOf(s.client.Me(t.Context())) == nil
	})
}

// errOf drops a call's result and keeps its error.
func errOf[T any](_ T, err error) error { return err }

// undoOnce returns a function that undoes an injected fault. If the test fails before calling the function, the test's
// cleanup calls it.
func undoOnce(t *testing.T, undo func()) func() {
	t.Helper()
	undo = sync.OnceFunc(undo)
	t.Cleanup(undo)
	return undo
}

// processesOf returns the /proc directories, on the node, of a pod's processes.
func processesOf(t *testing.T, node *rig.Node, p core.Pod) []string {
	t.Helper()
	files := node.Run(t, fmt.Sprintf("grep -ls %s /proc/[0-9]*/cgroup || true", p.UID))
	return strings.Fields(strings.ReplaceAll(files, "/cgroup", ""))
}
