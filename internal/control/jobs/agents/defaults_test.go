package agents_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/jobs/agents"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/catalog"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// secretScopes maps the name of each stored secret to the host that it may be sent to.
type secretScopes map[string]string

func (s secretScopes) Secret(_ context.Context, _, name string) (*database.Secret, error) {
	host, stored := s[name]
	if !stored {
		return nil, database.ErrNotFound
	}
	scope, err := netpolicy.ParseAll("scope", []string{host})
	return &database.Secret{Name: name, Scope: scope}, err
}

func TestASandboxGetsOnlyWhatItsAgentNeeds(t *testing.T) {
	t.Parallel()
	builtIn, err := catalog.Load("")
	require.NoError(t, err)
	defaults := &agents.SandboxDefaults{
		Catalog: builtIn,
		Secrets: secretScopes{"OPENAI_API_KEY": "api.openai.com", "MINE": "models.test"},
	}

	for name, c := range map[string]struct {
		agent sandbox.Agent
		env   map[string]string
		grant []string

		wantAllow, wantGrant []string
		wantError            string
	}{
		"a stored key is granted, with no rule": {wantGrant: []string{"OPENAI_API_KEY"}},
		"a key in a variable needs a rule": {
			env:       map[string]string{"ANTHROPIC_API_KEY": "key"},
			wantAllow: []string{"https://api.anthropic.com"},
		},
		"the caller's own grant wins": {
			agent:     sandbox.Agent{BaseURL: "https://models.test/v1"},
			grant:     []string{"OPENAI_API_KEY=MINE"},
			wantGrant: []string{"OPENAI_API_KEY=MINE"},
		},
		"a plain HTTP server gets no key": {
			agent:     sandbox.Agent{BaseURL: "http://models.test:8000/v1"},
			wantAllow: []string{"http://models.test:8000"},
		},
		"a command reaches its model and MCP servers": {
			agent: sandbox.Agent{
				Harness: "acp:mine",
				BaseURL: "https://models.test/v1",
				MCP:     []sandbox.MCP{{Name: "docs", URL: "https://docs.test/mcp"}},
			},
			wantAllow: []string{"https://docs.test", "https://models.test"},
		},
		"no key":              {agent: sandbox.Agent{Harness: "claude"}, wantError: "no secret ANTHROPIC_API_KEY"},
		"a key for elsewhere": {agent: sandbox.Agent{BaseURL: "https://models.test"}, wantError: "does not cover"},
		"a key over HTTP": {
			agent:     sandbox.Agent{BaseURL: "http://models.test"},
			grant:     []string{"OPENAI_API_KEY"},
			wantError: "plain HTTP",
		},
	} {
		req := &lifecycle.Request{Agent: &c.agent, Env: c.env, Network: network.Change{Grant: c.grant}}
		err := defaults.ApplyDefaults(t.Context(), "team", req)
		if c.wantError != "" {
			require.ErrorContains(t, err, c.wantError, name)
			continue
		}
		require.NoError(t, err, name)
		require.Equal(t, c.wantAllow, req.Network.Allow, name)
		require.Equal(t, c.wantGrant, req.Network.Grant, name)
		require.Empty(t, c.agent.Provider, "the caller's settings are not modified")
	}
}
