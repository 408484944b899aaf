package catalog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// commandHarnessEnv is the environment of a harness of the form acp:COMMAND.
var commandHarnessEnv = map[string]string{"PADDOCK_MODEL": "{{.Model}}", "PADDOCK_BASE_URL": "{{.BaseURL}}"}

// Options are the settings for one start of a harness.
type Options struct {
	// Ask makes the harness ask for permission before it acts.
	Ask bool
	// ProviderTools lets the harness use its provider's web search, web fetch and remote MCP.
	ProviderTools bool
}

// Provider returns the harness's provider with a name, or nil if the harness has no such provider.
func (h *Harness) Provider(name string) *Provider {
	i := slices.Index(h.ProviderNames, name)
	if i < 0 {
		return nil
	}
	return h.Providers[i]
}

// ChooseProvider returns nil if the harness has no providers. Otherwise it returns the first of these that exists:
//
//  1. the provider that the model names, as in "openai/gpt-5";
//  2. the first provider that is preferred;
//  3. the provider whose API a custom base URL is assumed to have, if the agent has a base URL;
//  4. the first provider that is available;
//  5. the harness's first provider.
func (h *Harness) ChooseProvider(agent sandbox.Agent, preferred, available func(*Provider) bool) *Provider {
	if len(h.Providers) == 0 {
		return nil
	}
	if prefix, _, ok := strings.Cut(agent.Model, "/"); ok && h.Provider(prefix) != nil {
		return h.Provider(prefix)
	}
	if i := slices.IndexFunc(h.Providers, preferred); i >= 0 {
		return h.Providers[i]
	}
	if agent.BaseURL != "" {
		return cmp.Or(h.Provider(h.CustomProvider), h.Providers[0])
	}
	if i := slices.IndexFunc(h.Providers, available); i >= 0 {
		return h.Providers[i]
	}
	return h.Providers[0]
}

// isCommand reports whether the harness is of the form acp:COMMAND, and not an entry of the catalog.
func (h *Harness) isCommand() bool { return strings.HasPrefix(h.Name, sandbox.CommandHarnessPrefix) }

// Script returns the shell script that runs the harness.
func (h *Harness) Script() string {
	if h.isCommand() {
		return h.Command
	}
	return fmt.Sprintf(`export HARNESS=%s; PATH="$PATH:$HARNESS/bin"; exec %s`, h.Dir(), h.Command)
}

// Mode returns the ACP mode in which the harness does or does not ask for permission, or "" if it has no such mode.
func (h *Harness) Mode(ask bool) string {
	if ask {
		return h.Modes.Ask
	}
	return h.Modes.Allow
}

// Environment returns the variables to start the harness with. A variable whose template expands to nothing is omitted.
func (h *Harness) Environment(agent sandbox.Agent, options Options) (map[string]string, error) {
	if h.NeedsProviderTools && !options.ProviderTools {
		const problem = "%s can reach any URL through its provider, and that cannot be turned off"
		return nil, errdefs.New(errdefs.Forbidden, problem, h.Title).
			WithHint("allow that with `paddock net allow SANDBOX %s`, or choose another harness", netpolicy.ProviderTools)
	}

	templates := h.Env
	if h.isCommand() {
		templates = commandHarnessEnv
	}
	values := h.templateValues(agent, options)
	env := map[string]string{}
	for name, text := range templates {
		value, err := expand(name, text, values)
		if err != nil {
			return nil, err
		}
		if value != "" {
			env[name] = value
		}
	}
	return env, nil
}

// templateValues returns what the templates in a catalog can refer to. docs/agents.md lists these names.
func (h *Harness) templateValues(agent sandbox.Agent, options Options) map[string]any {
	provider := h.Provider(agent.Provider)
	if provider == nil {
		provider = &Provider{}
	}
	return map[string]any{
		"Provider":      provider.Name,
		"Secret":        provider.Secret,
		"Model":         strings.TrimPrefix(agent.Model, provider.Name+"/"),
		"BaseURL":       strings.TrimRight(cmp.Or(agent.BaseURL, provider.URL), "/"),
		"Custom":        agent.BaseURL != "",
		"Dir":           h.Dir(),
		"Ask":           options.Ask,
		"ProviderTools": options.ProviderTools,
	}
}

func expand(name, text string, values map[string]any) (string, error) {
	parsed, err := template.New(name).Funcs(template.FuncMap{"json": toJSON}).Option("missingkey=error").Parse(text)
	if err != nil {
		return "", fmt.Errorf("parse the variable %s: %w", name, err)
	}
	var value strings.Builder
	if err := parsed.Execute(&value, values); err != nil {
		return "", fmt.Errorf("expand the variable %s: %w", name, err)
	}
	return value.String(), nil
}

func toJSON(value any) (string, error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return "", fmt.Errorf("encode a value as JSON: %w", err)
	}
	return string(encoded), nil
}
