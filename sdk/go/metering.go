package paddock

import (
	"context"
	"strings"
	"time"
)

// Tokens counts the tokens that models have read and written.
type Tokens struct {
	Input  int64 `json:"input" doc:"Input tokens, including cached tokens"`
	Cached int64 `json:"cached" doc:"Input tokens that the provider read from its cache"`
	Output int64 `json:"output" doc:"Output tokens, including reasoning"`
}

// Metered is one row of a usage report. Of the fields that identify the row, only those that the report is grouped by
// are set.
type Metered struct {
	Team        string     `json:"team,omitempty"`
	TeamName    string     `json:"team_name,omitempty"`
	Key         string     `json:"key,omitempty" doc:"The ID of the API key that created the sandbox"`
	KeyName     string     `json:"key_name,omitempty"`
	Sandbox     string     `json:"sandbox,omitempty" doc:"The sandbox's ID. Storage is attributed to the first sandbox of a lineage or to a volume. The storage of templates has no sandbox."`
	SandboxName string     `json:"sandbox_name,omitempty" doc:"The sandbox's name, unless the sandbox has been deleted"`
	Model       string     `json:"model,omitempty"`
	Start       *time.Time `json:"start,omitempty" doc:"The start of the hour or day, in UTC"`

	Seconds        float64 `json:"seconds" doc:"How long the sandboxes ran, in seconds"`
	CPUSeconds     float64 `json:"cpu_seconds" doc:"The running time multiplied by the number of CPUs allocated"`
	MemorySeconds  float64 `json:"memory_gib_seconds" doc:"The running time multiplied by the GiB of memory allocated"`
	StorageSeconds float64 `json:"storage_gib_seconds"`
	GPUSeconds     float64 `json:"gpu_seconds"`
	EgressBytes    int64   `json:"egress_bytes" doc:"How many bytes the gateway carried, in both directions"`
	Tokens         Tokens  `json:"tokens"`
	Cost           float64 `json:"cost" doc:"The cost, at the prices that the operator had set at the time"`
}

// UsageReport reports metered usage and its cost.
type UsageReport struct {
	Items  []Metered `json:"items" nullable:"false"`
	Total  Metered   `json:"total"`
	Prices []string  `json:"prices" nullable:"false" doc:"The current prices, as the operator wrote them"`
}

// UsageQuery selects and groups metered usage. Every field is optional.
type UsageQuery struct {
	// By lists what to group by: any of team, key, sandbox, model, day and hour. The default is sandbox.
	By []string
	// Team defaults to the client's own team. An operator can name another team, or "*" for all teams.
	Team, Key, Sandbox string
	// Since and Until are rounded outward to whole hours.
	Since, Until time.Time
}

// Quota limits what a team or an API key can use. A zero field means no limit.
type Quota struct {
	Sandboxes int     `json:"sandboxes,omitempty" doc:"The number of sandboxes running at once"`
	CPUs      float64 `json:"cpus,omitempty" doc:"The total CPUs of the running sandboxes"`
	Memory    Size    `json:"memory,omitempty" doc:"The total memory of the running sandboxes"`
	Spend     float64 `json:"spend,omitempty" doc:"The cost within one period. When it reaches the quota, running sandboxes pause and no others start."`
	Period    string  `json:"period,omitempty" doc:"The period over which cost is counted: day or month (in UTC), or total. The default is month."`
}

// QuotaStatus is a quota and how much of it is in use.
type QuotaStatus struct {
	Owner  string `json:"owner" doc:"The ID of the team or API key that the quota applies to"`
	Quota  Quota  `json:"quota"`
	Used   Quota  `json:"used" doc:"The amounts in use. An amount of 0 is omitted."`
	Capped bool   `json:"capped" doc:"Whether spending has reached the quota"`
}

// Metered reports usage and its cost, up to the present moment.
func (c *Client) Metered(ctx context.Context, q UsageQuery) (*UsageReport, error) {
	query := params(
		"by", strings.Join(q.By, ","),
		"team", q.Team,
		"key", q.Key,
		"sandbox", q.Sandbox,
		"since", timeParam(q.Since),
		"until", timeParam(q.Until),
	)
	return fetch[UsageReport](ctx, c, get("/v1/usage").withQuery(query))
}

// Quota returns a quota and its use. owner is an API key's ID, or a team's ID or name.
func (c *Client) Quota(ctx context.Context, owner string) (*QuotaStatus, error) {
	return fetch[QuotaStatus](ctx, c, get("/v1/quotas"+segment(owner)))
}

// SetQuota replaces a quota. Setting a team's quota requires the operator scope, and a key's the admin scope.
func (c *Client) SetQuota(ctx context.Context, owner string, quota Quota) (*QuotaStatus, error) {
	return fetch[QuotaStatus](ctx, c, put("/v1/quotas"+segment(owner), quota))
}
