//go:build slow

// Package cluster tries Paddock on a real Kubernetes of two nodes.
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

// The parts share one cluster, and each leaves both nodes ready.
func TestCluster(t *testing.T) {
	c := rig.Start(t)
	defer c.ReportFailure(t)
	t.Run("rig", func(t *testing.T) { testRig(t, c) })
	r := c.Install(t)
	t.Run("chart", func(t *testing.T) { testChart(t, c, r) })
}
