//go:build slow

package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/test/harness"
	"github.com/paddock-run/paddock/test/model"
)

func TestAgentsCustomHarnessWorksWithAnyTemplate(t *testing.T) {
	t.Parallel()
	program, err := json.Marshal(model.Agent)
	require.NoError(t, err)
	catalog := filepath.Join(t.TempDir(), "harnesses.yaml")
	const format = "harnesses:\n  ours:\n    command: python3 $HARNESS/agent.py\n    files:\n      agent.py: %s\n"
	writeLocal(t, catalog, editorVariants(fmt.Sprintf(format, program))[2])
	u := user{harness.Home(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_HARNESSES="+catalog), t}
	u.write("app/Dockerfile", "FROM base\nRUN echo first >made\n")
	u.build("app", "app")
	u.build("app-too", "app")
	ask := func(template, prompt string) string {
		return u.ok("agent", "prompt", u.ok("create", "--template", template, "--harness", "ours"), prompt)
	}
	require.Equal(t, "pandas", ask("code", "run python3 -c 'import pandas; print(pandas.__name__)'"))
	require.Equal(t, "first", ask("app", "run cat made"))

	u.write("app/Dockerfile", "FROM base\nRUN echo second >made\n")
	u.build("app", "app")
	require.Equal(t, "second", u.ok("exec", u.ok("create", "--template", "app+ours"), "--", "cat", "made"))
	u.ok("template", "rm", "app")
	left := u.ok("template", "ls")
	require.Contains(t, left, "app-too")
	require.NotContains(t, left, "app+ours")
}
