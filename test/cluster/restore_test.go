//go:build slow

package cluster

import (
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/cluster/rig"
	"github.com/paddock-run/paddock/test/harness"
)

// testRestore restores a database backup as the manual describes. The bucket has lost nothing since the backup.
func testRestore(t *testing.T, s *site) {
	postgres := func(program string, args ...string) {
		result := harness.Run(s.Postgres.Command(program, args...))
		require.Zero(t, result.Status, result.Stderr)
	}
	paused := s.create(t, paddock.CreateRequest{}).startCounter()
	running := s.create(t, paddock.CreateRequest{}).startCounter()
	paused.pause()
	running.add(1, 2)
	snap := running.snapshot()
	postgres("pg_dump", "--format=custom", "--file=backup", s.Database)
	running.add(1, 3)
	running.snapshot()
	later := s.create(t, paddock.CreateRequest{})

	s.Kubectl(t, "scale", "--namespace", rig.Name, "deployment/"+rig.Name, "--replicas=0")
	s.Await(t, "the replicas to stop", func() bool { return len(s.replicas(t)) == 0 })
	s.Kubectl(t, "delete", "pods", "--namespace", rig.Sandboxes, "--selector=paddock.run/role=sandbox", "--grace-period=1")
	s.Database = s.Postgres.Database(t)
	postgres("pg_restore", "--no-owner", "--exit-on-error", "--dbname="+s.Database, "backup")
	s.Upgrade(t, "database: {url: '"+s.Database+"'}")
	s.awaitHealthy(t)

	paused.add(1, 2)
	require.Nil(t, paused.info().Recovery)
	recovery := running.awaitEpoch(running.Epoch + 1).Recovery
	require.NotNil(t, recovery)
	require.Equal(t, []any{snap.ID, true}, []any{recovery.Snapshot, recovery.Memory}, recovery.Lost)
	running.add(0, 2)
	require.Equal(t, "sandbox_not_found", paddock.ErrorCode(errOf(later.Info(t.Context()))))
	s.requireIntact(t)
}
