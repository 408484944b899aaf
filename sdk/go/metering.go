package paddock

import (
	"context"
	"net/http"
	"strings"
	"time"
)

// Tokens are what models have read and written.
type Tokens struct {
	Input  int64 `json:"input" doc:"With those that were cached"`
	Cached int64 `json:"cached" doc:"The part of the input that the provider read from its cache"`
	Output int64 `json:"output" doc:"With reasoning"`
}

// Metered is what was used by one group. Only the fields that it was grouped by are set.
type Metered struct {
	Team        string     `json:"team,omitempty"`
	TeamName    string     `json:"team_name,omitempty"`
	Key         string     `json:"key,omitempty" doc:"The key that made the sandbox"`
	KeyName     string     `json:"key_name,omitempty"`
	Sandbox     string     `json:"sandbox,omitempty" doc:"Storage goes to the first sandbox of a lineage, a volume, or none for templates"`
	SandboxName string     `json:"sandbox_name,omitempty" doc:"While it exists"`
	Model       string     `json:"model,omitempty"`
	Start       *time.Time `json:"start,omitempty" doc:"Of the hour or day, in UTC"`

	Seconds        float64 `json:"seconds" doc:"How long sandboxes ran"`
	CPUSeconds     float64 `json:"cpu_seconds" doc:"That time, by the CPUs that they had"`
	MemorySeconds  float64 `json:"memory_gib_seconds" doc:"That time, by the GiB of memory that they had"`
	StorageSeconds float64 `json:"storage_gib_seconds"`
	GPUSeconds     float64 `json:"gpu_seconds"`
	EgressBytes    int64   `json:"egress_bytes" doc:"What the gateway carried, both ways"`
	Tokens         Tokens  `json:"tokens"`
	Cost           float64 `json:"cost" doc:"At the operator's prices of the time"`
}

// UsageReport is what has been metered.
type UsageReport struct {
	Items  []Metered `json:"items" nullable:"false"`
	Total  Metered   `json:"total"`
	Prices []string  `json:"prices" nullable:"false" doc:"The operator's, as they were set"`
}

// UsageQuery selects and groups what has been metered. Every field is optional.
type UsageQuery struct {
	// By has any of team, key, sandbox, model, day and hour. The default is sandbox.
	By []string
	// Team is the caller's own, unless an operator names another or "*".
	Team, Key, Sandbox string
	// Since and Until go by whole hours.
	Since, Until time.Time
}

// Quota bounds a team or a key. Zero is no bound.
type Quota struct {
	Sandboxes int     `json:"sandboxes,omitempty" doc:"How many may run at once"`
	CPUs      float64 `json:"cpus,omitempty" doc:"Of those together"`
	Memory    Size    `json:"memory,omitempty" doc:"Of those together"`
	Spend     float64 `json:"spend,omitempty" doc:"At this cost within a period its sandboxes pause, and none starts"`
	Period    string  `json:"period,omitempty" doc:"day or month in UTC, or total; the default is month"`
}

// QuotaStatus is a quota, and how much of it is taken.
type QuotaStatus struct {
	Owner  string `json:"owner" doc:"The ID of a team or key"`
	Quota  Quota  `json:"quota"`
	Used   Quota  `json:"used" doc:"The amounts in use. An amount of 0 is omitted."`
	Capped bool   `json:"capped" doc:"The spend has reached its cap"`
}

// Metered reports usage and its cost, up to this moment.
func (c *Client) Metered(ctx context.Context, q UsageQuery) (*UsageReport, error) {
	query := params("by", strings.Join(q.By, ","), "team", q.Team, "key", q.Key, "sandbox", q.Sandbox)
	for name, t := range map[string]time.Time{"since": q.Since, "until": q.Until} {
		if !t.IsZero() {
			query.Set(name, t.Format(time.RFC3339Nano))
		}
	}
	return fetch[UsageReport](ctx, c, request{method: http.MethodGet, path: "/v1/usage", query: query})
}

// Quota describes that of a key by its ID, or of a team by its ID or name.
func (c *Client) Quota(ctx context.Context, owner string) (*QuotaStatus, error) {
	return fetch[QuotaStatus](ctx, c, request{method: http.MethodGet, path: "/v1/quotas" + segment(owner)})
}

// SetQuota replaces one. A team's takes an operator, and a key's an admin.
func (c *Client) SetQuota(ctx context.Context, owner string, quota Quota) (*QuotaStatus, error) {
	return fetch[QuotaStatus](ctx, c, request{method: http.MethodPut, path: "/v1/quotas" + segment(owner), json: quota})
}
