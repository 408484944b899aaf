// Package layout checks that the folders of the source tree show its architecture.
package layout

import (
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/paddock-run/paddock/"

// folders lists the top-level folders in the order that imports must follow: a package may import from its own folder
// and from the folders below.
var folders = []string{
	"bench", "deploy", "test", "cmd",
	"internal/cli",
	"internal/ops",
	"internal/server",
	"internal/control",
	"internal/host",
	"internal/guest",
	"internal/storage",
	"internal/wire",
	"internal/sys",
	"internal/model",
	"templates", "sdk/go",
}

// under reports whether a package is in one of the folders.
func under(pkg string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool {
		return pkg == root || strings.HasPrefix(pkg, root+"/")
	})
}

func rank(pkg string) int {
	return slices.IndexFunc(folders, func(folder string) bool { return under(pkg, folder) })
}

// goList runs `go list` once for all the tests. Each line of its output has a package, its imports and its
// dependencies, separated by tabs.
var goList = sync.OnceValues(func() ([]byte, error) {
	const format = "{{.ImportPath}}\t{{join .Imports ` `}}\t{{join .Deps ` `}}"
	return exec.Command("go", "list", "-f", format, module+"...").Output()
})

// The columns of goList's output.
const (
	importsColumn = 1
	depsColumn    = 2
)

// list returns a column of goList for each of Paddock's packages, with the module's prefix removed.
func list(t *testing.T, column int) map[string][]string {
	t.Helper()
	out, err := goList()
	require.NoError(t, err)
	packages := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "")) {
		columns := strings.Split(line, "\t")
		packages[columns[0]] = strings.Fields(columns[column])
	}
	require.Contains(t, packages, "cmd/paddock")
	return packages
}

func TestImportsFollowTheFolders(t *testing.T) {
	packages := list(t, importsColumn)
	for pkg, imports := range packages {
		require.GreaterOrEqual(t, rank(pkg), 0, "%s is in none of the known folders", pkg)
		for _, imported := range imports {
			if _, ours := packages[imported]; ours {
				require.GreaterOrEqual(t, rank(imported), rank(pkg), "%s imports %s, which is above it", pkg, imported)
			}
			if under(pkg, "internal/model") {
				doesIO := []string{"os", "os/exec", "net", "net/http", "database/sql"}
				require.NotContains(t, doesIO, imported, "%s must do no I/O", pkg)
			}
			if under(imported, "internal/guest") {
				// The fake guests of the control plane's tests use the real recorder of steps.
				inGuest := under(pkg, "internal/guest", "cmd/paddock-guest", "internal/control/controltest")
				require.True(t, inGuest, "%s runs on the host, and imports %s", pkg, imported)
			}
			if under(pkg, "internal/cli") {
				bypassesSDK := under(imported, "internal/control", "internal/storage/database")
				require.False(t, bypassesSDK, "the CLI must use the SDK, and imports %s", imported)
			}
		}
	}
}

func TestTheGuestAgentHasNoHostPackages(t *testing.T) {
	packages := list(t, depsColumn)
	for _, dep := range packages["cmd/paddock-guest"] {
		require.False(t, under(dep, "gvisor.dev", "database/sql", "k8s.io"), "the guest agent depends on %s", dep)
		if _, ours := packages[dep]; !ours {
			continue
		}
		allowed := under(dep, "internal/guest", "internal/model",
			"internal/wire/gen", "internal/wire/guestapi", "internal/wire/guestnet", "internal/wire/layerstream",
			"internal/wire/rpc", "internal/sys/relay", "internal/sys/shell", "internal/sys/sparse",
			"internal/storage/volume/volumefs", "sdk/go/archive")
		require.True(t, allowed, "the guest agent depends on %s", dep)
	}
}

func TestTheHostsProgramsHaveNoGuestPackages(t *testing.T) {
	packages := list(t, depsColumn)
	for _, dep := range slices.Concat(packages["cmd/paddock"], packages["cmd/paddock-runner"]) {
		require.False(t, under(dep, "internal/guest"), "a program on the host depends on %s", dep)
	}
}

// Every sandbox pays for what its runner loads.
func TestTheRunnerHasNoServerPackages(t *testing.T) {
	deps := list(t, depsColumn)["cmd/paddock-runner"]
	require.NotEmpty(t, deps)
	for _, dep := range deps {
		serverOnly := dep == "internal/host/bundle" ||
			under(dep, "internal/control", "internal/storage/database", "internal/host/driver/microvm/kernel", "gocloud.dev")
		require.False(t, serverOnly, "the runner depends on %s", dep)
	}
}

func TestTheSDKHasNoDependencies(t *testing.T) {
	deps := list(t, depsColumn)["sdk/go"]
	require.NotEmpty(t, deps)
	for _, dep := range deps {
		first, _, _ := strings.Cut(dep, "/")
		require.NotContains(t, first, ".", "the SDK depends on %s", dep)
	}
}
