//go:build slow

package cluster

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/cluster/rig"
	"github.com/paddock-run/paddock/test/harness"
)

// testMigration replaces the installation with a single-host installation that has been migrated to the cluster.
func testMigration(t *testing.T, s *site) {
	host := harness.Home(t, append([]string{"PADDOCK_POOL_SIZE=0"}, s.S3.Env...)...)
	require.NoError(t, host.Start())
	created, err := host.Client.Create(t.Context(), paddock.CreateRequest{})
	require.NoError(t, err)
	b := (&box{Sandbox: created, t: t, site: s}).startCounter()
	oldKey := host.Client.Endpoint().APIKey

	s.Helm(t, "uninstall", rig.Name, "--namespace", rig.Name)
	s.Database = s.Postgres.Database(t)
	storage := strings.Replace(s.S3.URL, "?", "-moved?", 1)
	for _, args := range [][]string{{"shutdown"}, {"migrate", "--database", s.Database, "--storage", storage}} {
		result := host.CLI(args...)
		require.Zero(t, result.Status, result.Stderr)
	}

	s.Await(t, "the uninstall to take the sandboxes' namespace", func() bool {
		return s.Kubectl(t, "get", "namespace", rig.Sandboxes, "--ignore-not-found") == ""
	})
	s.Kubectl(t, "create", "secret", "generic", "moved", "--namespace", rig.Name,
		"--from-file=master-key="+filepath.Join(host.Home, "master.key"), "--from-literal=operator-key="+s.APIKey)
	s.Upgrade(t, "{keys: {existingSecret: moved}, database: {url: '"+s.Database+"'}, storage: {url: '"+storage+"'}}")

	s.APIKey = oldKey
	s.client = s.clientOf(t, s.URL, time.Minute)
	s.awaitHealthy(t)
	b.Sandbox = s.client.Sandbox(created.ID)
	b.add(1, 2)
	require.Nil(t, b.info().Recovery)
	require.NotEmpty(t, b.pod().Spec.NodeName)
	require.Equal(t, "new", s.create(t, paddock.CreateRequest{}).sh("echo new"))
}
