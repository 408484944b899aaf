package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const podLogs = "node*/log/pods/*/*/*.log"

// PodLogs returns every pod log that the kubelets still have.
func (c *Cluster) PodLogs() string {
	var all strings.Builder
	logs, _ := filepath.Glob(c.path(podLogs))
	for _, name := range logs {
		text, _ := os.ReadFile(name)
		all.Write(text)
	}
	return all.String()
}

// ReportFailure describes the cluster if a test has failed: its pods, its warnings, and the end of each log.
func (c *Cluster) ReportFailure(t *testing.T) {
	t.Helper()
	if !t.Failed() {
		return
	}
	var report strings.Builder
	section := func(title string, text []byte, maxLines int) {
		lines := strings.Split(strings.TrimSpace(string(text)), "\n")
		fmt.Fprintf(&report, "\n--- %s\n", title)
		for _, line := range lines[max(0, len(lines)-maxLines):] {
			fmt.Fprintf(&report, "%.400s\n", line)
		}
	}
	for _, what := range []string{
		"nodes,pods --output=wide",
		"events --field-selector=type=Warning,reason!=MissingClusterDNS --sort-by=.lastTimestamp",
	} {
		out, _ := c.Command("kubectl", strings.Fields("get --all-namespaces --request-timeout=10s "+what)...).CombinedOutput()
		section(what, out, 40)
	}
	// Read the logs from disk, which also works for a node that is down.
	for pattern, maxLines := range map[string]int{"logs/*": 3, podLogs: 30} {
		logs, _ := filepath.Glob(c.path(pattern))
		for _, name := range logs {
			if text, _ := os.ReadFile(name); len(text) > 0 {
				section(strings.TrimPrefix(name, c.Dir+"/"), text, maxLines)
			}
		}
	}
	t.Log(report.String())
}
