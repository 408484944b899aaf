package paddock

import (
	"context"
	"strconv"
	"time"
)

// AuditCounts is a histogram of audit events over time.
type AuditCounts struct {
	Step  Duration     `json:"step" doc:"The length of each time interval"`
	Items []AuditCount `json:"items" nullable:"false" doc:"The counts, oldest first. Intervals without events are left out."`
}

// AuditCount is the number of audit events of one type and outcome in one time interval.
type AuditCount struct {
	Start   time.Time `json:"start"`
	Type    string    `json:"type"`
	Outcome string    `json:"outcome,omitempty" enum:"ok,failed,allowed,denied"`
	Count   int64     `json:"count"`
}

// CountAudit divides a time range into at most parts intervals (up to 1000), and counts the matching events in each.
// The range is the filter's, or else the span of the matching events.
func (c *Client) CountAudit(ctx context.Context, filter AuditFilter, parts int) (*AuditCounts, error) {
	query := filter.query()
	query.Set("parts", strconv.Itoa(parts))
	return fetch[AuditCounts](ctx, c, get("/v1/audit/counts").withQuery(query))
}

// HostTraffic summarizes the allowed and refused traffic to one host.
type HostTraffic struct {
	Host     string    `json:"host" doc:"The host's name or address. It is empty for the entry that combines the hosts beyond the first 1000 and the refusals that were only counted."`
	Allowed  int64     `json:"allowed" doc:"How many requests and tunnels were allowed"`
	Refused  int64     `json:"refused"`
	Sent     Size      `json:"sent"`
	Received Size      `json:"received"`
	Secrets  []string  `json:"secrets" nullable:"false" doc:"The names of the secrets that were sent to the host"`
	LastAt   time.Time `json:"last_at"`
	Refusal  *Refusal  `json:"refusal,omitempty" doc:"The most recent refusal"`
}

// Refusal is a request or connection that the gateway blocked.
type Refusal struct {
	At         time.Time `json:"at"`
	Target     string    `json:"target"`
	Reason     string    `json:"reason"`
	WouldAllow string    `json:"would_allow,omitempty" doc:"A rule that would have allowed the traffic, if there is one"`
}

// HostFilter selects traffic. Empty fields match all the traffic of the client's team.
type HostFilter struct {
	Team, Sandbox string
	Since         time.Time
}

// ListHosts summarizes network traffic by host, with the most recently contacted host first.
func (c *Client) ListHosts(ctx context.Context, filter HostFilter) ([]HostTraffic, error) {
	query := params("team", filter.Team, "sandbox", filter.Sandbox, "since", timeParam(filter.Since))
	return list[HostTraffic](ctx, c, "/v1/audit/hosts", query)
}

// VerifyRequest says what to verify an audit log against, besides the server's key.
type VerifyRequest struct {
	Checkpoint string `json:"checkpoint,omitempty" doc:"An earlier checkpoint whose events the log must still contain"`
}

// AuditVerdict is the result of a server's verification of its own audit log.
type AuditVerdict struct {
	Verified   bool   `json:"verified"`
	Error      string `json:"error,omitempty" doc:"Why the verification failed"`
	Events     int64  `json:"events" doc:"How many events were read"`
	Checkpoint string `json:"checkpoint,omitempty" doc:"A signed checkpoint of the log that was verified"`
	Key        string `json:"key" doc:"The server's public key"`
}

// VerifyAudit asks the server to verify a team's whole audit log. A log that fails verification is reported in the
// verdict, not as an error.
func (c *Client) VerifyAudit(ctx context.Context, team string, req VerifyRequest) (*AuditVerdict, error) {
	return fetch[AuditVerdict](ctx, c, post("/v1/audit/verify", req).withQuery(params("team", team)))
}
