//go:build slow

// Package web runs the dashboard's tests, which are in web/test. Each file runs in Chromium against a separate, real
// server.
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
			s := startServer(t)
			if name == "scale.test.ts" {
				populate(t, s)
			}
			run(t, s, file)
		})
	}
}

// startServer starts a server for which every host under .test resolves to a mock.
func startServer(t *testing.T) *harness.Server {
	t.Helper()
	world, err := mock.Start()
	require.NoError(t, err)
	t.Cleanup(world.Close)
	world.Mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintln(w, "hello from outside")
	})

	s := harness.Home(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_PRICE=cpu=1/h")
	require.NoError(t, s.Reach(world))
	require.NoError(t, s.Start())
	return s
}

func run(t *testing.T, s *harness.Server, file string) {
	t.Helper()
	// The timeout only turns a hang into an error that includes the output.
	cmd := exec.CommandContext(t.Context(), "timeout", "15m",
		"node", "--import", harness.Tsx(), "--test-reporter=spec", file)
	cmd.Dir = filepath.Join(harness.Root(), "web")
	cmd.Env = s.Command().Env
	cmd.Env = append(cmd.Env,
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
