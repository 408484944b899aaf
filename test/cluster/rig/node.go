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

// Node is a machine with a containerd, a kubelet and a kube-proxy.
type Node struct {
	Name, Address string

	cluster *Cluster
	number  int
	first   *exec.Cmd
	joined  bool
}

// Path is where the hub sees a file that the node has under /var, as in Path("lib/kubelet").
func (n *Node) Path(name string) string { return filepath.Join(n.cluster.Dir, n.Name, name) }

// boot returns when containerd answers.
func (n *Node) boot(t *testing.T) {
	t.Helper()
	require.Nil(t, n.first, "%s is running", n.Name)
	c := n.cluster
	// It waits to be put in its cgroups, which are then all that it sees.
	first := c.Command(
		"sh",
		"-c",
		`read -r _ && exec unshare --cgroup sh -c "$@"`,
		"sh",
		nodeScript,
		n.Name,
		strconv.Itoa(n.number),
		c.Dir,
	)
	first.Env = append(first.Env, "BUSYBOX="+Busybox, "CNI_PLUGINS="+unpacked("usr/lib/cni"))
	first.SysProcAttr = apart()
	placed, err := first.StdinPipe()
	require.NoError(t, err)
	c.spawn(t, n.Name, first)
	n.first = first
	pid := strconv.Itoa(first.Process.Pid)
	for _, cgroup := range cgroupsOf(c.Dir) {
		require.NoError(t, makeCgroup(cgroup))
		require.NoError(t, makeCgroup(filepath.Join(cgroup, n.Name)))
		require.NoError(t, os.WriteFile(filepath.Join(cgroup, n.Name, "cgroup.procs"), []byte(pid), 0))
	}
	c.Run(
		t,
		"ip",
		"link",
		"add",
		n.Name,
		"up",
		"master",
		"hub",
		"type",
		"veth",
		"peer",
		"eth0",
		"address",
		fmt.Sprintf("02:00:00:77:00:1%d", n.number),
		"netns",
		pid,
	)
	n.setJoined(t, true)
	_, err = placed.Write([]byte("\n"))
	require.NoError(t, err)
	c.Await(t, n.Name+"'s containerd", func() bool { return n.ctr("version").Run() == nil })
}

func (n *Node) ctr(args ...string) *exec.Cmd {
	return n.cluster.Command(
		"ctr",
		append([]string{"--address", n.Path("containerd.sock"), "--namespace", "k8s.io"}, args...)...)
}

// Start boots a node that was killed, with what its disk had, and waits until it is ready.
func (n *Node) Start(t *testing.T) {
	t.Helper()
	n.boot(t)
	n.AwaitReady(t, true)
}

// Kill is a power cut. No peer is told that its connections have ended.
func (n *Node) Kill(t *testing.T) {
	t.Helper()
	require.NotNil(t, n.first, "%s is not running", n.Name)
	n.cluster.Run(t, "ip", "link", "delete", n.Name)
	n.setJoined(t, false)
	end(n.first)
	n.first = nil
	for _, cgroup := range cgroupsOf(n.cluster.Dir) {
		require.NoError(t, removeCgroup(filepath.Join(cgroup, n.Name)))
	}
}

// Cut drops every packet to and from the node, but those of one TCP port elsewhere. Its processes run on.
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

// Run runs a shell script on the node, with the machine's own programs, and returns its output.
func (n *Node) Run(t *testing.T, script string) string {
	t.Helper()
	require.NotNil(t, n.first, "%s is not running", n.Name)
	return n.cluster.Run(
		t,
		"nsenter",
		"--target",
		strconv.Itoa(n.first.Process.Pid),
		"--net",
		"--mount",
		"--pid",
		"--uts",
		"sh",
		"-ec",
		script,
	)
}

// AwaitReady waits until Kubernetes takes the node for ready, or for lost. The second takes about 15 seconds.
func (n *Node) AwaitReady(t *testing.T, ready bool) {
	t.Helper()
	n.cluster.Await(t, fmt.Sprintf("%s's readiness to be %t", n.Name, ready), func() bool {
		status := n.cluster.Get(`{.status.conditions[?(@.type=="Ready")].status}`, "node", n.Name)
		return status != "" && (status == "True") == ready
	})
}
