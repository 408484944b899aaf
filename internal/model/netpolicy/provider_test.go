package netpolicy

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDecideProviderTools(t *testing.T) {
	for _, c := range []struct {
		entries, ceiling string
		allowed          bool
	}{
		{"", "", false},
		{"api.example.com;pypi;*.com;GET *;*/docs/*;*:443;tcp://*:*;0.0.0.0/0", "", false},
		{"*", "", true},
		{"!a.example;*", "", true},
		{"Provider-Tools", "", true},
		{"!provider-tools;*", "", false},
		{"!*;provider-tools", "", false},
		{"*", "*.example.com", false},
		{"*", "provider-tools", true},
		{"provider-tools", "*", true},
	} {
		var p Policy
		for text := range strings.FieldsFuncSeq(c.entries, func(r rune) bool { return r == ';' }) {
			rule, err := Parse(strings.TrimPrefix(text, "!"))
			require.NoError(t, err)
			p.Entries = append(p.Entries, Entry{Deny: text[0] == '!', Rule: rule})
		}
		if c.ceiling != "" {
			rules, err := ParseAll("ceiling", []string{c.ceiling})
			require.NoError(t, err)
			p.Ceilings = []Ceiling{{Rules: rules}}
		}
		require.Equal(t, c.allowed, p.DecideProviderTools().Allowed, c)
	}
}

func TestProviderToolsPresetAllowsNoHost(t *testing.T) {
	rule, err := Parse(ProviderTools)
	require.NoError(t, err)
	p := Policy{Entries: AllowEntries([]Rule{rule})}
	require.False(t, p.DecideHost(ProviderTools).Allowed)
	require.False(t, rule.HasExplicitHosts())
	require.Nil(t, p.ExcludingCeiling(rule))
	p.Ceilings = []Ceiling{{}}
	require.NotNil(t, p.ExcludingCeiling(rule))
}
