//go:build slow

package cluster

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// testMicroVMsAndGPUs uses emulated microVMs, and a GPU that is only a name in the settings.
func testMicroVMsAndGPUs(t *testing.T, s *site) {
	s.Import(t, filepath.Join(harness.Root(), ".build", "image-microvm.tar"))
	s.Upgrade(t, "{microvm: {enabled: true, accel: tcg, image: 'localhost/paddock-microvm:dev'}, "+
		"settings: {gpu: [stand-in-0]}}")
	s.AwaitReady(t)
	s.awaitHealthy(t)

	t.Run("a microVM moves with its memory", func(t *testing.T) {
		b := s.create(t, paddock.CreateRequest{Isolation: "microvm"}).startCounter()
		require.Equal(t, "qemu_emulated", b.Wall)
		b.move()
		b.add(1, 2)
	})

	t.Run("a GPU lease copies files in and out", func(t *testing.T) {
		b := s.create(t, paddock.CreateRequest{})
		b.sh("echo carried >in")
		cli := filepath.Join(harness.Root(), "bin", "paddock")
		s.Run(t, "env", append(s.Release.Env(), cli, "gpu", "run", b.ID, "--out", "out", "--", "cp", "in", "out")...)
		require.Equal(t, "carried", b.sh("cat out"))
	})
}
