package paddock

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

// AuditCounts is how many events there were, over time.
type AuditCounts struct {
	Step  Duration     `json:"step" doc:"The length of each part of the time"`
	Items []AuditCount `json:"items" nullable:"false" doc:"Oldest first. A part with no events has none."`
}

// AuditCount is those of one type and outcome, in one part of the time.
type AuditCount struct {
	Start   time.Time `json:"start"`
	Type    string    `json:"type"`
	Outcome string    `json:"outcome,omitempty" enum:"ok,failed,allowed,denied"`
	Count   int64     `json:"count"`
}

// CountAudit divides the filter's time, or else that of its events, into up to 1000 parts, and counts the events in each.
func (c *Client) CountAudit(ctx context.Context, filter AuditFilter, parts int) (*AuditCounts, error) {
	query := filter.query()
	query.Set("parts", strconv.Itoa(parts))
	return fetch[AuditCounts](ctx, c, request{method: http.MethodGet, path: "/v1/audit/counts", query: query})
}

// HostTraffic is what went to one host, and what was kept from it.
type HostTraffic struct {
	Host     string    `json:"host" doc:"A name or an address. It is empty for all beyond the first 1000, and for refusals that were only counted."`
	Allowed  int64     `json:"allowed" doc:"Requests and tunnels"`
	Refused  int64     `json:"refused"`
	Sent     Size      `json:"sent"`
	Received Size      `json:"received"`
	Secrets  []string  `json:"secrets" nullable:"false" doc:"The names of those that were sent there"`
	LastAt   time.Time `json:"last_at"`
	Refusal  *Refusal  `json:"refusal,omitempty" doc:"The latest"`
}

// Refusal is some traffic that the gateway did not pass.
type Refusal struct {
	At         time.Time `json:"at"`
	Target     string    `json:"target"`
	Reason     string    `json:"reason"`
	WouldAllow string    `json:"would_allow,omitempty" doc:"A rule that would have let it pass, if any can"`
}

// HostFilter selects traffic. Empty fields select all of the client's team.
type HostFilter struct {
	Team, Sandbox string
	Since         time.Time
}

// ListHosts sums up traffic by host, the latest first.
func (c *Client) ListHosts(ctx context.Context, filter HostFilter) ([]HostTraffic, error) {
	query := params("team", filter.Team, "sandbox", filter.Sandbox)
	if !filter.Since.IsZero() {
		query.Set("since", filter.Since.Format(time.RFC3339Nano))
	}
	return list[HostTraffic](ctx, c, "/v1/audit/hosts", query)
}

// VerifyRequest says what a log is held to, beside the server's key.
type VerifyRequest struct {
	Checkpoint string `json:"checkpoint,omitempty" doc:"An earlier one, which the log must still contain"`
}

// AuditVerdict is what a server found on checking its own log.
type AuditVerdict struct {
	Verified   bool   `json:"verified"`
	Error      string `json:"error,omitempty" doc:"What is wrong, if it is not verified"`
	Events     int64  `json:"events" doc:"How many were read"`
	Checkpoint string `json:"checkpoint,omitempty" doc:"Of the log that was verified"`
	Key        string `json:"key" doc:"The server's public key"`
}

// VerifyAudit has the server check a team's whole log. One that fails is a result.
func (c *Client) VerifyAudit(ctx context.Context, team string, req VerifyRequest) (*AuditVerdict, error) {
	return fetch[AuditVerdict](ctx, c, request{method: http.MethodPost, path: "/v1/audit/verify", query: params("team", team), json: req})
}
