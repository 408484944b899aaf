package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/test/harness"
)

var nextRelease sync.Mutex

// buildNextRelease returns an executable with a different guest agent, so that its runtime has a different version.
func buildNextRelease(t *testing.T) string {
	t.Helper()
	nextRelease.Lock()
	defer nextRelease.Unlock()
	dir := filepath.Join(shared.Dir, "next")
	root := harness.Root()
	program := filepath.Join(dir, "paddock")
	if _, err := os.Stat(program); err == nil {
		return program
	}
	// Appending a byte to a program changes only its digest.
	agent := writeLocal(t, filepath.Join(dir, "agent"), readLocal(t, filepath.Join(root, ".build", "paddock-guest"))+"\n")
	replaced := map[string]string{}
	for _, name := range []string{"guest.tar.zst", "guest.sha256"} {
		replaced[filepath.Join(root, "internal/host/bundle/payload", name)] = filepath.Join(dir, name)
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replaced})
	require.NoError(t, err)
	overlayFile := writeLocal(t, filepath.Join(dir, "overlay.json"), string(overlay))
	for _, args := range [][]string{
		{"run", "./internal/host/bundle/pack", "guest", agent, dir},
		{"build", "-overlay", overlayFile, "-ldflags=-s -w", "-o", program, "./cmd/paddock"},
	} {
		result := harness.Run(exec.Command("go", append([]string{"-C", root}, args...)...))
		require.Zero(t, result.Status, result.Stderr)
	}
	return program
}
