// Package catalog is the catalogue of coding agents: how each is installed and started, and where its model is.
package catalog

import (
	"cmp"
	_ "embed" // for the catalogue
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

const formatVersion = 1

//go:embed catalogue.yaml
var builtIn string

// Catalogue is a file of harnesses. docs/agents.md describes it.
type Catalogue struct {
	Version   int                  `yaml:"version"`
	Default   string               `yaml:"default"`
	Providers map[string]*Provider `yaml:"providers"`
	Harnesses map[string]*Harness  `yaml:"harnesses"`
}

// Provider is a service that has models.
type Provider struct {
	Name string `yaml:"-"`
	// Secret names both the team's secret and the variable with its placeholder.
	Secret string `yaml:"secret"`
	URL    string `yaml:"url"`
	// Hosts are further rules that it needs.
	Hosts []string `yaml:"hosts"`
}

// Harness is a coding agent that speaks ACP on its standard streams.
type Harness struct {
	Name    string   `yaml:"-"`
	Title   string   `yaml:"title"`
	Aliases []string `yaml:"aliases"`
	Tested  bool     `yaml:"tested"`
	Limit   string   `yaml:"limit"`

	NPM []string `yaml:"npm"`
	// Apt has Debian packages whose programs it needs.
	Apt   []string          `yaml:"apt"`
	Prune []string          `yaml:"prune"`
	Files map[string]string `yaml:"files"`

	Command       string            `yaml:"command"`
	Env           map[string]string `yaml:"env"`
	ProviderNames []string          `yaml:"providers"`
	Providers     []*Provider       `yaml:"-"`
	// Custom is the provider that a base URL is taken to be like.
	Custom string `yaml:"custom"`
	Modes  struct {
		Allow string `yaml:"allow"`
		Ask   string `yaml:"ask"`
	} `yaml:"modes"`
	// NeedsProviderTools is set if its provider's web tools cannot be turned off. It then runs only where they are allowed.
	NeedsProviderTools bool `yaml:"needs_provider_tools"`
	// State has the paths in the home where it keeps its own files.
	State []string `yaml:"state"`
}

// Load returns the built-in catalogue, with the entries of another text, if there is one, laid over it.
func Load(more string) (*Catalogue, error) {
	c := &Catalogue{}
	for _, text := range []string{builtIn, more} {
		decoder := yaml.NewDecoder(strings.NewReader(text))
		decoder.KnownFields(true)
		if err := decoder.Decode(c); err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
	}
	if c.Version != formatVersion {
		return nil, fmt.Errorf("its version is %d, and this release reads %d", c.Version, formatVersion)
	}
	for name, p := range c.Providers {
		if p == nil || p.Secret == "" || CheckURL("its url", p.URL) != nil {
			return nil, fmt.Errorf("the provider %s needs a secret and an http or https url", name)
		}
		p.Name = name
	}
	for name, h := range c.Harnesses {
		if err := c.settle(name, h); err != nil {
			return nil, fmt.Errorf("the harness %s: %w", name, err)
		}
	}
	_, err := c.Find("")
	return c, err
}

func (c *Catalogue) settle(name string, h *Harness) error {
	if h == nil || h.Command == "" {
		return errors.New("it has no command")
	}
	h.Name = name
	h.Title = cmp.Or(h.Title, name)
	for _, provider := range h.ProviderNames {
		if c.Providers[provider] == nil {
			return fmt.Errorf("there is no provider %q", provider)
		}
		h.Providers = append(h.Providers, c.Providers[provider])
	}
	_, err := h.Environment(sandbox.Agent{}, Options{ProviderTools: h.NeedsProviderTools})
	return cmp.Or(sandbox.ValidateName("harness", name), err)
}

// All lists the harnesses, the tested ones first.
func (c *Catalogue) All() []*Harness {
	rank := func(h *Harness) int { return slices.Index([]bool{h.Name == c.Default, h.Tested, true}, true) }
	return slices.SortedFunc(maps.Values(c.Harnesses), func(a, b *Harness) int { return cmp.Or(rank(a)-rank(b), strings.Compare(a.Name, b.Name)) })
}

// Find returns the harness that has a name or an alias, or the default for none.
func (c *Catalogue) Find(name string) (*Harness, error) {
	if command, ok := strings.CutPrefix(name, sandbox.CommandHarnessPrefix); ok {
		if strings.TrimSpace(command) == "" || strings.ContainsRune(command, 0) || len(command) > sandbox.MaxString {
			return nil, errdefs.New(errdefs.Invalid, "the harness %.40q has no usable command", name).WithHint("write it like 'acp:python3 agent.py'")
		}
		return &Harness{Name: name, Title: command, Command: command}, nil
	}
	var names []string
	for _, h := range c.All() {
		if wanted := strings.ToLower(cmp.Or(name, c.Default)); strings.EqualFold(h.Name, wanted) || slices.Contains(h.Aliases, wanted) {
			return h, nil
		}
		names = append(names, h.Name)
	}
	return nil, errdefs.New(errdefs.Invalid, "there is no harness %.80q", cmp.Or(name, c.Default)).WithHint("choose from %s; or give any program as acp:COMMAND", strings.Join(names, ", "))
}
