//go:build slow

// Package cluster tries Paddock from its chart, with two replicas, on a real Kubernetes of two nodes.
package cluster

import (
	"os"
	"testing"

	"github.com/paddock-run/paddock/test/cluster/rig"
)

func TestMain(m *testing.M) {
	rig.Enter()
	os.Exit(m.Run())
}

// The parts share one installation. Each but the last leaves it whole, and can be run alone.
func TestCluster(t *testing.T) {
	s := install(t)
	for _, part := range []struct {
		name  string
		run   func(*testing.T, *site)
		short bool
	}{
		{"chart", testChart, true},
		{"selftest", testSelftest, true},
		{"launcher", testLauncher, false},
		{"templates", testTemplates, false},
		{"pools", testPools, false},
		{"credentials", testCredentials, true},
		{"orphans", testOrphans, false},
		{"pause", testPause, true},
		{"volumes", testVolumes, true},
		{"drain", testDrain, true},
		{"killed replica", testKilledReplica, true},
		{"database away", testDatabaseAway, false},
		{"storage away", testStorageAway, false},
		// It shortens the lease, which those before it need and those after it wait out.
		{"upgrade", testUpgrade, false},
		{"cut-off node", testCutOffNode, false},
		{"killed node", testKilledNode, false},
		{"e2e", testEndToEnd, false},
		{"records", testRecords, false},
		{"kinds", testKinds, false},
		{"restore", testRestore, false},
		{"migration", testMigration, false},
	} {
		t.Run(part.name, func(t *testing.T) {
			if testing.Short() && !part.short {
				t.Skip("it takes too long for -short; `make test-cluster` runs it")
			}
			defer s.ReportFailure(t)
			s.awaitWhole(t)
			part.run(t, s)
		})
	}
}
