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

func inRoot(steps ...string) string {
	return filepath.Join(append([]string{harness.Root()}, steps...)...)
}

// tools is the Python that has pytest and the vendors' packages.
func tools() string { return inRoot(".build", "python", "bin", "python") }

func started(t *testing.T) *harness.Server {
	t.Helper()
	s := harness.Home(t, "PADDOCK_GPU=stand-in-0", "PADDOCK_PRICE=cpu=1/h")
	require.NoError(t, s.Start())
	return s
}

// command runs in a new folder, with nothing of the caller's environment but its path.
func command(t *testing.T, s *harness.Server, program string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = t.TempDir(), s.Command().Env
	return cmd
}

func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	result := harness.Run(cmd)
	require.Zero(t, result.Status, "%s\n%s\n%s", cmd, result.Stdout, result.Stderr)
	return result.Stdout
}

func read(t *testing.T, steps ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(steps...))
	require.NoError(t, err)
	return string(content)
}

func TestTheSDK(t *testing.T) {
	t.Parallel()
	report := succeed(t, command(t, started(t), tools(), "-m", "pytest", "--quiet", "--tb=short", "-ra", inRoot("sdk", "python")))
	t.Log(report)
	require.Contains(t, report, " passed")
	if os.Geteuid() == 0 {
		require.NotContains(t, strings.ToLower(report), "skipped")
	}
}

// These share a server, since each server warms its own copy of the code template.
func TestAsAUser(t *testing.T) {
	t.Parallel()
	s := started(t)
	for name, test := range map[string]func(*testing.T, *harness.Server){"wheel": testWheel, "git": testGit, "examples": testExamples} {
		t.Run(name, func(t *testing.T) {
			test(t, s)
			require.JSONEq(t, "[]", s.CLI("ls", "--json").Stdout, "sandboxes were left behind")
		})
	}
}
