package paddock

import (
	"context"
	"io"
	"net/url"
	"strconv"
	"time"
)

// AuditEvent is one entry in a team's audit log.
type AuditEvent struct {
	Version  int            `json:"v" doc:"The version of the event format"`
	Sequence int64          `json:"sequence" doc:"The event's position in its team's log, counted from 1 in order of arrival"`
	Time     time.Time      `json:"time"`
	Team     string         `json:"team"`
	Type     string         `json:"type" example:"net.request"`
	Actor    string         `json:"actor" doc:"Who caused the event: the ID of an API key, or one of the words sandbox, server and visitor"`
	Address  string         `json:"address,omitempty" doc:"The network address that the request came from"`
	Sandbox  string         `json:"sandbox,omitempty"`
	Target   string         `json:"target,omitempty" doc:"The command, path, URL or name that the event is about"`
	Outcome  string         `json:"outcome,omitempty" enum:"ok,failed,allowed,denied" doc:"The result: ok, failed, allowed or denied"`
	Rule     string         `json:"rule,omitempty" doc:"The rule that decided the outcome"`
	Details  map[string]any `json:"details,omitempty"`
	TraceID  string         `json:"trace_id,omitempty"`
	SpanID   string         `json:"span_id,omitempty"`
	ParentID string         `json:"parent_id,omitempty"`

	Content     map[string]string `json:"content,omitempty" doc:"Command output, file contents or query strings. Present only if the team's audit log records content."`
	ContentSalt string            `json:"content_salt,omitempty"`
	ContentHash string            `json:"content_hash,omitempty"`
}

// AuditFilter selects audit events. Empty fields match every event.
type AuditFilter struct {
	// Team defaults to the client's own team. Only an operator can name another.
	Team string
	// Sandbox is a sandbox's ID, or its name if it has not been deleted.
	Sandbox string
	// Types are event types or patterns, such as net.refusal or net.*.
	Types          []string
	Actor, Outcome string
	Since, Until   time.Time
	// After skips the events up to and including this sequence number.
	After int64
	// Last selects only this many of the latest events between After and Before.
	Last int
	// Before skips the events from this sequence number on. Combine it with Last to page backward.
	Before int64
	// Search is a list of words, all of which must appear in the event's target or details.
	Search string
}

func (f AuditFilter) query() url.Values {
	query := params(
		"team", f.Team,
		"sandbox", f.Sandbox,
		"actor", f.Actor,
		"outcome", f.Outcome,
		"since", timeParam(f.Since),
		"until", timeParam(f.Until),
		"after", strconv.FormatInt(f.After, 10),
		"before", strconv.FormatInt(f.Before, 10),
		"last", strconv.Itoa(f.Last),
		"search", f.Search,
	)
	query["type"] = f.Types
	return query
}

// ListAudit returns the audit events that match the filter, oldest first.
func (c *Client) ListAudit(ctx context.Context, filter AuditFilter) ([]AuditEvent, error) {
	return list[AuditEvent](ctx, c, "/v1/audit/events", filter.query())
}

// FollowAudit calls fn with each audit event that matches the filter, and then waits for new events. It runs until fn
// returns an error or ctx ends.
func (c *Client) FollowAudit(ctx context.Context, filter AuditFilter, fn func(AuditEvent) error) error {
	return c.follow(ctx, "/v1/audit/follow", filter.query(), func(e event) (bool, error) {
		if e.name != "event" {
			return false, nil
		}
		return false, deliver(e, fn)
	})
}

// ExportAudit streams a team's whole audit log as JSON lines. The last line is a signed checkpoint.
func (c *Client) ExportAudit(ctx context.Context, team string) (io.ReadCloser, error) {
	return c.open(ctx, get("/v1/audit/export").withQuery(params("team", team)))
}

// AuditCheckpoint is the server's signed statement of what a team's audit log contained at one moment.
type AuditCheckpoint struct {
	Checkpoint string `json:"checkpoint" doc:"The signed statement. Store it somewhere else, and use it to verify later exports."`
	Events     int64  `json:"events" doc:"How many events the checkpoint covers"`
	Key        string `json:"key" doc:"The server's public key"`
}

// AuditCheckpoint asks the server to sign the current state of a team's audit log.
func (c *Client) AuditCheckpoint(ctx context.Context, team string) (*AuditCheckpoint, error) {
	return fetch[AuditCheckpoint](ctx, c, get("/v1/audit/checkpoint").withQuery(params("team", team)))
}

// WebhookRequest describes a new webhook.
type WebhookRequest struct {
	URL    string   `json:"url"`
	Events []string `json:"events" doc:"The types of audit event to send, such as net.refusal or sandbox.*"`
}

// Webhook is a URL to which the server sends audit events.
type Webhook struct {
	ID string `json:"id"`
	WebhookRequest
	Secret    string    `json:"secret,omitempty" doc:"The key for verifying deliveries, as specified by Standard Webhooks. It is returned only when the webhook is created."`
	Delivered int64     `json:"delivered" doc:"The sequence number of the last event that was delivered, or of the last event before the webhook was created"`
	Failures  int       `json:"failures" doc:"How many attempts have failed since the last successful delivery"`
	LastError string    `json:"last_error,omitempty"`
	CreatedAt time.Time `json:"created_at"`
}

// CreateWebhook creates a webhook. The result is the only place where the webhook's secret appears.
func (c *Client) CreateWebhook(ctx context.Context, req WebhookRequest) (*Webhook, error) {
	return fetch[Webhook](ctx, c, post("/v1/webhooks", req))
}

// ListWebhooks returns the team's webhooks and their delivery status.
func (c *Client) ListWebhooks(ctx context.Context) ([]Webhook, error) {
	return list[Webhook](ctx, c, "/v1/webhooks", params())
}

// DeleteWebhook deletes a webhook, which stops its deliveries.
func (c *Client) DeleteWebhook(ctx context.Context, id string) error {
	return c.call(ctx, remove("/v1/webhooks"+segment(id)), nil)
}
