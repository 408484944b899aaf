//go:build slow

// Package python tests the Python SDK, its packages, its manual and its examples against real servers.
package python

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/test/harness"
)

func repoPath(elements ...string) string {
	return filepath.Join(append([]string{harness.Root()}, elements...)...)
}

// toolsPython returns the path of the Python that has pytest and the model vendors' packages.
func toolsPython() string { return repoPath(".build", "python", "bin", "python") }

func startServer(t *testing.T) *harness.Server {
	t.Helper()
	s := harness.Home(t, "PADDOCK_GPU=stand-in-0", "PADDOCK_PRICE=cpu=1/h")
	require.NoError(t, s.Start())
	return s
}

// command prepares a command that runs in a new directory, with the test server's environment instead of the caller's.
func command(t *testing.T, s *harness.Server, program string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = s.Command().Env
	return cmd
}

func mustRun(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	result := harness.Run(cmd)
	require.Zero(t, result.Status, "%s\n%s\n%s", cmd, result.Stdout, result.Stderr)
	return result.Stdout
}

func read(t *testing.T, elements ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(elements...))
	require.NoError(t, err)
	return string(content)
}

func TestSDK(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	pytest := command(t, s, toolsPython(), "-m", "pytest", "--quiet", "--tb=short", "-ra", repoPath("sdk", "python"))
	report := mustRun(t, pytest)
	t.Log(report)
	require.Contains(t, report, " passed")
	if os.Geteuid() == 0 {
		require.NotContains(t, strings.ToLower(report), "skipped")
	}
}

// The subtests share a server, because each server has to warm its own copy of the code template.
func TestPackagesAndExamples(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	tests := map[string]func(*testing.T, *harness.Server){"wheel": testWheel, "git": testGit, "examples": testExamples}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			test(t, s)
			require.JSONEq(t, "[]", s.CLI("ls", "--json").Stdout, "sandboxes were left behind")
		})
	}
}
