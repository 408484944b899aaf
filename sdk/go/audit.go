package paddock

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// AuditEvent is one thing that happened.
type AuditEvent struct {
	Version  int            `json:"v" doc:"The version of the event format"`
	Sequence int64          `json:"sequence" doc:"Counts from 1 in each team's log, in the order of arrival"`
	Time     time.Time      `json:"time"`
	Team     string         `json:"team"`
	Type     string         `json:"type" example:"net.request"`
	Actor    string         `json:"actor" doc:"The ID of an API key, or sandbox, server or visitor"`
	Address  string         `json:"address,omitempty" doc:"Where the call came from"`
	Sandbox  string         `json:"sandbox,omitempty"`
	Target   string         `json:"target,omitempty" doc:"The command, path, URL or name"`
	Outcome  string         `json:"outcome,omitempty" enum:"ok,failed,allowed,denied" doc:"ok, failed, allowed or denied"`
	Rule     string         `json:"rule,omitempty" doc:"What decided"`
	Details  map[string]any `json:"details,omitempty"`
	TraceID  string         `json:"trace_id,omitempty"`
	SpanID   string         `json:"span_id,omitempty"`
	ParentID string         `json:"parent_id,omitempty"`

	Content     map[string]string `json:"content,omitempty" doc:"Only where the team keeps content"`
	ContentSalt string            `json:"content_salt,omitempty"`
	ContentHash string            `json:"content_hash,omitempty"`
}

// AuditFilter selects events. Empty fields select all.
type AuditFilter struct {
	// Team is the client's own unless it is an operator's.
	Team string
	// Sandbox is an ID, or the name of one that has not been deleted.
	Sandbox string
	// Types are such as net.refusal or net.*.
	Types          []string
	Actor, Outcome string
	Since, Until   time.Time
	// After is a sequence to start after. Last starts at the last so many, within After and Before.
	After int64
	Last  int
	// Before is a sequence to stop short of. With Last, it pages backward.
	Before int64
	// Search has words, each of which must be in the target or the details.
	Search string
}

func (f AuditFilter) query() url.Values {
	query := params("team", f.Team, "sandbox", f.Sandbox, "actor", f.Actor, "outcome", f.Outcome,
		"after", strconv.FormatInt(f.After, 10), "last", strconv.Itoa(f.Last), "before", strconv.FormatInt(f.Before, 10), "search", f.Search)
	for name, t := range map[string]time.Time{"since": f.Since, "until": f.Until} {
		if !t.IsZero() {
			query.Set(name, t.Format(time.RFC3339Nano))
		}
	}
	query["type"] = f.Types
	return query
}

// ListAudit returns events, oldest first.
func (c *Client) ListAudit(ctx context.Context, filter AuditFilter) ([]AuditEvent, error) {
	return list[AuditEvent](ctx, c, "/v1/audit/events", filter.query())
}

// FollowAudit calls fn with each event, those to come too, until fn fails or ctx ends.
func (c *Client) FollowAudit(ctx context.Context, filter AuditFilter, fn func(AuditEvent) error) error {
	return c.follow(ctx, "/v1/audit/follow", filter.query(), func(name string, data []byte) (bool, error) {
		var event AuditEvent
		if err := json.Unmarshal(data, &event); name != "event" || err != nil {
			return false, err
		}
		return false, fn(event)
	})
}

// ExportAudit streams a team's whole log as JSON lines, the last of which is a signed checkpoint.
func (c *Client) ExportAudit(ctx context.Context, team string) (io.ReadCloser, error) {
	return c.open(ctx, request{method: http.MethodGet, path: "/v1/audit/export", query: params("team", team)})
}

// AuditCheckpoint commits the server to a team's log as it is now.
type AuditCheckpoint struct {
	Checkpoint string `json:"checkpoint" doc:"A signed note. Keep it elsewhere, to check later exports against."`
	Events     int64  `json:"events"`
	Key        string `json:"key" doc:"The server's public key"`
}

// AuditCheckpoint signs a team's log.
func (c *Client) AuditCheckpoint(ctx context.Context, team string) (*AuditCheckpoint, error) {
	return fetch[AuditCheckpoint](ctx, c, request{method: http.MethodGet, path: "/v1/audit/checkpoint", query: params("team", team)})
}

// WebhookRequest describes a new webhook.
type WebhookRequest struct {
	URL    string   `json:"url"`
	Events []string `json:"events" doc:"Types of audit event, such as net.refusal or sandbox.*"`
}

// Webhook is a URL that is sent audit events.
type Webhook struct {
	ID string `json:"id"`
	WebhookRequest
	Secret    string    `json:"secret,omitempty" doc:"Verifies deliveries, as in Standard Webhooks. Shown once."`
	Delivered int64     `json:"delivered" doc:"The sequence of the last event that was sent, or that came before the webhook"`
	Failures  int       `json:"failures" doc:"The tries since the last success"`
	LastError string    `json:"last_error,omitempty"`
	CreatedAt time.Time `json:"created_at"`
}

// CreateWebhook returns a new webhook with its secret.
func (c *Client) CreateWebhook(ctx context.Context, req WebhookRequest) (*Webhook, error) {
	return fetch[Webhook](ctx, c, request{method: http.MethodPost, path: "/v1/webhooks", json: req})
}

// ListWebhooks returns the team's webhooks, with how their deliveries stand.
func (c *Client) ListWebhooks(ctx context.Context) ([]Webhook, error) {
	return list[Webhook](ctx, c, "/v1/webhooks", params())
}

// DeleteWebhook stops a webhook for good.
func (c *Client) DeleteWebhook(ctx context.Context, id string) error {
	return c.call(ctx, request{method: http.MethodDelete, path: "/v1/webhooks" + segment(id)}, nil)
}
