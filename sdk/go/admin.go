package paddock

import (
	"context"
	"time"
)

const shutdownPath = "/v1/server/shutdown"

// Team owns sandboxes, API keys and everything else that they create. A team cannot see what another team owns.
type Team struct {
	ID           string    `json:"id"`
	Name         string    `json:"name"`
	CreatedAt    time.Time `json:"created_at"`
	Ceiling      []string  `json:"ceiling" doc:"The most network access that the team's sandboxes can be given, as a list of rules. Null means no ceiling."`
	AuditContent bool      `json:"audit_content" doc:"Whether the audit log also records command output, file contents and query strings"`
	Retention    Duration  `json:"retention" doc:"How long the team's automatic snapshots are kept. 0 means that the server's schedule decides."`
	LegalHold    bool      `json:"legal_hold" doc:"Whether the team's sandboxes and snapshots are protected from deletion and expiry"`
	Key          string    `json:"key,omitempty" doc:"The location of the team's own encryption key, if it has one"`
	KeyError     string    `json:"key_error,omitempty" doc:"Why the team's encryption key is treated as revoked. Absent while the key works."`

	RequireIsolation string `json:"require_isolation,omitempty" doc:"The only isolation that the team's sandboxes may use"`
}

// TeamChange describes changes to a team. Fields that are not set stay as they are.
type TeamChange struct {
	Ceiling      []string  `json:"ceiling,omitzero" required:"false" doc:"Replaces the team's network ceiling. An empty list allows nothing. Requires the operator scope."`
	NoCeiling    bool      `json:"no_ceiling,omitempty" doc:"Removes the team's network ceiling"`
	AuditContent *bool     `json:"audit_content,omitempty" doc:"Whether the audit log also records command output, file contents and query strings"`
	Retention    *Duration `json:"retention,omitempty" doc:"How long automatic snapshots are kept. 0 restores the server's schedule."`
	LegalHold    *bool     `json:"legal_hold,omitempty" doc:"Places or lifts a legal hold. Lifting it requires the operator scope."`
	Key          *string   `json:"key,omitempty" doc:"The team's encryption key: the path of an age identity on the server, or the URL of a key in a KMS. An empty string restores the server's key. Requires the operator scope."`
	RotateKey    bool      `json:"rotate_key,omitempty" doc:"Wraps the team's data keys again, as setting a key also does. No stored data is rewritten."`

	RequireIsolation *string `json:"require_isolation,omitempty" doc:"Set to microvm to require that isolation, or to an empty string to require none. Removing the requirement needs the operator scope."`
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
	Secret    string     `json:"secret,omitempty" doc:"The credential itself. It is returned only when the key is created."`
	Hint      string     `json:"hint" doc:"The first characters of the secret, for recognizing the key"`
	Scopes    []string   `json:"scopes"`
	Ceilings  []Ceiling  `json:"ceilings" nullable:"false" doc:"The network ceilings of this key and of the keys that it descends from"`
	CreatedAt time.Time  `json:"created_at"`
	ExpiresAt *time.Time `json:"expires_at"`
	RevokedAt *time.Time `json:"revoked_at"`

	RequireIsolation string `json:"require_isolation,omitempty" doc:"The only isolation of the sandboxes that the key may create or use"`
}

// KeyRequest describes a new API key. Every field is optional.
type KeyRequest struct {
	Team    string   `json:"team,omitempty" doc:"The ID or name of the key's team. Only an operator can name another team."`
	Name    string   `json:"name,omitempty"`
	Scopes  []string `json:"scopes,omitempty" doc:"Any of read, exec, manage, admin and operator. The default is read, exec and manage."`
	TTL     Duration `json:"ttl,omitempty" doc:"How long the key is valid. By default it never expires."`
	Ceiling []string `json:"ceiling,omitzero" required:"false" doc:"The most network access that the key's sandboxes can be given, as a list of rules. An empty list allows nothing."`

	RequireIsolation string `json:"require_isolation,omitempty" doc:"Set to microvm to restrict the key, and any key that it creates, to microVM sandboxes"`
}

// Identity is an API key and the team that it belongs to.
type Identity struct {
	Team Team `json:"team"`
	Key  Key  `json:"key"`
}

