//go:build slow

package cluster

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	core "k8s.io/api/core/v1"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/cluster/rig"
)

// warmPods counts the pods in the warm pools. It returns -1 while any pool is still filling.
func (s *site) warmPods(t *testing.T) (n int) {
	t.Helper()
	info, err := s.client.Server(t.Context())
	require.NoError(t, err)
	for _, pool := range info.Pools {
		n += pool.Ready
		if pool.Ready != pool.Size {
			return -1
		}
	}
	return n
}

func testPools(t *testing.T, s *site) {
	b := s.create(t, paddock.CreateRequest{})
	for _, replica := range s.replicas(t) {
		s.Await(t, "the pools to fill", func() bool { return s.warmPods(t) > 0 })
		waiting := names(s.pods(t, "sandbox"))
		b = s.createOn(t, s.direct(t, replica, -1), paddock.CreateRequest{})
		require.Contains(t, waiting, b.pod().Name, "its pod was there before it was asked for")
		require.Equal(t, b.ID, b.sh("hostname"))
	}

	p := b.pod()
	limits := p.Spec.Containers[0].Resources.Limits
	requests := p.Spec.Containers[0].Resources.Requests
	require.InDelta(t, b.CPUs, limits.Cpu().AsApproximateFloat64(), 0.001)
	require.InDelta(t, b.CPUs/100, requests.Cpu().AsApproximateFloat64(), 0.002)
	require.Greater(t, limits.Memory().Value(), int64(b.Memory))
	require.Less(t, requests.Memory().Value(), int64(b.Memory))

	require.NoError(t, b.Delete(t.Context()))
	s.Await(t, "its pod and its identity to go", func() bool {
		return s.Kubectl(t, "get", "pods,secrets", p.Name, "--namespace", rig.Sandboxes, "--ignore-not-found") == ""
	})
}

// An orphan is the pod left behind by a replica that dies after creating a pod and before recording it.
func testOrphans(t *testing.T, s *site) {
	b := s.create(t, paddock.CreateRequest{}).startCounter()
	for _, pod := range [][2]string{{"neighbour", "another"}, {"orphan", rig.Name}} {
		s.Apply(t, fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata:
  name: %s
  namespace: %s
  labels: {paddock.run/installation: %s, paddock.run/role: sandbox, paddock.run/replica: gone}
spec: {terminationGracePeriodSeconds: 0, containers: [{name: sandbox, image: %q}]}`,
			pod[0], rig.Sandboxes, pod[1], rig.Busybox))
	}
	defer s.Kubectl(t, "delete", "pod", "neighbour", "--namespace", rig.Sandboxes, "--ignore-not-found")
	s.Await(t, "the orphan to be collected", func() bool { return !s.hasPod(t, "orphan") })
	require.True(t, slices.ContainsFunc(s.pods(t, "sandbox"), func(p core.Pod) bool {
		return p.Name == "neighbour" && p.DeletionTimestamp == nil
	}))
	b.add(1, 2)
	b.requireUndisturbed()
}
