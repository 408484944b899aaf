package catalog

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/sandbox"
)

func TestEveryEntryIsPinnedAndKeepsAModelsNameAsText(t *testing.T) {
	c, err := Load("")
	require.NoError(t, err)
	require.Len(t, c.All(), 15)
	const model = `a"}, "x": {"$(reboot)`
	for _, h := range c.All() {
		require.True(t, h.Tested || h.Limit != "", "%s is tested, or else says what is known", h.Name)
		for _, name := range h.NPM {
			require.Regexp(t, regexp.MustCompile(`.@\d+\.\d+\.\d+$`), name)
		}
		for _, p := range h.Providers {
			for _, a := range []sandbox.Agent{{Provider: p.Name}, {Provider: p.Name, Model: model, BaseURL: "https://a.test/"}} {
				env, err := h.Environment(a, Options{Ask: a.Model != "", ProviderTools: a.Model != "" || h.NeedsProviderTools})
				require.NoError(t, err)
				for name, value := range env {
					var document map[string]any
					if strings.HasPrefix(value, "{") {
						require.NoError(t, json.Unmarshal([]byte(value), &document), "%s of %s", name, h.Name)
						require.NotContains(t, document, "x")
					}
				}
			}
		}
	}
}

func TestTheProviderThatIsChosen(t *testing.T) {
	c, err := Load("")
	require.NoError(t, err)
	h, err := c.Find("")
	require.NoError(t, err)
	for _, c := range [][5]string{
		// The model, the base URL, the key that is given, the one that is stored, and the choice.
		{"", "", "", "", "anthropic"}, {"", "", "", "google", "google"}, {"", "", "openai", "google", "openai"},
		{"openrouter/a/b", "", "openai", "", "openrouter"}, {"meta/llama", "http://a.test", "", "google", "openai"},
	} {
		is := func(name string) func(*Provider) bool { return func(p *Provider) bool { return p.Name == name } }
		require.Equal(t, c[4], h.ChooseProvider(sandbox.Agent{Model: c[0], BaseURL: c[1]}, is(c[2]), is(c[3])).Name, c)
	}
}

func TestAnOperatorsCatalogue(t *testing.T) {
	c, err := Load("default: mine\nharnesses:\n  mine: {command: my-agent, providers: [openai]}\n  codex: {command: other}\n")
	require.NoError(t, err)
	require.Equal(t, []any{16, "mine", false}, []any{len(c.All()), c.All()[0].Name, c.Harnesses["codex"].Installs()})
	for text, says := range map[string]string{
		"harnesses: {a: {comand: x}}": "comand", "harnesses: {a: {}}": "no command", "harnesses: {a: {command: x, providers: [b]}}": `no provider "b"`,
		"harnesses: {a: {command: x, env: {A: '{{.Nope}}'}}}": "Nope", "harnesses: {a/b: {command: x}}": "cannot name", "providers: {a: }": "needs a secret",
		"default: b": `no harness "b"`, "version: 2": "version is 2",
	} {
		_, err := Load(text)
		require.ErrorContains(t, err, says)
	}
}

func TestAProvidersWebToolsAreOffUnlessTheyAreAllowed(t *testing.T) {
	c, err := Load("")
	require.NoError(t, err)
	for name, off := range map[string]string{
		"claude-code": "no-provider-tools", "codex": `"web_search": "disabled"`, "gemini": "no-provider-tools",
		"auggie": "--remove-tool", "cline": "no-provider-tools", "droid": "--remove-tools", "mistral-vibe": "web_search",
		"qwen-code": "ENABLE_WEB_SEARCH:false",
	} {
		for _, allowed := range []bool{false, true} {
			env, err := c.Harnesses[name].Environment(sandbox.Agent{}, Options{ProviderTools: allowed})
			require.NoError(t, err)
			require.Equal(t, !allowed, strings.Contains(fmt.Sprint(env), off), name)
		}
	}
	for _, name := range []string{"amp", "cursor"} {
		_, err := c.Harnesses[name].Environment(sandbox.Agent{}, Options{})
		require.ErrorContains(t, err, "provider-tools")
	}
}
