package catalog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"text/template"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

const maxMCP, maxSetting = 32, 2048

// CheckURL refuses an address that is not plain HTTP or HTTPS.
func CheckURL(what, address string) error {
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || len(address) > maxSetting:
		return errdefs.New(errdefs.Invalid, "%s is not an http or https URL", what).WithHint("write it like https://example.com/v1")
	case u.User != nil:
		return errdefs.New(errdefs.Invalid, "%s has a user or token in it, which the sandbox would see", what).WithHint("store that with `paddock secret set`")
	}
	return nil
}

// Check refuses settings that their user got wrong.
func Check(a sandbox.Agent) error {
	if len(a.Model) > maxSetting || strings.ContainsFunc(a.Model, func(r rune) bool { return r < ' ' }) {
		return errdefs.New(errdefs.Invalid, "%.80q cannot name a model", a.Model).WithHint("give its name as the provider does")
	} else if len(a.MCP) > maxMCP {
		return errdefs.New(errdefs.Invalid, "there are %d MCP servers", len(a.MCP)).WithHint("give at most %d", maxMCP)
	}
	var err error
	if a.BaseURL != "" {
		err = CheckURL("the base URL", a.BaseURL)
	}
	for i, server := range a.MCP {
		err = cmp.Or(err, sandbox.ValidateName("MCP server", server.Name))
		switch {
		case (server.URL == "") == (server.Command == "") || len(server.Command) > sandbox.MaxString || strings.ContainsRune(server.Command, 0):
			return errdefs.New(errdefs.Invalid, "the MCP server %.80q needs a URL or a command, and not both", server.Name).WithHint("give one of them")
		case slices.ContainsFunc(a.MCP[:i], func(other sandbox.MCP) bool { return other.Name == server.Name }):
			return errdefs.New(errdefs.Invalid, "two MCP servers are named %.80q", server.Name).WithHint("rename one")
		case server.URL != "":
			err = cmp.Or(err, CheckURL("the URL of the MCP server "+server.Name, server.URL))
		}
	}
	return err
}

// Provider returns the one of its own that has a name, or nil.
func (h *Harness) Provider(name string) *Provider {
	if i := slices.Index(h.ProviderNames, name); i >= 0 {
		return h.Providers[i]
	}
	return nil
}

// Choose picks the provider: that which the model names, else the first whose key is given, else that which a base URL stands for, else
// the first whose key is stored. It is nil for a harness that has none.
func (h *Harness) Choose(a sandbox.Agent, given, stored func(*Provider) bool) *Provider {
	if prefix, _, ok := strings.Cut(a.Model, "/"); ok && h.Provider(prefix) != nil {
		return h.Provider(prefix)
	} else if len(h.Providers) == 0 {
		return nil
	} else if i := slices.IndexFunc(h.Providers, given); i >= 0 {
		return h.Providers[i]
	} else if a.BaseURL != "" {
		return cmp.Or(h.Provider(h.Custom), h.Providers[0])
	}
	return h.Providers[max(slices.IndexFunc(h.Providers, stored), 0)]
}

// Script returns a line of shell that becomes the harness.
func (h *Harness) Script() string {
	if strings.HasPrefix(h.Name, sandbox.CommandHarnessPrefix) {
		return h.Command
	}
	return fmt.Sprintf(`export HARNESS=%s; PATH="$PATH:$HARNESS/bin"; exec %s`, h.Dir(), h.Command)
}

// Mode returns the ACP mode in which it asks for permission, or does not. It may be empty.
func (h *Harness) Mode(ask bool) string {
	if ask {
		return h.Modes.Ask
	}
	return h.Modes.Allow
}

// Options are the settings of one start of a harness.
type Options struct {
	// Ask has it ask for permission.
	Ask bool
	// ProviderTools lets it use its provider's web search, web fetch and remote MCP.
	ProviderTools bool
}

// Environment returns its variables.
func (h *Harness) Environment(a sandbox.Agent, options Options) (map[string]string, error) {
	if h.NeedsProviderTools && !options.ProviderTools {
		return nil, errdefs.New(errdefs.Forbidden, "%s can reach any URL through its provider, and that cannot be turned off", h.Title).
			WithHint("allow that with `paddock net allow SANDBOX %s`, or choose another harness", netpolicy.ProviderTools)
	}
	p := cmp.Or(h.Provider(a.Provider), &Provider{})
	values := map[string]any{
		"Provider": p.Name, "Secret": p.Secret, "Model": strings.TrimPrefix(a.Model, p.Name+"/"), "Dir": h.Dir(),
		"BaseURL": strings.TrimRight(cmp.Or(a.BaseURL, p.URL), "/"), "Custom": a.BaseURL != "",
		"Ask": options.Ask, "ProviderTools": options.ProviderTools,
	}
	functions := template.FuncMap{"json": func(value any) (string, error) {
		encoded, err := json.Marshal(value)
		return string(encoded), err
	}}
	texts := h.Env
	env := map[string]string{}
	if strings.HasPrefix(h.Name, sandbox.CommandHarnessPrefix) {
		texts = map[string]string{"PADDOCK_MODEL": "{{.Model}}", "PADDOCK_BASE_URL": "{{.BaseURL}}"}
	}
	for name, text := range texts {
		var value strings.Builder
		t, err := template.New(name).Funcs(functions).Option("missingkey=error").Parse(text)
		if err == nil {
			err = t.Execute(&value, values)
		}
		if err != nil {
			return nil, err
		} else if value.Len() > 0 {
			env[name] = value.String()
		}
	}
	return env, nil
}
