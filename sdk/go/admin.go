package paddock

import (
	"context"
	"net/http"
	"time"
)

// Team owns sandboxes and keys, and sees no other team's.
type Team struct {
	ID           string    `json:"id"`
	Name         string    `json:"name"`
	CreatedAt    time.Time `json:"created_at"`
	Ceiling      []string  `json:"ceiling" doc:"All that its sandboxes may reach; null if there is none"`
	AuditContent bool      `json:"audit_content" doc:"The audit log keeps output, file bodies and query strings"`
	Retention    Duration  `json:"retention" doc:"How long its automatic snapshots are kept; 0 if the server's schedule says"`
	LegalHold    bool      `json:"legal_hold" doc:"None of its sandboxes and snapshots can be deleted or expire"`
	Key          string    `json:"key,omitempty" doc:"Where its own key is, if it has brought one"`
	KeyError     string    `json:"key_error,omitempty" doc:"Why that key counts as revoked, while it does"`

	RequireIsolation string `json:"require_isolation,omitempty" doc:"The only kind of wall behind which its sandboxes start"`
}

// TeamChange edits a team. Nil fields are left alone.
type TeamChange struct {
	Ceiling      []string  `json:"ceiling,omitzero" required:"false" doc:"Replaces the ceiling. An empty one allows nothing. It takes an operator."`
	NoCeiling    bool      `json:"no_ceiling,omitempty" doc:"Lifts the ceiling"`
	AuditContent *bool     `json:"audit_content,omitempty"`
	Retention    *Duration `json:"retention,omitempty" doc:"0 goes back to the server's schedule"`
	LegalHold    *bool     `json:"legal_hold,omitempty" doc:"Lifting it takes an operator"`
	Key          *string   `json:"key,omitempty" doc:"The path of an age identity on the server, or the URL of a key in a KMS; empty goes back to the server's key. It takes an operator."`
	RotateKey    bool      `json:"rotate_key,omitempty" doc:"Seal the team's data keys anew, as giving a key does too. No data is rewritten."`

	RequireIsolation *string `json:"require_isolation,omitempty" doc:"microvm; or empty to require none, which takes an operator"`
}

// TeamRequest describes a new team.
type TeamRequest struct {
	Name string `json:"name"`
}

// Key describes an API key.
type Key struct {
	ID        string     `json:"id"`
	Team      string     `json:"team"`
	Name      string     `json:"name,omitempty"`
	Secret    string     `json:"secret,omitempty" doc:"Shown once, when the key is made"`
	Hint      string     `json:"hint" doc:"The start of the secret"`
	Scopes    []string   `json:"scopes"`
	Ceilings  []Ceiling  `json:"ceilings" nullable:"false" doc:"Its own, and those of the keys that it descends from"`
	CreatedAt time.Time  `json:"created_at"`
	ExpiresAt *time.Time `json:"expires_at"`
	RevokedAt *time.Time `json:"revoked_at"`

	RequireIsolation string `json:"require_isolation,omitempty" doc:"The only kind of sandbox that it makes or works in"`
}

// KeyRequest describes a new key. Every field is optional.
type KeyRequest struct {
	Team    string   `json:"team,omitempty" doc:"An ID or name. Only an operator can name a team other than their own."`
	Name    string   `json:"name,omitempty"`
	Scopes  []string `json:"scopes,omitempty" doc:"From read, exec, manage, admin and operator. The default is the first three."`
	TTL     Duration `json:"ttl,omitempty" doc:"The default is no expiry"`
	Ceiling []string `json:"ceiling,omitzero" required:"false" doc:"Rules that its sandboxes can never go beyond. An empty list allows nothing."`

	RequireIsolation string `json:"require_isolation,omitempty" doc:"microvm keeps it, and the keys that it makes, out of every other kind of sandbox"`
}

// Identity is who a key belongs to.
type Identity struct {
	Team Team `json:"team"`
	Key  Key  `json:"key"`
}

// ServerInfo describes a server and its host.
type ServerInfo struct {
	Version      string      `json:"version"`
	MaxSandboxes int         `json:"max_sandboxes"`
	MaxCPUs      float64     `json:"max_cpus" doc:"Of one sandbox"`
	MaxMemory    Size        `json:"max_memory" doc:"Of one sandbox"`
	Enforcement  Enforcement `json:"enforcement"`
	Pools        []Pool      `json:"pools"`

	DefaultIsolation string `json:"default_isolation"`
}

