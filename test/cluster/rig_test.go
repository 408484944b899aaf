//go:build slow

package cluster

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/test/cluster/rig"
)

// fetch makes a connection of its own, so that a Service chooses again. It returns nothing on a failure.
func fetch(url string) string {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Second}
	res, err := client.Get(url)
	if err != nil {
		return ""
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(res.Body)
	return strings.TrimSpace(string(body))
}

func awaitPod(t *testing.T, c *rig.Cluster, args ...string) {
	t.Helper()
	c.Await(t, "the pod "+args[0], func() bool {
		return c.Get(`{.status.conditions[?(@.type=="Ready")].status}`, append([]string{"pod"}, args...)...) == "True"
	})
}

// testRig shows that the drills can trust the rig.
func testRig(t *testing.T, c *rig.Cluster) {
	manifest := `{apiVersion: v1, kind: Service, metadata: {name: echo, labels: {app: echo}}, spec: {selector: {app: echo}, ports: [{port: 80}]}}`
	for _, n := range c.Nodes {
		manifest += fmt.Sprintf(`
---
apiVersion: v1
kind: Pod
metadata: {name: %s, labels: {app: echo}}
spec:
  nodeName: %[1]s
  terminationGracePeriodSeconds: 0
  containers: [{name: echo, image: %q, command: [sh, -c, "hostname > /index.html && httpd -f -h /"]}]`, n.Name, rig.Busybox)
	}
	c.Apply(t, "---\n"+manifest)
	defer c.Kubectl(t, "delete", "pods,services", "--selector=app=echo", "--wait=false")
	first, second := c.Nodes[0], c.Nodes[1]
	awaitPod(t, c, first.Name)
	awaitPod(t, c, second.Name)
	pod := func(n *rig.Node) string { return "http://" + c.Get("{.status.podIP}", "pod", n.Name) }
	service := "http://" + c.Get("{.spec.clusterIP}", "service", "echo")
	serves := func(t *testing.T, n *rig.Node) {
		t.Helper()
		c.Await(t, "the Service to reach "+n.Name, func() bool { return fetch(service) == n.Name })
	}

	t.Run("traffic", func(t *testing.T) {
		serves(t, first)
		serves(t, second)
		require.Equal(t, second.Name, c.Kubectl(t, "exec", first.Name, "--", "wget", "-qO-", pod(second)))

		listener, err := net.Listen("tcp", rig.Hub+":0")
		require.NoError(t, err)
		defer listener.Close()
		go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hub") }))
		require.Equal(t, "hub", c.Kubectl(t, "exec", second.Name, "--", "wget", "-qO-", "http://"+listener.Addr().String()))
	})

	t.Run("a node is cut off", func(t *testing.T) {
		url := pod(second)
		second.Cut(t, 1)
		require.Empty(t, fetch(url))
		require.Equal(t, second.Name, second.Run(t, "busybox wget -qO- "+url), "its pods run on")
		second.Join(t)
		serves(t, second)
	})

	t.Run("a node is killed", func(t *testing.T) {
		first.Kill(t)
		serves(t, second)
		first.AwaitReady(t, false)
		first.Start(t)
		serves(t, first)
		require.Equal(t, "1", c.Get("{.status.containerStatuses[0].restartCount}", "pod", first.Name))
	})
}
