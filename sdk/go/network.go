package paddock

import (
	"context"
	"errors"
	"time"
	"unicode/utf8"
)

// Rule is one entry in a sandbox's network policy.
type Rule struct {
	Action string `json:"action" enum:"allow,deny"`
	Rule   string `json:"rule" example:"GET,HEAD example.com/api/*"`
}

// Budget limits a sandbox's use of the network gateway. In a request, a zero field keeps its current value.
type Budget struct {
	MaxConnections int  `json:"max_connections,omitempty" doc:"The most connections that can be open at once"`
	MaxNames       int  `json:"max_names,omitempty" doc:"The most distinct host names that the sandbox can ever look up"`
	MaxBandwidth   Size `json:"max_bandwidth,omitempty" doc:"The most bytes per second, counting both directions"`
}

// Ceiling is the most network access that the sandboxes of an API key or a team can be given.
type Ceiling struct {
	Of    string   `json:"of" doc:"The ID of the API key or team that has the ceiling"`
	Rules []string `json:"rules" nullable:"false"`
}

// Grant gives a sandbox the use of a secret.
type Grant struct {
	Name        string   `json:"name"`
	Variable    string   `json:"variable" doc:"The environment variable that holds the placeholder"`
	Placeholder string   `json:"placeholder" doc:"The dummy value that the sandbox sees instead of the secret. It is useless outside the sandbox."`
	Scope       []string `json:"scope"`
}

// Network describes a sandbox's network access.
type Network struct {
	Rules    []Rule              `json:"rules" nullable:"false" doc:"The network rules. The first matching rule decides. Traffic that matches none is allowed if it is in a secret's scope, and denied otherwise."`
	Secrets  []Grant             `json:"secrets" nullable:"false"`
	Ceilings []Ceiling           `json:"ceilings" nullable:"false" doc:"The network ceilings. Traffic must also be allowed by every ceiling."`
	Presets  map[string][]string `json:"presets" doc:"The rules that each preset expands to on this server"`
	Budget
}

// NetworkChange describes changes to a sandbox's network access. They are applied atomically, in the order of the
// fields.
type NetworkChange struct {
	Rules  []Rule   `json:"rules,omitzero" required:"false" doc:"Replaces all the rules"`
	Remove []string `json:"remove,omitempty" doc:"Rules to remove"`
	Allow  []string `json:"allow,omitempty" doc:"Allow rules to insert before the existing rules"`
	Deny   []string `json:"deny,omitempty" doc:"Deny rules to insert before all other rules, including the new allow rules"`
	Revoke []string `json:"revoke,omitempty" doc:"The names of secrets to revoke"`
	Grant  []string `json:"grant,omitempty" doc:"Secrets to grant, each written as NAME or VARIABLE=NAME"`
	Budget
}

// Network returns the sandbox's network rules, secrets and limits.
func (s *Sandbox) Network(ctx context.Context) (*Network, error) {
	return fetch[Network](ctx, s.client, get(s.path+"/network"))
}

// UpdateNetwork changes the sandbox's network access. It returns once the change is in effect and the connections that
// are no longer allowed have been closed.
func (s *Sandbox) UpdateNetwork(ctx context.Context, change NetworkChange) (*Network, error) {
	return fetch[Network](ctx, s.client, patch(s.path+"/network", change))
}

// Secret describes a credential that the gateway adds to a sandbox's requests. Its value can never be read back.
type Secret struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Scope     []string  `json:"scope"`
	Header    string    `json:"header,omitempty"`
	Version   int64     `json:"version" doc:"A number that increases each time the secret is set"`
	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
}

// SecretRequest creates a secret, or rotates the secret that already has the name.
type SecretRequest struct {
	Name   string   `json:"name"`
	Value  string   `json:"value" writeOnly:"true" doc:"The secret's value. Leading and trailing whitespace is removed."`
	Scope  []string `json:"scope,omitempty" doc:"Network rules that say where the secret may be sent. Optional when rotating a secret."`
	Header *string  `json:"header,omitempty" doc:"A header to set on every request in the secret's scope: either a header name, or NAME: text with {secret} in the text. An empty string removes the header."`
}

// SetSecret creates or rotates a secret. Once it returns, no running sandbox uses the old value.
func (c *Client) SetSecret(ctx context.Context, req SecretRequest) (*Secret, error) {
	// checkUTF8 is not used here, because its error quotes the text.
	if !utf8.ValidString(req.Value) {
		return nil, errors.New("the secret is not UTF-8 text; check that it is the right value")
	}
	return fetch[Secret](ctx, c, post("/v1/secrets", req))
}

// ListSecrets returns the team's secrets, without their values.
func (c *Client) ListSecrets(ctx context.Context) ([]Secret, error) {
	return list[Secret](ctx, c, "/v1/secrets", params())
}

// DeleteSecret deletes a secret, revokes it from every sandbox, and aborts the requests that are using it.
func (c *Client) DeleteSecret(ctx context.Context, name string) error {
	return c.call(ctx, remove("/v1/secrets"+segment(name)), nil)
}
