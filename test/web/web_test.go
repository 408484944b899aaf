//go:build slow

// Package web runs the dashboard's tests, which are in web/test: each file in Chromium, against a real server of its own.
package web

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/ops/selftest/mock"
	"github.com/paddock-run/paddock/test/harness"
)

func TestDashboard(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(harness.Root(), "web", "test", "*.test.ts"))
	require.NotEmpty(t, files)
	for _, file := range files {
		name := filepath.Base(file)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := started(t)
			if name == "scale.test.ts" {
				crowd(t, s)
			}
			run(t, s, file)
		})
	}
}

// started returns a server whose sandboxes can be let through to any host under .test.
func started(t *testing.T) *harness.Server {
	t.Helper()
	world, err := mock.Start()
	require.NoError(t, err)
	t.Cleanup(world.Close)
	world.Mux.HandleFunc(
		"/",
		func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "hello from outside") },
	)

	s := harness.Home(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_PRICE=cpu=1/h")
	require.NoError(t, s.Reach(world))
	require.NoError(t, s.Start())
	return s
}

func run(t *testing.T, s *harness.Server, file string) {
	t.Helper()
	// The limit only turns a hang into an error that has the output.
	cmd := exec.CommandContext(
		t.Context(),
		"timeout",
		"15m",
		"node",
		"--import",
		harness.Tsx(),
		"--test-reporter=spec",
		file,
	)
	cmd.Dir, cmd.Env = filepath.Join(harness.Root(), "web"), s.Command().Env
	cmd.Env = append(
		cmd.Env,
		"TMPDIR="+s.Dir,
		"NO_COLOR=1",
		"TEST_PROGRAM="+s.Program,
		"TEST_PATIENCE="+os.Getenv("TEST_PATIENCE"),
	)
	result := harness.Run(cmd)
	t.Log(result.Stdout, result.Stderr)
	require.Zero(t, result.Status)
	harness.RequireNodeTestsPassed(t, result.Stdout)
}