// ServerInfo describes a server's version, limits and warm pools.
type ServerInfo struct {
	Version      string      `json:"version"`
	MaxSandboxes int         `json:"max_sandboxes" doc:"The most sandboxes that can run at once"`
	MaxCPUs      float64     `json:"max_cpus" doc:"The most CPUs that one sandbox can have"`
	MaxMemory    Size        `json:"max_memory" doc:"The most memory that one sandbox can have"`
	Enforcement  Enforcement `json:"enforcement"`
	Pools        []Pool      `json:"pools"`

	DefaultIsolation string `json:"default_isolation"`
}

// Pool is a warm pool: sandboxes with the same template, resources and isolation that the server starts in advance.
type Pool struct {
	Template  string  `json:"template"`
	Isolation string  `json:"isolation"`
	CPUs      float64 `json:"cpus"`
	Memory    Size    `json:"memory"`
	Disk      Size    `json:"disk"`
	Ready     int     `json:"ready" doc:"How many sandboxes are waiting to be claimed"`
	Size      int     `json:"size" doc:"How many sandboxes the server tries to have ready"`
}

// ShutdownResult reports what a shutdown did to the server's sandboxes.
type ShutdownResult struct {
	Stopped int `json:"stopped" doc:"How many sandboxes were stopped"`
	Paused  int `json:"paused" doc:"How many of the stopped sandboxes were saved with their memory"`
}

// Me returns the client's own API key and team.
func (c *Client) Me(ctx context.Context) (*Identity, error) {
	return fetch[Identity](ctx, c, get("/v1/me"))
}

// CreateKey creates an API key. The result is the only place where the key's secret appears.
func (c *Client) CreateKey(ctx context.Context, req KeyRequest) (*Key, error) {
	return fetch[Key](ctx, c, post("/v1/keys", req))
}

// ListKeys returns a team's API keys. An empty team means the client's own.
func (c *Client) ListKeys(ctx context.Context, team string) ([]Key, error) {
	return list[Key](ctx, c, "/v1/keys", params("team", team))
}

// RevokeKey revokes an API key, and aborts the key's requests that are in progress.
func (c *Client) RevokeKey(ctx context.Context, id string) error {
	return c.call(ctx, remove("/v1/keys"+segment(id)), nil)
}

// CreateTeam creates a team. If a team already has the name, CreateTeam returns that team.
func (c *Client) CreateTeam(ctx context.Context, name string) (*Team, error) {
	return fetch[Team](ctx, c, post("/v1/teams", TeamRequest{Name: name}))
}

// UpdateTeam changes the team with the given ID or name. It returns once the change applies to the team's running
// sandboxes.
func (c *Client) UpdateTeam(ctx context.Context, ref string, change TeamChange) (*Team, error) {
	return fetch[Team](ctx, c, patch("/v1/teams"+segment(ref), change))
}

// ListTeams returns every team.
func (c *Client) ListTeams(ctx context.Context) ([]Team, error) {
	return list[Team](ctx, c, "/v1/teams", params())
}

// DeleteTeam deletes a team and its API keys. The team must have no sandboxes.
func (c *Client) DeleteTeam(ctx context.Context, ref string) error {
	return c.call(ctx, remove("/v1/teams"+segment(ref)), nil)
}

// Server returns the server's version, limits and warm pools.
func (c *Client) Server(ctx context.Context) (*ServerInfo, error) {
	return fetch[ServerInfo](ctx, c, get("/v1/server"))
}

// Shutdown pauses every sandbox and then stops the server. If a sandbox cannot be paused, Shutdown fails, and that
// sandbox and the server keep running.
func (c *Client) Shutdown(ctx context.Context) (*ShutdownResult, error) {
	return fetch[ShutdownResult](ctx, c, post(shutdownPath, nil).withoutKey())
}

// ForceShutdown stops the server without saving its sandboxes. Each sandbox later resumes from its latest snapshot.
func (c *Client) ForceShutdown(ctx context.Context) (*ShutdownResult, error) {
	return fetch[ShutdownResult](ctx, c, post(shutdownPath, nil).withQuery(params("force", "true")).withoutKey())
}

// SignInLink is a single-use URL that signs a browser in to the dashboard.
type SignInLink struct {
	URL       string    `json:"url"`
	ExpiresAt time.Time `json:"expires_at"`
}

// SignInLink creates a link to the dashboard. The browser that opens it gets the permissions of the client's API key.
func (c *Client) SignInLink(ctx context.Context) (*SignInLink, error) {
	return fetch[SignInLink](ctx, c, post("/v1/session/links", nil))
}
