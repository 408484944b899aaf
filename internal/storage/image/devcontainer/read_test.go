package devcontainer

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestADevcontainerNeverTakesAValueFromThisMachine(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "devcontainer.json")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "Dockerfile"), []byte("FROM base\n"), 0o600))
	fields := []string{
		`"image": "%s"`,
		`"build": {"dockerfile": "Dockerfile", "args": {"A": "%s"}}`,
		`"image": "base", "remoteEnv": {"A": "%s"}`,
		`"image": "base", "containerEnv": {"A": "x%sx"}`,
		`"image": "base", "containerEnv": {"%s": "x"}`,
		`"image": "base", "remoteUser": "%s"`,
		`"image": "base", "workspaceFolder": "/%s"`,
		`"image": "base", "onCreateCommand": "echo %s"`,
		`"image": "base", "postCreateCommand": ["echo", "%s"]`,
		`"image": "base", "features": {"./f": {"token": "%s"}}`,
		`"image": "base", "postStartCommand": {"a": "echo %s"}`,
	}
	read := func(field, reference string) (*Source, error) {
		require.NoError(t, os.WriteFile(file, []byte("{"+fmt.Sprintf(field, reference)+"}"), 0o600))
		return Read(file)
	}
	t.Setenv("TOKEN", "hunter2")
	t.Setenv("UNSET", "")
	for _, field := range fields {
		for _, reference := range []string{"${localEnv:TOKEN}", "${env:TOKEN}", "${localEnv:TOKEN:fallback}"} {
			_, err := read(field, reference)
			require.ErrorContains(t, err, "paddock secret set TOKEN", field)
			require.NotContains(t, err.Error(), "hunter2")
		}
		source, err := read(field, "${localEnv:UNSET:fallback}")
		require.NoError(t, err, field)
		require.Contains(t, fmt.Sprint(source), "fallback")
	}
	_, err := read(`"image": "base", "customizations": {"editor": "%s"}`, "${localEnv:TOKEN}")
	require.NoError(t, err, "a property that is ignored goes nowhere")
}
