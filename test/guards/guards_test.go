// Package guards shows that `paddock selftest` can fail: it disables each security guard in turn, and expects the
// matching check to notice. Paddock itself has no switch that disables a guard, so the test builds a patched copy.
package guards

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/ops/selftest"
	"github.com/paddock-run/paddock/test/guards/patches"
	"github.com/paddock-run/paddock/test/harness"
)

// buildPatched builds, in dir, a paddock executable that disables the guard after which its file is named.
func buildPatched(t *testing.T, dir string) string {
	t.Helper()
	root := harness.Root()
	files, err := patches.Apply(root)
	require.NoError(t, err)

	// overlay maps paths in the repository to the files that replace them during the build.
	overlay := map[string]string{}
	for name, content := range files {
		replacement := filepath.Join(dir, strings.ReplaceAll(name, "/", "-"))
		require.NoError(t, os.WriteFile(replacement, []byte(content), 0o644))
		overlay[filepath.Join(root, name)] = replacement
	}

	// The runner is a separate program that paddock embeds, so it has to be built and packed first.
	runnerDir := filepath.Join(dir, "runner")
	buildWithOverlay(t, overlay, "./cmd/paddock-runner", filepath.Join(runnerDir, "paddock-runner"))
	runGo(t, "run", "./internal/host/bundle/pack", "runner", runnerDir, dir)
	for _, name := range []string{"runner.tar.zst", "runner.sha256"} {
		overlay[filepath.Join(root, "internal/host/bundle/payload", name)] = filepath.Join(dir, name)
	}

	program := filepath.Join(dir, "paddock")
	buildWithOverlay(t, overlay, "./cmd/paddock", program)
	return program
}

func buildWithOverlay(t *testing.T, overlay map[string]string, pkg, output string) {
	t.Helper()
	content, err := json.Marshal(map[string]any{"Replace": overlay})
	require.NoError(t, err)
	overlayFile := filepath.Join(t.TempDir(), "overlay.json")
	require.NoError(t, os.WriteFile(overlayFile, content, 0o644))

	runGo(t, "build", "-overlay", overlayFile, "-ldflags=-s -w", "-o", output, pkg)
}

func runGo(t *testing.T, args ...string) {
	t.Helper()
	result := harness.Run(exec.Command("go", append([]string{"-C", harness.Root()}, args...)...))
	require.Zero(t, result.Status, result.Stderr)
}

// runSelftest runs the named checks, or all of them, and returns their results and the exit status.
func runSelftest(t *testing.T, server *harness.Server, checks ...string) (results []selftest.Result, status int) {
	t.Helper()
	result := server.CLI(append([]string{"selftest", "--json"}, checks...)...)
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &results), result.Stderr)
	return results, result.Status
}

func TestSelftestPasses(t *testing.T) {
	unprivileged := harness.Home(t)
	require.NoError(t, unprivileged.DropRoot())

	for _, server := range []*harness.Server{harness.Home(t), unprivileged} {
		results, status := runSelftest(t, server)
		require.Len(t, results, len(patches.Guards()))

		isRoot := server.User == nil && os.Geteuid() == 0
		for _, result := range results {
			if result.Check == "icmp" && result.Status == selftest.Skip && !isRoot {
				continue // Not every host lets an ordinary user ping.
			}
			passed := selftest.Result{Check: result.Check, Attempt: result.Attempt, Control: true, Status: selftest.OK}
			require.Equal(t, passed, result)
		}
		require.Zero(t, status)
		require.Zero(t, server.PID(), "selftest must not start the home's own server")
	}
}

func TestEachCheckFailsWithoutItsGuard(t *testing.T) {
	require.ElementsMatch(t, selftest.Names(), patches.Guards())
	server := harness.Home(t)
	program := buildPatched(t, server.Dir)

	for _, guard := range patches.Guards() {
		t.Run(guard, func(t *testing.T) {
			t.Parallel()
			unguarded := *server
			unguarded.Program = filepath.Join(server.Dir, guard)
			require.NoError(t, os.Link(program, unguarded.Program))

			results, status := runSelftest(t, &unguarded, guard)
			result := results[0]
			if guard == "icmp" && os.Geteuid() != 0 && result.Status == selftest.Skip {
				require.Contains(t, result.Detail, "cannot send pings")
				return
			}
			require.Equal(t, "the attempt got through", result.Detail)
			require.True(t, result.Control)
			require.Equal(t, 1, status)
		})
	}
}
