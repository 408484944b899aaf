//go:build slow

package e2b

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/test/harness"
)

func testCLI(t *testing.T, u *user) {
	command := func(args ...string) *exec.Cmd {
		cli := filepath.Join(here, "newest", "node_modules", "@e2b", "cli", "dist", "index.js")
		return u.command(t, "node", append([]string{cli}, args...)...)
	}
	e2b := func(args ...string) string { return succeed(t, command(args...)) }

	require.NoError(t, os.WriteFile(filepath.Join(u.dir, "note"), []byte("copied\n"), 0o600))
	const dockerfile = "FROM debian:13\nCOPY note /note\nRUN chmod 644 /note\n"
	require.NoError(t, os.WriteFile(filepath.Join(u.dir, "Dockerfile"), []byte(dockerfile), 0o600))
	e2b("template", "create", "noted", "--memory-mb", "256")
	require.Contains(t, e2b("template", "list"), "noted")
	refused := harness.Run(command("template", "publish", "noted", "--yes"))
	require.Contains(t, refused.Stdout+refused.Stderr, "Paddock does not support public templates")

	created := e2b("sandbox", "create", "noted", "--detach", "--timeout", "600")
	id := regexp.MustCompile(`\bsb[a-z2-7]{18}\b`).FindString(created)
	require.Contains(t, e2b("sandbox", "list"), id)
	require.Regexp(t, `"memoryMB": 256`, e2b("sandbox", "info", id, "--format", "json"))
	piped := command("sandbox", "exec", id, "cat /note -; exit 3")
	piped.Stdin = strings.NewReader("piped\n")
	require.Equal(t, harness.Result{Stdout: "copied\npiped\n", Stderr: "exit status 3\n", Status: 3}, harness.Run(piped))
	require.Contains(t, e2b("sandbox", "logs", id), "command.")
	require.Contains(t, e2b("sandbox", "metrics", id, "--format", "json"), "memUsed")

	e2b("sandbox", "snapshot", "create", id, "--name", "kept")
	require.Contains(t, e2b("sandbox", "snapshot", "list"), "kept")
	e2b("sandbox", "pause", id)
	require.Contains(t, e2b("sandbox", "list", "--state", "paused"), id)
	e2b("sandbox", "resume", id)
	e2b("sandbox", "kill", "--all")
	require.NotContains(t, e2b("sandbox", "list", "--state", "running,paused"), id)
	e2b("sandbox", "snapshot", "delete", "kept")
	e2b("template", "delete", "noted", "--yes")
	require.NotContains(t, e2b("template", "list"), "noted")
}