// Pool holds sandboxes of one template, size and isolation that have started and wait to be claimed.
type Pool struct {
	Template  string  `json:"template"`
	Isolation string  `json:"isolation"`
	CPUs      float64 `json:"cpus"`
	Memory    Size    `json:"memory"`
	Disk      Size    `json:"disk"`
	Ready     int     `json:"ready"`
	Size      int     `json:"size"`
}

// ShutdownResult says what a shutdown did.
type ShutdownResult struct {
	Stopped int `json:"stopped" doc:"How many sandboxes were ended"`
	Paused  int `json:"paused" doc:"How many of those were saved whole"`
}

// Me returns the client's own key and team.
func (c *Client) Me(ctx context.Context) (*Identity, error) {
	return fetch[Identity](ctx, c, request{method: http.MethodGet, path: "/v1/me"})
}

// CreateKey returns a new key with its secret.
func (c *Client) CreateKey(ctx context.Context, req KeyRequest) (*Key, error) {
	return fetch[Key](ctx, c, request{method: http.MethodPost, path: "/v1/keys", json: req})
}

// ListKeys returns the keys of a team, or of the client's own if team is empty.
func (c *Client) ListKeys(ctx context.Context, team string) ([]Key, error) {
	return list[Key](ctx, c, "/v1/keys", params("team", team))
}

// RevokeKey ends a key, and the calls that it has under way.
func (c *Client) RevokeKey(ctx context.Context, id string) error {
	return c.call(ctx, request{method: http.MethodDelete, path: "/v1/keys" + segment(id)}, nil)
}

// CreateTeam makes a team, or returns the one that has the name.
func (c *Client) CreateTeam(ctx context.Context, name string) (*Team, error) {
	return fetch[Team](ctx, c, request{method: http.MethodPost, path: "/v1/teams", json: TeamRequest{Name: name}})
}

// UpdateTeam returns when the change binds the team's running sandboxes.
func (c *Client) UpdateTeam(ctx context.Context, ref string, change TeamChange) (*Team, error) {
	return fetch[Team](ctx, c, request{method: http.MethodPatch, path: "/v1/teams" + segment(ref), json: change})
}

// ListTeams returns every team.
func (c *Client) ListTeams(ctx context.Context) ([]Team, error) {
	return list[Team](ctx, c, "/v1/teams", params())
}

// DeleteTeam deletes a team that has no sandboxes, with its keys.
func (c *Client) DeleteTeam(ctx context.Context, ref string) error {
	return c.call(ctx, request{method: http.MethodDelete, path: "/v1/teams" + segment(ref)}, nil)
}

// Server describes the server.
func (c *Client) Server(ctx context.Context) (*ServerInfo, error) {
	return fetch[ServerInfo](ctx, c, request{method: http.MethodGet, path: "/v1/server"})
}

// Shutdown pauses every sandbox, and then ends the server. If one cannot be paused, it fails and both run on.
func (c *Client) Shutdown(ctx context.Context) (*ShutdownResult, error) { return c.shutdown(ctx, "") }

// ForceShutdown saves nothing: each sandbox will go back to its newest snapshot.
func (c *Client) ForceShutdown(ctx context.Context) (*ShutdownResult, error) {
	return c.shutdown(ctx, "true")
}

func (c *Client) shutdown(ctx context.Context, force string) (*ShutdownResult, error) {
	return fetch[ShutdownResult](ctx, c, request{method: http.MethodPost, path: "/v1/server/shutdown", query: params("force", force), idempotent: true})
}

// SignInLink is a URL that signs one browser in to the dashboard, once.
type SignInLink struct {
	URL       string    `json:"url"`
	ExpiresAt time.Time `json:"expires_at"`
}

// SignInLink makes one. The browser gets the rights of the client's key.
func (c *Client) SignInLink(ctx context.Context) (*SignInLink, error) {
	return fetch[SignInLink](ctx, c, request{method: http.MethodPost, path: "/v1/session/links"})
}
