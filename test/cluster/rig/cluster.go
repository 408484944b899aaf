package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// Cluster is a Kubernetes control plane in the hub, and its nodes. The hub can reach every pod and every Service.
type Cluster struct {
	// Dir holds all of the cluster's files. Each component's log is in its logs subdirectory.
	Dir   string
	Nodes []*Node

	// gateway is the node through which the hub reaches Services.
	gateway *Node
}

// Start starts the cluster and waits until both nodes accept pods. A hub can only have one cluster, so subtests must
// share it.
func Start(t *testing.T) *Cluster {
	t.Helper()
	c := &Cluster{Dir: os.Getenv(dirVariable)}
	require.NotEmpty(t, c.Dir, "call rig.Enter in TestMain")
	require.NoFileExists(t, c.Kubeconfig(), "this hub has had its cluster")
	for _, program := range []string{"kubelet", "containerd", "helm", "nft", "ip"} {
		err := c.Command("sh", "-c", "command -v "+program).Run()
		require.NoError(t, err, "there is no %s; `make cluster-tools` installs it", program)
	}

	for number := 1; number <= 2; number++ {
		c.Nodes = append(c.Nodes, &Node{
			Name:    fmt.Sprint("node", number),
			Address: fmt.Sprint("10.77.0.1", number),
			cluster: c,
			number:  number,
		})
	}
	credentials := c.writeCredentials(t)
	c.startAPI(t)
	defer c.ReportFailure(t)
	t.Cleanup(func() {
		for _, n := range c.Nodes {
			if n.initProcess != nil {
				kill(n.initProcess)
			}
		}
	})

	for _, n := range c.Nodes {
		n.boot(t)
	}
	c.Import(t, busybox(t))
	c.startControllers(t, credentials)
	c.Await(t, "the nodes to take pods", func() bool {
		return c.Get("{range .items[*]}{.metadata.name}{.spec.taints} {end}", "nodes") == "node1 node2" &&
			c.Get("{.metadata.name}", "serviceaccount", "default") != ""
	})
	return c
}

func (c *Cluster) path(name string) string { return filepath.Join(c.Dir, name) }

// Kubeconfig returns the path of an administrator's kubeconfig file.
func (c *Cluster) Kubeconfig() string { return c.path("kubeconfig") }

// Node returns the node that has the given name in a pod's spec.
func (c *Cluster) Node(t *testing.T, name string) *Node {
	t.Helper()
	i := slices.IndexFunc(c.Nodes, func(n *Node) bool { return n.Name == name })
	require.GreaterOrEqual(t, i, 0, "there is no node %q", name)
	return c.Nodes[i]
}

// routeServices routes Service addresses through a reachable node, as a load balancer would. It only switches nodes
// when it must, because switching breaks connections.
func (c *Cluster) routeServices(t *testing.T) {
	t.Helper()
	for _, n := range c.Nodes {
		if n.joined && (c.gateway == nil || !c.gateway.joined) {
			c.Run(t, "ip", "route", "replace", services, "via", n.Address)
			c.gateway = n
		}
	}
}
