package rig

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

//go:embed node.sh
var nodeScript string

// Node is a simulated machine that runs containerd, a kubelet and kube-proxy.
type Node struct {
	Name, Address string

	cluster *Cluster
	number  int
	// initProcess is the node's PID 1, or nil while the node is down.
	initProcess *exec.Cmd
	// joined is true while the node is connected to the hub.
	joined bool
}

// Path returns the hub's path to a file that the node has under /var, as in Path("lib/kubelet").
func (n *Node) Path(name string) string { return filepath.Join(n.cluster.Dir, n.Name, name) }

// boot starts the node and waits until containerd answers.
func (n *Node) boot(t *testing.T) {
	t.Helper()
	require.Nil(t, n.initProcess, "%s is running", n.Name)
	c := n.cluster
	// The process waits until it has been moved into its cgroups, which then become the root of its cgroup namespace.
	initProcess := c.Command("sh", "-c", `read -r _ && exec unshare --cgroup sh -c "$@"`,
		"sh", nodeScript, n.Name, strconv.Itoa(n.number), c.Dir)
	initProcess.Env = append(initProcess.Env, "BUSYBOX="+Busybox, "CNI_PLUGINS="+unpacked("usr/lib/cni"))
	initProcess.SysProcAttr = newNamespaces()
	placed, err := initProcess.StdinPipe()
	require.NoError(t, err)
	c.spawn(t, n.Name, initProcess)
	n.initProcess = initProcess

	pid := strconv.Itoa(initProcess.Process.Pid)
	for _, cgroup := range cgroupsOf(c.Dir) {
		require.NoError(t, makeCgroup(cgroup))
		require.NoError(t, makeCgroup(filepath.Join(cgroup, n.Name)))
		require.NoError(t, os.WriteFile(filepath.Join(cgroup, n.Name, "cgroup.procs"), []byte(pid), 0))
	}
	mac := fmt.Sprintf("02:00:00:77:00:1%d", n.number)
	c.Run(t, "ip", "link", "add", n.Name, "up", "master", "hub", "type", "veth",
		"peer", "eth0", "address", mac, "netns", pid)
	n.setJoined(t, true)
	_, err = placed.Write([]byte("\n"))
	require.NoError(t, err)
	c.Await(t, n.Name+"'s containerd", func() bool { return n.ctr("version").Run() == nil })
}

func (n *Node) ctr(args ...string) *exec.Cmd {
	flags := []string{"--address", n.Path("containerd.sock"), "--namespace", "k8s.io"}
	return n.cluster.Command("ctr", append(flags, args...)...)
}

// Start boots a node that was killed, with its disk intact, and waits until it is ready.
func (n *Node) Start(t *testing.T) {
	t.Helper()
	n.boot(t)
	n.AwaitReady(t, true)
}

// Kill simulates a power cut. The node's peers are not told that their connections have closed.
func (n *Node) Kill(t *testing.T) {
	t.Helper()
	require.NotNil(t, n.initProcess, "%s is not running", n.Name)
	n.cluster.Run(t, "ip", "link", "delete", n.Name)
	n.setJoined(t, false)
	kill(n.initProcess)
	n.initProcess = nil
	for _, cgroup := range cgroupsOf(n.cluster.Dir) {
		require.NoError(t, removeCgroup(filepath.Join(cgroup, n.Name)))
	}
}

// Cut drops every packet to and from the node, except connections to the spared remote TCP port. The node's processes
// keep running.
func (n *Node) Cut(t *testing.T, spared int) {
	t.Helper()
	n.Run(t, fmt.Sprintf(`nft 'table ip partition {
		chain in { type filter hook prerouting priority -400; tcp sport %d accept; iifname eth0 drop; }
		chain out { type filter hook postrouting priority 400; tcp dport %[1]d accept; oifname eth0 drop; }
	}'`, spared))
	n.setJoined(t, false)
}

// Join undoes Cut.
func (n *Node) Join(t *testing.T) {
	t.Helper()
	n.Run(t, "nft delete table ip partition")
	n.setJoined(t, true)
}

func (n *Node) setJoined(t *testing.T, joined bool) {
	t.Helper()
	n.joined = joined
	n.cluster.routeServices(t)
}

// Cordon keeps new pods off the node until the test ends, or undo is called.
func (n *Node) Cordon(t *testing.T) (undo func()) {
	t.Helper()
	n.cluster.Kubectl(t, "cordon", n.Name)
	undo = sync.OnceFunc(func() { n.cluster.Kubectl(t, "uncordon", n.Name) })
	t.Cleanup(undo)
	return undo
}

// Crash kills a container, by the ID in its pod's status.
func (n *Node) Crash(t *testing.T, container string) {
	t.Helper()
	output(t, n.ctr("tasks", "kill", "--signal", "SIGKILL", strings.TrimPrefix(container, "containerd://")))
}

// Run runs a shell script in the node's namespaces, using the host's programs, and returns its output.
func (n *Node) Run(t *testing.T, script string) string {
	t.Helper()
	require.NotNil(t, n.initProcess, "%s is not running", n.Name)
	pid := strconv.Itoa(n.initProcess.Process.Pid)
	return n.cluster.Run(t, "nsenter", "--target", pid, "--net", "--mount", "--pid", "--uts", "sh", "-ec", script)
}

// AwaitReady waits until Kubernetes reports the node as ready or not ready. Noticing a lost node takes Kubernetes about
// 15 seconds.
func (n *Node) AwaitReady(t *testing.T, ready bool) {
	t.Helper()
	n.cluster.Await(t, fmt.Sprintf("%s's readiness to be %t", n.Name, ready), func() bool {
		status := n.cluster.Get(`{.status.conditions[?(@.type=="Ready")].status}`, "node", n.Name)
		return status != "" && (status == "True") == ready
	})
}
