// Package layout checks the shape of the source tree.
package layout

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/paddock-run/paddock/"

// layers runs from the top down. A package may import its own layer and those below.
var layers = [][]string{
	{"bench", "test", "deploy"},
	{"cmd"},
	{"internal/cli"},
	{"internal/server", "internal/doctor", "internal/selftest", "internal/migrate"},
	{"internal/api", "internal/e2b", "internal/mcp", "internal/ingress", "internal/web", "internal/telemetry"},
	{"internal/edge"},
	{"internal/control"},
	{"internal/launch", "internal/shelf"},
	{"internal/runner"},
	{"internal/guest"},
	{"internal/driver", "internal/gateway", "internal/template", "internal/bundle", "internal/cgroup", "internal/snapshot", "internal/chunk", "internal/kernel", "internal/volume", "internal/harness", "internal/taskfile", "templates"},
	{"internal/store", "internal/guestapi", "internal/rpc", "internal/gen", "internal/pidfd", "internal/thread", "internal/textfile", "internal/blob", "internal/outside", "internal/layer", "internal/sparse", "internal/diskspace", "internal/weakcache", "internal/folder", "internal/mtls"},
	{"internal/audit", "internal/authority", "internal/relay", "internal/headstart"},
	plain,
	{"sdk/go"},
}

// plain packages hold types and rules, and do no I/O.
var plain = []string{"internal/sandbox", "internal/policy", "internal/keys", "internal/fault", "internal/ident", "internal/link", "internal/metering", "internal/acp"}

func under(pkg string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return pkg == root || strings.HasPrefix(pkg, root+"/") })
}

func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(roots []string) bool { return under(pkg, roots...) })
}

// list returns a field of go list for each of our packages, with the module's prefix removed.
func list(t *testing.T, field string) map[string][]string {
	t.Helper()
	out, err := exec.Command("go", "list", "-f", "{{.ImportPath}} {{join ."+field+` " "}}`, module+"...").Output()
	require.NoError(t, err)
	packages := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "")) {
		words := strings.Fields(line)
		packages[words[0]] = words[1:]
	}
	require.Contains(t, packages, "cmd/paddock")
	return packages
}

func TestImportsPointDown(t *testing.T) {
	packages := list(t, "Imports")
	for pkg, imports := range packages {
		require.GreaterOrEqual(t, layerOf(pkg), 0, "%s is in no layer", pkg)
		for _, imported := range imports {
			if _, ours := packages[imported]; ours {
				require.GreaterOrEqual(t, layerOf(imported), layerOf(pkg), "%s imports %s, which is above it", pkg, imported)
			}
			if under(pkg, plain...) {
				require.NotContains(t, []string{"os", "os/exec", "net", "net/http", "database/sql"}, imported, "%s must do no I/O", pkg)
			}
			if under(imported, "internal/guest") {
				require.True(t, under(pkg, "internal/guest", "cmd/paddock-guest"), "%s runs on the host, and imports %s", pkg, imported)
			}
			if under(pkg, "internal/cli") {
				require.False(t, under(imported, "internal/control", "internal/store"), "the CLI must use the SDK, and imports %s", imported)
			}
		}
	}
}

func TestTheGuestAgentHasNoHostPackages(t *testing.T) {
	packages := list(t, "Deps")
	for _, dep := range packages["cmd/paddock-guest"] {
		_, ours := packages[dep]
		shared := under(dep, "internal/guest", "internal/guestapi", "internal/rpc", "internal/gen", "internal/relay", "internal/layer", "internal/sparse", "internal/volume/mount", "sdk/go/archive") || under(dep, plain...)
		require.False(t, ours && !shared || under(dep, "gvisor.dev", "database/sql", "k8s.io"), "the guest agent depends on %s", dep)
	}
}

// Every sandbox pays for what its runner loads.
func TestTheRunnerHasNoServerPackages(t *testing.T) {
	deps := list(t, "Deps")["cmd/paddock-runner"]
	require.NotEmpty(t, deps)
	for _, dep := range deps {
		require.False(t, dep == "internal/bundle" || under(dep, "internal/control", "internal/store", "internal/kernel", "gocloud.dev"), "the runner depends on %s", dep)
	}
}

func TestTheSDKHasNoDependencies(t *testing.T) {
	deps := list(t, "Deps")["sdk/go"]
	require.NotEmpty(t, deps)
	for _, dep := range deps {
		first, _, _ := strings.Cut(dep, "/")
		require.NotContains(t, first, ".", "the SDK depends on %s", dep)
	}
}
