//go:build slow

package cluster

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/test/cluster/rig"
	"github.com/paddock-run/paddock/test/harness"
)

func testChart(t *testing.T, s *site) {
	t.Run("an upgrade that changes nothing keeps the keys and the replicas", func(t *testing.T) {
		master := s.Key(t, "master-key")
		require.Regexp(t, "^paddock-master-key-1:[0-9a-f]{64}$", master)
		require.Regexp(t, "^pdk_[0-9a-f]{40}$", s.APIKey)
		template := func() string { return s.Get("{.spec.template}", "deployment", rig.Name, "--namespace", rig.Name) }
		before := template()
		s.Upgrade(t)
		require.Equal(t, master, s.Key(t, "master-key"))
		require.Equal(t, s.APIKey, s.Key(t, "operator-key"))
		require.Contains(t, before, "paddock.run/checksum")
		require.Equal(t, before, template())
	})

	t.Run("the server has rights only in the sandboxes' namespace", func(t *testing.T) {
		for question, answer := range map[string]string{
			"create pods --namespace " + rig.Sandboxes:                    "yes",
			"create pods --subresource exec --namespace " + rig.Sandboxes: "no",
			"get secrets --namespace " + rig.Sandboxes:                    "no",
			"create pods --namespace " + rig.Name:                         "no",
			"get nodes":                                                   "no",
		} {
			ask := s.Command("kubectl", strings.Fields("auth can-i --as system:serviceaccount:paddock:paddock "+question)...)
			require.Equal(t, answer+"\n", harness.Run(ask).Stdout, question)
		}
	})

	allOptions := filepath.Join(rig.Chart(), "..", "every-option.yaml")
	renderAllOptions := []string{"template", "other", rig.Chart(), "--values", allOptions}
	t.Run("Kubernetes accepts the chart with every option set", func(t *testing.T) {
		manifest := s.Helm(t, append(renderAllOptions, "--namespace", rig.Name)...)
		apply := s.Command("kubectl", "apply", "--server-side", "--force-conflicts", "--dry-run=server",
			"--validate=strict", "--filename=-")
		apply.Stdin = strings.NewReader(manifest)
		result := harness.Run(apply)
		require.Zero(t, result.Status, result.Stderr)
		for _, object := range []string{
			"ingress.networking.k8s.io/other-paddock",
			"podtemplate/other-paddock-microvm",
			"podtemplate/other-paddock-gpu",
		} {
			require.Contains(t, result.Stdout, object)
		}
	})

	t.Run("invalid values are rejected", func(t *testing.T) {
		for value, reason := range map[string]string{
			"control.replica=3":           "replica",
			"database.existingSecret=":    "Set exactly one of database.url",
			"storage.url=":                "Set storage.url",
			"settings.listen=:80":         "The chart sets listen itself",
			"sandboxes.namespace=default": "could mount the master key",
			"publicURL=":                  "An Ingress needs publicURL",
		} {
			result := harness.Run(s.Command("helm", append(renderAllOptions, "--set", value)...))
			require.NotZero(t, result.Status, value)
			require.Contains(t, result.Stderr, reason)
		}
	})
}
