// Package audit defines the format of the audit log: its events, the Merkle tree over them, signed checkpoints of that
// tree, and exports. docs/audit.md is the specification. The server and the runner create events, and the CLI verifies
// exports.
package audit

import (
	"context"
	"encoding/json"
	"encoding/json/jsontext"
	"fmt"
	"net/url"
	"strings"
	"time"
)

// FormatVersion is the version of the events that this release writes.
const FormatVersion = 1

// MaxText is how many bytes Truncate keeps.
const MaxText = 4 << 10

// The actors that are not API keys.
const (
	BySandbox = "sandbox"
	ByServer  = "server"
	// ByVisitor is someone who has requested the URL of a sandbox's port.
	ByVisitor = "visitor"
)

// The outcomes that an event can have.
const (
	OK      = "ok"
	Failed  = "failed"
	Allowed = "allowed"
	Denied  = "denied"
)

// Event is an entry in a team's audit log. It is a stored format: add fields, but never rename a key.
type Event struct {
	Version int `json:"v"`
	// Sequence counts from 1 in each team's log. The database assigns it.
	Sequence int64     `json:"sequence"`
	Time     time.Time `json:"time"`
	Team     string    `json:"team"`
	Type     Type      `json:"type"`
	Origin
	Sandbox string  `json:"sandbox,omitempty"`
	Target  string  `json:"target,omitempty"`
	Outcome string  `json:"outcome,omitempty"`
	Rule    string  `json:"rule,omitempty"`
	Details Details `json:"details,omitempty"`
	// ContentHash takes the content's place in the Merkle tree, so that the content can be erased without breaking
	// verification.
	ContentHash string `json:"content_hash,omitempty"`
	Attachment

	// DedupKey, if set, makes the database ignore any later event with the same key.
	DedupKey string `json:"-"`
	// CompletesRequest, if set, is the request that the database marks as done in the transaction that writes this event.
	CompletesRequest *IdempotentRequest `json:"-"`
	// EncryptedAttachment is the attachment in the form in which it is stored.
	EncryptedAttachment []byte `json:"-"`
}

// IdempotentRequest identifies a request by its team and its idempotency key.
type IdempotentRequest struct{ Team, Key string }

// New returns an event with the current time. It is attributed to the call in ctx, or to the server if there is none.
func New(ctx context.Context, team string, eventType Type, target string, details Details) *Event {
	return &Event{
		Time:    time.Now(),
		Team:    team,
		Type:    eventType,
		Origin:  originOf(ctx),
		Target:  Truncate(target),
		Details: details,
	}
}

// WithSandbox sets the sandbox that the event is about, and returns e.
func (e *Event) WithSandbox(id string) *Event {
	e.Sandbox = id
	return e
}

// FollowUp returns the event that records the end of what e started. It has e's team, origin, sandbox and target.
func (e *Event) FollowUp(eventType Type, outcome string, details Details) *Event {
	return &Event{
		Time:    time.Now(),
		Team:    e.Team,
		Type:    eventType,
		Origin:  e.Origin,
		Sandbox: e.Sandbox,
		Target:  e.Target,
		Outcome: outcome,
		Details: details,
	}
}

// Host returns the host name or address in the target of a network event. Such a target looks like
// "GET https://example.com/path", "tcp://example.com:22" or "a lookup of example.com".
func (e *Event) Host() string {
	_, rest, isURL := strings.Cut(e.Target, "://")
	if !isURL {
		return e.Target[strings.LastIndex(e.Target, " ")+1:]
	}
	authority, _, _ := strings.Cut(rest, "/")
	return (&url.URL{Host: authority}).Hostname()
}

// Leaf returns the bytes that are hashed into the Merkle tree: the event, without its attachment, as canonical JSON.
func (e *Event) Leaf() ([]byte, error) {
	leaf := *e
	leaf.Version = FormatVersion
	leaf.Time = e.Time.UTC().Truncate(time.Microsecond)
	leaf.Attachment = Attachment{}
	return canonicalJSON(&leaf)
}

// canonicalJSON encodes a value as RFC 8785 specifies.
func canonicalJSON(value any) ([]byte, error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("encode the audit event: %w", err)
	}
	canonical := jsontext.Value(encoded)
	if err := canonical.Canonicalize(); err != nil {
		return nil, fmt.Errorf("canonicalize the audit event: %w", err)
	}
	return canonical, nil
}

// Truncate makes text that a user or a guest chose fit for an event: at most MaxText bytes of it, as valid UTF-8.
func Truncate(text string) string {
	if len(text) > MaxText {
		text = text[:MaxText] + "…"
	}
	return strings.ToValidUTF8(text, "\ufffd")
}

// Details holds the fields that are specific to an event's type.
type Details map[string]any

// Number returns a numeric detail, or 0. It works both before and after a round trip through JSON.
func (d Details) Number(name string) float64 {
	switch n := d[name].(type) {
	case int:
		return float64(n)
	case int64:
		return float64(n)
	case float64:
		return n
	}
	return 0
}

// Text returns a string detail, or "".
func (d Details) Text(name string) string {
	text, _ := d[name].(string)
	return text
}

// Seconds converts a duration to the form that details use: seconds, to the microsecond, and never negative.
func Seconds(d time.Duration) float64 { return float64(max(d, 0).Microseconds()) / 1e6 }
