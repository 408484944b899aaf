//go:build slow

package cluster

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/host/bundle"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/launcher/kube"
	"github.com/paddock-run/paddock/internal/host/launcher/launchertest"
	"github.com/paddock-run/paddock/internal/host/launcher/local"
	"github.com/paddock-run/paddock/internal/server"
	"github.com/paddock-run/paddock/test/cluster/rig"
	"github.com/paddock-run/paddock/test/harness"
)

// testLauncher runs the shared launcher suite against the Kubernetes launcher, on the same nodes as the installation.
func testLauncher(t *testing.T, s *site) {
	for _, entry := range append([]string{"KUBECONFIG=" + s.Kubeconfig()}, s.S3.Env...) {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	installation := server.Installation{Storage: s.S3.URL, MasterKey: s.MasterKeyFile(t)}
	authority, err := installation.Authority()
	require.NoError(t, err)
	base, err := harness.Base()
	require.NoError(t, err)
	runtime, err := bundle.Unpack(harness.Cache())
	require.NoError(t, err)

	launchertest.Run(t, func() launcher.Launcher {
		host, err := local.New(local.Options{Dir: t.TempDir(), Cache: harness.Cache(), Runtime: runtime})
		require.NoError(t, err)
		host.Artifacts, err = installation.OpenArtifactCache(t.Context())
		require.NoError(t, err)
		launcher, err := kube.Open(t.Context(), kube.Options{
			Settings: kube.Settings{
				Installation: rig.Sandboxes + "/" + rig.Name,
				CPUShare:     0.01,
				MemoryShare:  0.1,
				MaxCPUs:      1,
				MaxMemory:    1 << 30,
				FenceTimeout: time.Minute,
			},
			Replica:      "suite",
			Trial:        true,
			Authority:    authority,
			StartTimeout: time.Minute,
			Host:         host,
			Dir:          t.TempDir(),
		})
		require.NoError(t, err)
		return launcher
	}, base)
}
