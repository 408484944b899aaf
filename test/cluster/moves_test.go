//go:build slow

package cluster

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// move pauses the sandbox through one replica, and resumes it on the other node through the other replica.
func (b *box) move() {
	b.t.Helper()
	before := b.pod()
	replicas := b.site.replicas(b.t)
	require.NoError(b.t, errOf(b.site.direct(b.t, replicas[0], -1).Sandbox(b.ID).Pause(b.t.Context())))
	b.site.Await(b.t, "a paused sandbox's pod to go", func() bool { return !b.site.hasPod(b.t, before.Name) })
	uncordon := b.site.Node(b.t, before.Spec.NodeName).Cordon(b.t)
	defer uncordon()
	resumed, err := b.site.direct(b.t, replicas[1], -1).Sandbox(b.ID).Resume(b.t.Context(), paddock.ResumeRequest{})
	require.NoError(b.t, err)
	require.Nil(b.t, resumed.Recovery)
	require.NotEqual(b.t, before.Spec.NodeName, b.node().Name)
}

func testPause(t *testing.T, s *site) {
	b := s.create(t, paddock.CreateRequest{}).startCounter()
	sum := b.sh("head -c3m /dev/urandom >f; sha1sum f")
	b.move()
	b.add(1, 2)
	require.Equal(t, sum, b.sh("sha1sum f"))
}

func testVolumes(t *testing.T, s *site) {
	volume, err := s.client.CreateVolume(t.Context(), paddock.VolumeRequest{Name: "data"})
	require.NoError(t, err)
	mounting := paddock.CreateRequest{Volumes: []paddock.Mount{{Volume: volume.ID, Path: "/data"}}}
	require.NoError(t, errOf(s.client.VolumeFiles(volume.ID).Write(t.Context(), "/log", []byte("outside\n"))))

	writer := s.create(t, mounting)
	for _, replica := range s.replicas(t) {
		require.Equal(t, "volume_in_use", paddock.ErrorCode(errOf(s.direct(t, replica, -1).Create(t.Context(), mounting))))
	}
	holder := writer.background("sh", "-c",
		"exec >>/data/log; echo before; until [ -e /tmp/go ]; do sleep 0.1; done; echo after")
	sum := writer.sh("head -c3m /dev/urandom >/data/f; until grep -q before /data/log; do sleep 0.05; done; " +
		"sha1sum /data/f")
	writer.move()
	writer.sh("touch /tmp/go")
	require.NoError(t, errOf(holder.Wait(t.Context())))
	for _, replica := range s.replicas(t) {
		log, err := s.direct(t, replica, -1).VolumeFiles(volume.ID).Read(t.Context(), "/log")
		require.NoError(t, err)
		require.Equal(t, "outside\nbefore\nafter\n", string(log), "a file stayed open from one node to the other")
	}

	node := writer.node()
	writer.sh("echo last >>/data/log")
	require.NoError(t, writer.Delete(t.Context()))
	node.Cordon(t)
	reader := s.create(t, mounting)
	require.NotEqual(t, node.Name, reader.node().Name)
	require.Equal(t, "last\n"+sum, reader.sh("tail -n1 /data/log; sha1sum /data/f"))
}

func testDrain(t *testing.T, s *site) {
	b, _ := s.createCalling(t)
	b.add(1, 2)
	b.sh("echo unsaved >f")
	before := b.pod()
	s.Node(t, before.Spec.NodeName).Cordon(t)
	s.Kubectl(t, "drain", before.Spec.NodeName, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout=2m")

	require.Nil(t, b.awaitEpoch(b.Epoch+1).Recovery)
	after := b.pod()
	require.NotEqual(t, before.Spec.NodeName, after.Spec.NodeName)
	b.add(1, 3)
	require.Equal(t, "unsaved", b.sh("cat f"))
	b.awaitCalls()
	require.Equal(t, []string{before.Status.PodIP, after.Status.PodIP}, slices.Compact(b.calls()))
}
