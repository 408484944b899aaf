//go:build slow

package hosts

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/test/harness"
)

// These are ordinary installs from the real registries, or from whatever stands for them on this host.
func TestPackagesInstallUnderTheirPresets(t *testing.T) {
	s := harness.Home(t)
	s.UseProxies()
	for preset, script := range map[string]string{
		"pypi": "pip install six uv && uv venv v && uv pip install --python v idna && python3 -c 'import six' && v/bin/python -c 'import idna'",
		"npm":  `npm install is-number && sudo npm install -g is-odd && node -e 'require("is-number")'`,
		"apt":  "sudo apt-get update --error-on=any && sudo apt-get install --yes tree && tree",
	} {
		allowed := s.CLI("run", "--allow", preset, "--", "sh", "-c", script)
		require.Zero(t, allowed.Status, "%s: %s", preset, allowed.Stderr)
		refused := s.CLI("run", "--allow", "go", "--env", "PIP_RETRIES=0", "--", "sh", "-c", script)
		require.NotZero(t, refused.Status, preset)
		require.Contains(t, refused.Stderr, "'"+preset+"'", "the refusal names the preset")
	}
}
