package agents

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/jobs/agents/acp"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/catalog"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
)

const (
	defaultTimeout = 24 * time.Hour
	// promptPreviewSize is how many bytes of the prompt a turn's progress has.
	promptPreviewSize = 1000
)

// resolveSettings returns the initial progress of a new turn. A setting that the request omits comes from the session's
// last turn, or for a new session from the sandbox.
func (s *Service) resolveSettings(ctx context.Context, box *sandbox.Sandbox, req Request) (*Progress, error) {
	if box.DecryptErr != nil {
		return nil, box.DecryptErr
	}
	last, err := s.newestTurn(ctx, box, database.JobFilter{Session: req.Session})
	if err != nil {
		return nil, err
	}

	inherited := Progress{Agent: agentOf(box)}
	if last != nil {
		inherited = last.Progress
	}
	agent, err := s.resolveAgent(box, req.Agent, inherited.Agent)
	if err != nil {
		return nil, err
	}
	return &Progress{
		Agent:       agent,
		Permissions: cmp.Or(req.Permissions, inherited.Permissions, acp.PermissionsAllow),
		Timeout:     cmp.Or(req.Timeout, defaultTimeout),
		Prompt:      strings.ToValidUTF8(req.Prompt[:min(len(req.Prompt), promptPreviewSize)], ""),
	}, nil
}

// agentOf returns the agent settings that a sandbox was created with, which may be empty.
func agentOf(box *sandbox.Sandbox) sandbox.Agent {
	if box.Agent == nil {
		return sandbox.Agent{}
	}
	return *box.Agent
}

// resolveAgent overrides the inherited settings with the requested settings, and chooses the model's provider.
func (s *Service) resolveAgent(box *sandbox.Sandbox, requested, inherited sandbox.Agent) (sandbox.Agent, error) {
	harness, err := s.installedHarness(box, cmp.Or(requested.Harness, inherited.Harness))
	if err != nil {
		return sandbox.Agent{}, err
	}
	if harness.Name != inherited.Harness {
		// The name of one harness's model means nothing to another harness.
		inherited = agentOf(box)
		if harness.Name != inherited.Harness {
			inherited = sandbox.Agent{MCP: inherited.MCP}
		}
	}

	agent := sandbox.Agent{
		Harness: harness.Name,
		Model:   cmp.Or(requested.Model, inherited.Model),
		BaseURL: cmp.Or(requested.BaseURL, inherited.BaseURL),
		MCP:     inherited.MCP,
	}
	if requested.MCP != nil {
		agent.MCP = requested.MCP
	}

	// A session stays with its provider for as long as the sandbox has that provider's key.
	usable := func(provider *catalog.Provider) bool { return hasKey(box, provider) }
	preferred := func(provider *catalog.Provider) bool {
		return usable(provider) && (inherited.Provider == "" || inherited.Provider == provider.Name)
	}
	provider := harness.ChooseProvider(agent, preferred, usable)
	if provider == nil {
		return agent, nil
	}
	if agent.BaseURL == "" && !usable(provider) {
		return sandbox.Agent{}, errdefs.New(errdefs.Conflict, "the sandbox has no key for the provider %s", provider.Name).
			WithHint("grant the key with `paddock secret grant %s %s`", box.ID, provider.Secret)
	}
	agent.Provider = provider.Name
	return agent, nil
}

// installedHarness finds a harness that the sandbox can run. An empty name means the first harness in the sandbox's
// template, or the catalog's default if the template has none.
func (s *Service) installedHarness(box *sandbox.Sandbox, name string) (*catalog.Harness, error) {
	var manifest image.Manifest
	if len(box.Manifest) > 0 {
		if err := json.Unmarshal(box.Manifest, &manifest); err != nil {
			return nil, fmt.Errorf("decode the template's manifest: %w", err)
		}
	}
	if name == "" && len(manifest.Harnesses) > 0 {
		name = manifest.Harnesses[0]
	}

	harness, err := s.Catalog.Find(name)
	if err != nil {
		return nil, err
	}
	if harness.Installs() && !slices.Contains(manifest.Harnesses, harness.Name) {
		return nil, errdefs.New(errdefs.Conflict, "the sandbox does not have %s", harness.Title).
			WithHint("create a sandbox with `--harness %s`, or use acp:COMMAND to run a program that it has", harness.Name)
	}
	return harness, nil
}

// hasKey reports whether a sandbox has a provider's API key, as a variable or as a granted secret.
func hasKey(box *sandbox.Sandbox, provider *catalog.Provider) bool {
	if box.Env[provider.Secret] != "" {
		return true
	}
	return slices.ContainsFunc(box.Network.Grants, func(grant sandbox.Grant) bool {
		return grant.Variable == provider.Secret
	})
}
