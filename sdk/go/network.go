package paddock

import (
	"context"
	"errors"
	"net/http"
	"time"
)

// Rule is one entry of a sandbox's policy.
type Rule struct {
	Action string `json:"action" enum:"allow,deny"`
	Rule   string `json:"rule" example:"GET,HEAD example.com/api/*"`
}

// Budget bounds what a sandbox takes of the gateway. In a request, zero leaves a field as it is.
type Budget struct {
	MaxConnections int  `json:"max_connections,omitempty" doc:"Open at once"`
	MaxNames       int  `json:"max_names,omitempty" doc:"Different names that are ever looked up"`
	MaxBandwidth   Size `json:"max_bandwidth,omitempty" doc:"Bytes a second, both ways together"`
}

// Ceiling is all that the sandboxes of a key or a team may ever reach.
type Ceiling struct {
	Of    string   `json:"of" doc:"The ID of the key or team"`
	Rules []string `json:"rules" nullable:"false"`
}

// Grant is a secret that a sandbox may use.
type Grant struct {
	Name        string   `json:"name"`
	Variable    string   `json:"variable"`
	Placeholder string   `json:"placeholder" doc:"What the variable holds. It is worth nothing outside the sandbox."`
	Scope       []string `json:"scope"`
}

// Network is what a sandbox may reach.
type Network struct {
	Rules    []Rule              `json:"rules" nullable:"false" doc:"The first that matches decides. Then come the secrets' scopes, and all else is denied."`
	Secrets  []Grant             `json:"secrets" nullable:"false"`
	Ceilings []Ceiling           `json:"ceilings" nullable:"false" doc:"Traffic must be within each of them too"`
	Presets  map[string][]string `json:"presets" doc:"The rules that each preset stands for on this server"`
	Budget
}

// NetworkChange edits a sandbox's network, wholly or not at all, in the order of its fields.
type NetworkChange struct {
	Rules  []Rule   `json:"rules,omitzero" required:"false" doc:"Replaces the whole list"`
	Remove []string `json:"remove,omitempty"`
	Allow  []string `json:"allow,omitempty" doc:"Put before the other rules"`
	Deny   []string `json:"deny,omitempty" doc:"Put before those"`
	Revoke []string `json:"revoke,omitempty" doc:"Names of secrets"`
	Grant  []string `json:"grant,omitempty" doc:"Secrets, each NAME or VARIABLE=NAME"`
	Budget
}

// Network describes what the sandbox may reach.
func (s *Sandbox) Network(ctx context.Context) (*Network, error) {
	return fetch[Network](ctx, s.client, request{method: http.MethodGet, path: s.path + "/network"})
}

// UpdateNetwork returns when the change binds, and the flows that it withdrew have closed.
func (s *Sandbox) UpdateNetwork(ctx context.Context, change NetworkChange) (*Network, error) {
	return fetch[Network](ctx, s.client, request{method: http.MethodPatch, path: s.path + "/network", json: change})
}

// Secret describes a credential. Its value can never be read back.
type Secret struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Scope     []string  `json:"scope"`
	Header    string    `json:"header,omitempty"`
	Version   int64     `json:"version" doc:"Rises each time that it is set"`
	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
}

// SecretRequest makes a secret, or rotates the one that has the name.
type SecretRequest struct {
	Name   string   `json:"name"`
	Value  string   `json:"value" writeOnly:"true" doc:"Space around it is dropped"`
	Scope  []string `json:"scope,omitempty" doc:"Rules that say where it may be sent. A rotation may leave it out."`
	Header *string  `json:"header,omitempty" doc:"Set on every request in scope: a name, or NAME: text with {secret} in it. Empty removes it."`
}

// SetSecret returns when no running sandbox will use the old value again.
func (c *Client) SetSecret(ctx context.Context, req SecretRequest) (*Secret, error) {
	if checkText([]string{req.Value}) != nil {
		return nil, errors.New("the secret is not UTF-8 text; check that it is the right value")
	}
	return fetch[Secret](ctx, c, request{method: http.MethodPost, path: "/v1/secrets", json: req})
}

// ListSecrets returns the team's secrets.
func (c *Client) ListSecrets(ctx context.Context) ([]Secret, error) {
	return list[Secret](ctx, c, "/v1/secrets", params())
}

// DeleteSecret revokes a secret from every sandbox, and cuts off the requests that carry it.
func (c *Client) DeleteSecret(ctx context.Context, name string) error {
	return c.call(ctx, request{method: http.MethodDelete, path: "/v1/secrets" + segment(name)}, nil)
}
