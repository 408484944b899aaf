package devcontainer

import (
	"context"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// fetchFrom fetches the features of a config from descriptions that are keyed by name, whatever the version.
func fetchFrom(t *testing.T, config string, descriptions map[string]string) ([]*Feature, error) {
	t.Helper()
	parsed, err := ParseConfig(`{"workspaceFolder": "/w", ` + config + "}")
	require.NoError(t, err)
	return parsed.FetchFeatures(t.Context(), func(_ context.Context, id string) (string, string, error) {
		name, _, _ := strings.Cut(id, ":")
		return name, descriptions[name], nil
	})
}

func TestFeaturesAreInstalledInTheOrderOfTheSpecification(t *testing.T) {
	descriptions := map[string]string{
		"a":    `{"installsAfter": ["c", "absent"]}`,
		"b":    `{"dependsOn": {"d:2": {}}}`,
		"c":    `{}`,
		"d":    `{}`,
		"loop": `{"dependsOn": {"loop": {}}}`,
	}
	for config, want := range map[string]string{
		`"features": {"a:1": {}, "c:1": {}}`:                                   "c:1 a:1",
		`"features": {"a": {}, "c": false}`:                                    "a",
		`"features": {"a": {}, "b": {}, "c": {}}`:                              "c d:2 a b",
		`"features": {"b": {}, "d:2": {}}`:                                     "d:2 b",
		`"features": {"b": {}, "d:1": {"other": "option"}}`:                    "d:1 d:2 b",
		`"features": {"c": {}, "d": {}}, "overrideFeatureInstallOrder": ["d"]`: "d c",
		`"features": {"a": {}, "c": {}}, "overrideFeatureInstallOrder": ["a"]`: "c a",
	} {
		features, err := fetchFrom(t, config, descriptions)
		require.NoError(t, err, config)
		var ids []string
		for _, feature := range features {
			ids = append(ids, feature.id)
		}
		require.Equal(t, want, strings.Join(ids, " "), config)
	}

	_, err := fetchFrom(t, `"features": {"loop": {}}`, descriptions)
	require.ErrorContains(t, err, "wait for each other")
}

func TestOptionsBecomeVariablesWithTheirDefaults(t *testing.T) {
	descriptions := map[string]string{
		"f": `{"options": {"version": {"default": "latest"}, "2-tools": {"default": true}}} // a remark`,
	}
	for options, want := range map[string]map[string]string{
		`true`:                                {"VERSION": "latest", "_TOOLS": "true"},
		`"lts"`:                               {"VERSION": "lts", "_TOOLS": "true"},
		`{"version": 3.10, "2-tools": false}`: {"VERSION": "3.10", "_TOOLS": "false"},
	} {
		features, err := fetchFrom(t, `"features": {"f": `+options+"}", descriptions)
		require.NoError(t, err, options)
		require.Equal(t, want, features[0].env)
	}

	_, err := fetchFrom(t, `"features": {"f": {"version": []}}`, descriptions)
	require.ErrorContains(t, err, "the feature f: its options cannot be read")
}

func TestTheCommandsOfAnObjectRunAtTheSameTime(t *testing.T) {
	run := func(scripts ...string) ([]byte, error) {
		cmd := exec.CommandContext(t.Context(), "/bin/sh", "-c", "mkfifo pipe; "+inParallel(scripts))
		cmd.Dir = t.TempDir()
		return cmd.Output()
	}
	// Neither end of the pipe opens without the other.
	output, err := run("cat pipe", "echo 'it is' >pipe")
	require.NoError(t, err)
	require.Equal(t, "it is\n", string(output))

	_, err = run("exit 3", "true")
	require.ErrorContains(t, err, "exit status 3")
}
