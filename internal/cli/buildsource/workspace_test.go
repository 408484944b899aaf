package buildsource

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDockerignoreLeavesAWorkspaceItsRepository(t *testing.T) {
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", `git init -q; mkdir tests; touch tests/unit tests/output .env new
		printf '%s\n' .git tests .env >.dockerignore; git add tests/unit`)
	cmd.Dir = dir
	require.NoError(t, cmd.Run())

	ignore, err := workspaceIgnoreFunc(t.Context(), dir)
	require.NoError(t, err)
	for name, want := range map[string]bool{
		".git": false, ".git/HEAD": false, "tests": false, "tests/unit": false, "new": false,
		"tests/output": true, ".env": true,
	} {
		ignored, wholly := ignore(name)
		require.Equal(t, want, ignored, name)
		require.Equal(t, want, wholly, name)
	}
}
