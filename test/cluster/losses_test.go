//go:build slow

package cluster

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// requireBackFrom waits for a sandbox whose counter was 2 at a snapshot, and 3 when its node was lost.
func (b *box) requireBackFrom(snap *paddock.SnapshotInfo, lost string) {
	b.t.Helper()
	recovery := b.awaitEpoch(b.Epoch + 1).Recovery
	require.NotNil(b.t, recovery)
	require.Equal(b.t, []any{snap.ID, true}, []any{recovery.Snapshot, recovery.Memory}, recovery.Lost)
	require.Contains(b.t, recovery.Cause, lost)
	require.NotEqual(b.t, lost, b.node().Name)
	b.add(0, 2)
}

func testKilledNode(t *testing.T, s *site) {
	paused := s.create(t, paddock.CreateRequest{}).count()
	paused.pause()
	b := s.create(t, paddock.CreateRequest{}).count()
	b.add(1, 2)
	snap := b.snapshot()
	b.add(1, 3)
	old := b.pod()
	node := b.node()

	node.Kill(t)
	restart := once(t, func() { node.Start(t) })
	b.requireBackFrom(snap, node.Name)
	paused.add(1, 2)
	require.Equal(t, "new", s.create(t, paddock.CreateRequest{}).sh("echo new"))

	restart()
	s.Await(t, "the lost pod to be collected", func() bool { return !s.hasPod(t, old.Name) })
	b.add(1, 3)
}

// The node keeps a replica, and its way to the witness. So nothing but the lease keeps the old copy from acting.
func testCutOffNode(t *testing.T, s *site) {
	b, _ := s.createCalling(t)
	b.add(1, 2)
	snap := b.snapshot()
	b.add(1, 3)
	old := b.pod()
	node := b.node()

	node.Cut(t, s.witness.port)
	join := once(t, func() { node.Join(t) })
	b.awaitCalls()
	require.Equal(t, []string{old.Status.PodIP}, slices.Compact(b.calls()), "the old copy can reach the witness")
	b.requireBackFrom(snap, node.Name)
	b.awaitCalls()
	require.NotEmpty(t, processesOf(t, node, old), "the old copy is still there")

	join()
	s.Await(
		t,
		"the old copy to be collected",
		func() bool { return !s.hasPod(t, old.Name) && len(processesOf(t, node, old)) == 0 },
	)
	b.add(1, 3)
	require.Equal(
		t,
		[]string{old.Status.PodIP, b.pod().Status.PodIP},
		slices.Compact(b.calls()),
		"the old copy never acted after the new one had",
	)
}
