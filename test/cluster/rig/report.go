package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Report describes the cluster after a failure: its pods, its warnings, and the end of each log.
func (c *Cluster) Report() string {
	var report strings.Builder
	section := func(title string, text []byte, most int) {
		lines := strings.Split(strings.TrimSpace(string(text)), "\n")
		fmt.Fprintf(&report, "\n--- %s\n", title)
		for _, line := range lines[max(0, len(lines)-most):] {
			fmt.Fprintf(&report, "%.400s\n", line)
		}
	}
	for _, what := range []string{"nodes,pods --output=wide", "events --field-selector=type=Warning,reason!=MissingClusterDNS --sort-by=.lastTimestamp"} {
		out, _ := c.Command("kubectl", strings.Fields("get --all-namespaces --request-timeout=10s "+what)...).CombinedOutput()
		section(what, out, 40)
	}
	// From the disks, which a node that is down still has.
	for pattern, most := range map[string]int{"logs/*": 5, "node*/log/pods/*/*/*.log": 30} {
		logs, _ := filepath.Glob(c.path(pattern))
		for _, name := range logs {
			if text, _ := os.ReadFile(name); len(text) > 0 {
				section(strings.TrimPrefix(name, c.Dir+"/"), text, most)
			}
		}
	}
	return report.String()
}
