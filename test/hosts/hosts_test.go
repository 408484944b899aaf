//go:build slow

// Package hosts tests Paddock on hosts that differ from a developer's machine: it is installed from a package, lacks a
// tool or a privilege, or is run by systemd.
package hosts

import (
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/test/harness"
)

func TestMain(m *testing.M) {
	if os.Geteuid() != 0 {
		log.Fatal("these tests need root, to act as other users and to build a virtual machine")
	}
	os.Exit(m.Run())
}

// succeed runs a program, and returns its trimmed output.
func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	result := harness.Run(cmd)
	require.Zero(t, result.Status, "%s\n%s%s", cmd, result.Stdout, result.Stderr)
	return strings.TrimSpace(result.Stdout)
}

// released returns the only file in dist that matches the pattern.
func released(t *testing.T, pattern string) string {
	t.Helper()
	names, _ := filepath.Glob(filepath.Join(harness.Root(), "dist", pattern))
	require.Len(t, names, 1, "run `make dist` first")
	return names[0]
}
