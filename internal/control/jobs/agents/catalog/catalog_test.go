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

func TestEveryEntryPinsItsPackagesAndEscapesTheModelsName(t *testing.T) {
	c, err := Load("")
	require.NoError(t, err)
	require.Len(t, c.All(), 15)
	const model = `a"}, "x": {"$(reboot)`
	for _, h := range c.All() {
		require.True(t, h.Tested || h.Limit != "", "%s must be tested, or state its limits", h.Name)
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

func TestChooseProvider(t *testing.T) {
	c, err := Load("")
	require.NoError(t, err)
	harness, err := c.Find("")
	require.NoError(t, err)
	is := func(name string) func(*Provider) bool { return func(p *Provider) bool { return p.Name == name } }

	for _, test := range []struct{ model, baseURL, preferred, available, want string }{
		{want: "anthropic"},
		{available: "google", want: "google"},
		{preferred: "openai", available: "google", want: "openai"},
		{model: "openrouter/a/b", preferred: "openai", want: "openrouter"},
		{model: "meta/llama", baseURL: "http://a.test", available: "google", want: "openai"},
	} {
		agent := sandbox.Agent{Model: test.model, BaseURL: test.baseURL}
		require.Equal(t, test.want, harness.ChooseProvider(agent, is(test.preferred), is(test.available)).Name, test)
	}
}

func TestAnOperatorCanAddAndReplaceEntries(t *testing.T) {
	c, err := Load(`
default: mine
harnesses:
  mine: {command: my-agent, providers: [openai]}
  codex: {command: other}
`)
	require.NoError(t, err)
	require.Len(t, c.All(), 16)
	require.Equal(t, "mine", c.All()[0].Name)
	require.False(t, c.Harnesses["codex"].Installs())
}

func TestAnInvalidCatalogIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"harnesses: {a: {comand: x}}":                         "comand",
		"harnesses: {a: {}}":                                  "no command",
		"harnesses: {a: {command: x, providers: [b]}}":        `no provider "b"`,
		"harnesses: {a: {command: x, env: {A: '{{.Nope}}'}}}": "Nope",
		"harnesses: {a/b: {command: x}}":                      "cannot name",
		"providers: {a: }":                                    "needs a secret",
		"default: b":                                          `no harness "b"`,
		"version: 2":                                          "version is 2",
	} {
		_, err := Load(text)
		require.ErrorContains(t, err, want)
	}
}

func TestTheInstallScriptIsStable(t *testing.T) {
	harness := &Harness{
		Name:  "a",
		NPM:   []string{"b@1"},
		Apt:   []string{"c"},
		Prune: []string{"d*"},
		Files: map[string]string{"e": "hi"},
	}
	require.Equal(t, strings.Join([]string{
		"mkdir -p /opt/paddock/harnesses/a",
		"cd /opt/paddock/harnesses/a",
		"npm_config_cache=/tmp/npm npm install --prefix . --no-fund --no-audit --no-package-lock --loglevel=error " +
			"--logs-max=0 --cache=/tmp/npm -- 'b@1'",
		"ln -s node_modules/.bin bin",
		"rm -rf /tmp/npm d*",
		"mkdir -p bin /tmp/apt",
		"(cd /tmp/apt",
		"apt-get update --error-on=any",
		"apt-get download -- 'c'",
		`for deb in *.deb; do dpkg-deb --extract "$deb" .; done)`,
		"cp -L /tmp/apt/usr/bin/* bin/",
		"rm -rf /tmp/apt /var/lib/apt/lists/* /var/cache/apt/*.bin",
		"echo aGk= | base64 -d | install -D /dev/stdin './e'",
		"chown -R root: .",
		"chmod -R go=rX .",
	}, " && "), harness.Install())
}

func TestValidateAgent(t *testing.T) {
	docs := sandbox.MCP{Name: "docs", URL: "https://docs.test"}
	require.NoError(t, ValidateAgent(sandbox.Agent{Model: "a/b", BaseURL: "http://a.test", MCP: []sandbox.MCP{docs}}))

	for want, agent := range map[string]sandbox.Agent{
		"cannot name a model":      {Model: "a\nb"},
		"not an http or https URL": {BaseURL: "file:///etc"},
		"user name or token":       {BaseURL: "https://me:secret@a.test"},
		"two MCP servers":          {MCP: []sandbox.MCP{docs, docs}},
		"needs a URL or a command": {MCP: []sandbox.MCP{{Name: "a"}}},
		"there are 33 MCP servers": {MCP: make([]sandbox.MCP, 33)},
	} {
		require.ErrorContains(t, ValidateAgent(agent), want)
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
