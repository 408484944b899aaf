//go:build slow

// Package cluster tests Paddock as its Helm chart installs it, with two replicas on a real two-node Kubernetes.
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

// The parts share one installation, and each can be run alone. Every part except the last leaves the installation
// healthy.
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
		{"database away", testDatabaseOutage, false},
		{"storage away", testStorageOutage, false},
		// The upgrade shortens the fence timeout. The parts before it need the long timeout, and the parts after it wait for
		// the timeout to expire.
		{"upgrade", testUpgrade, false},
		{"cut-off node", testCutOffNode, false},
		{"killed node", testKilledNode, false},
		{"e2e", testEndToEnd, false},
		{"records", testRecords, false},
		{"kinds", testMicroVMsAndGPUs, false},
		{"restore", testRestore, false},
		{"migration", testMigration, false},
	} {
		t.Run(part.name, func(t *testing.T) {
			if testing.Short() && !part.short {
				t.Skip("it takes too long for -short; `make test-cluster` runs it")
			}
			defer s.ReportFailure(t)
			s.awaitHealthy(t)
			part.run(t, s)
		})
	}
}
