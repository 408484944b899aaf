package mcp

import (
	"net/url"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func TestQueryParametersFillTheCreateRequest(t *testing.T) {
	query, err := url.ParseQuery("session=s&template=code&cpus=0.5&memory=4g&processes=9&ttl=1h&idle=0&ephemeral=true" +
		"&allow=pypi&allow=npm&secret=TOKEN&env=A=1&env=B=&label=k=v&volume=data:/data:ro&max_names=5&harness=codex")
	require.NoError(t, err)

	got, err := parseQuery(query)
	require.NoError(t, err)
	require.Equal(t, &settings{session: "s", CreateRequest: paddock.CreateRequest{
		Template:      "code",
		CPUs:          0.5,
		Memory:        4 * paddock.GiB,
		Processes:     9,
		TTL:           paddock.Hour,
		Idle:          new(paddock.Duration(0)),
		Ephemeral:     true,
		Allow:         []string{"pypi", "npm"},
		Secrets:       []string{"TOKEN"},
		Env:           map[string]string{"A": "1", "B": ""},
		Labels:        map[string]string{"k": "v"},
		Volumes:       []paddock.Mount{{Volume: "data", Path: "/data", ReadOnly: true}},
		Budget:        paddock.Budget{MaxNames: 5},
		AgentSettings: paddock.AgentSettings{Harness: "codex"},
	}}, got)
}

// This fails if a new field of paddock.CreateRequest has a type that setField does not know.
func TestEveryQueryParameterAcceptsAValue(t *testing.T) {
	for name, field := range new(settings).parameters() {
		accepts := func(text string) bool { return setField(field, text) == nil }
		require.True(t, slices.ContainsFunc([]string{"1", "1g", "a=b", "a:/b"}, accepts), name)
	}
}

func TestABadQueryParameterIsRefused(t *testing.T) {
	for text, cause := range map[string]string{
		"alow=pypi":        `unknown parameter "alow"`,
		"name=":            "name is empty",
		"idle=1m&idle=2m":  "idle more than once",
		"name=a&session=b": "both a name and a session",
		"memory=lots":      "memory cannot be",
		"processes=1.5":    "not a whole number",
		"cpus=two":         "not a number",
		"ephemeral=maybe":  "not true or false",
		"env=A":            "not KEY=VALUE",
		"volume=data":      "not NAME:/PATH",
	} {
		query, err := url.ParseQuery(text)
		require.NoError(t, err)
		_, err = parseQuery(query)
		require.ErrorContains(t, err, cause)
	}
}
