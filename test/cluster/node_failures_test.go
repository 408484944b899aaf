//go:build slow

package cluster

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// requireRecoveredFrom waits for the sandbox to recover from the snapshot on another node. Its counter must have been 2
// at the snapshot and 3 when the node was lost.
func (b *box) requireRecoveredFrom(snap *paddock.SnapshotInfo, lostNode string) {
	b.t.Helper()
	recovery := b.awaitEpoch(b.Epoch + 1).Recovery
	require.NotNil(b.t, recovery)
	require.Equal(b.t, []any{snap.ID, true}, []any{recovery.Snapshot, recovery.Memory}, recovery.Lost)
	require.Contains(b.t, recovery.Cause, lostNode)
	require.NotEqual(b.t, lostNode, b.node().Name)
	b.add(0, 2)
}

func testKilledNode(t *testing.T, s *site) {
	paused := s.create(t, paddock.CreateRequest{}).startCounter()
	paused.pause()
	b := s.create(t, paddock.CreateRequest{}).startCounter()
	b.add(1, 2)
	snap := b.snapshot()
	b.add(1, 3)
	old := b.pod()
	node := b.node()

	node.Kill(t)
	restart := undoOnce(t, func() { node.Start(t) })
	b.requireRecoveredFrom(snap, node.Name)
	paused.add(1, 2)
	require.Equal(t, "new", s.create(t, paddock.CreateRequest{}).sh("echo new"))

	restart()
	s.Await(t, "the lost pod to be collected", func() bool { return !s.hasPod(t, old.Name) })
	b.add(1, 3)
}

// The cut-off node still has a replica and can still reach the witness, so only the pod's fence stops the old copy of
// the sandbox from acting.
func testCutOffNode(t *testing.T, s *site) {
	b, _ := s.createCalling(t)
	b.add(1, 2)
	snap := b.snapshot()
	b.add(1, 3)
	old := b.pod()
	node := b.node()

	node.Cut(t, s.witness.port)
	join := undoOnce(t, func() { node.Join(t) })
	b.awaitCalls()
	require.Equal(t, []string{old.Status.PodIP}, slices.Compact(b.calls()), "the old copy can reach the witness")
	b.requireRecoveredFrom(snap, node.Name)
	b.awaitCalls()
	require.NotEmpty(t, processesOf(t, node, old), "the old copy is still there")

	join()
	s.Await(t, "the old copy to be collected", func() bool {
		return !s.hasPod(t, old.Name) && len(processesOf(t, node, old)) == 0
	})
	b.add(1, 3)
	require.Equal(t, []string{old.Status.PodIP, b.pod().Status.PodIP}, slices.Compact(b.calls()),
		"the old copy never acted after the new one had")
}
