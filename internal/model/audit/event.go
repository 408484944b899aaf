// Package audit is the format of the audit log: its events, the Merkle tree over
// them, its signed checkpoints and its export. docs/audit.md specifies it.
package audit

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"encoding/json/jsontext"
	"fmt"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"
)

// FormatVersion is the version of the events that this release writes.
const FormatVersion = 1

// Limits on what an event keeps of a text, and of each piece of content.
const (
	MaxText    = 4 << 10
	MaxContent = 64 << 10
)

// The actors that are not API keys.
const (
	BySandbox = "sandbox"
	ByServer  = "server"
	// ByVisitor came to a port's URL.
	ByVisitor = "visitor"
)

// The outcomes.
const (
	OK      = "ok"
	Failed  = "failed"
	Allowed = "allowed"
	Denied  = "denied"
)

// Details are the fields that only some types of event have.
type Details map[string]any

// Content is what users and their programs wrote, which a team must ask to have kept.
type Content map[string]string

// Add keeps the start of some bytes: as text if they are, and else under NAME_base64.
func (c Content) Add(name string, data []byte) Content {
	if len(data) > MaxContent {
		data = data[:MaxContent]
		for cut := 1; cut < utf8.UTFMax && !utf8.Valid(data); cut++ {
			if utf8.Valid(data[:MaxContent-cut]) {
				data = data[:MaxContent-cut]
			}
		}
	}
	if !utf8.Valid(data) {
		c[name+"_base64"] = base64.StdEncoding.EncodeToString(data)
	} else if len(data) > 0 {
		c[name] = string(data)
	}
	return c
}

// Event is one thing that happened. It is a stored format: add fields, but never rename.
type Event struct {
	Version int `json:"v"`
	// Sequence counts from 1 in each team's log. The store sets it.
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
	// ContentHash stands for the content in the tree, so that the content itself can be erased.
	ContentHash string `json:"content_hash,omitempty"`
	Attachment

	// Once, if set, keeps a second event with the same value out of the logs.
	DedupKey string `json:"-"`
	// Finishes, if set, is the request whose work is the write that has this event.
	CompletesRequest *IdempotentRequest `json:"-"`
	// EncryptedAttachment is the attachment as it is stored.
	EncryptedAttachment []byte `json:"-"`
}

// IdempotentRequest is a team's idempotency key.
type IdempotentRequest struct{ Team, Key string }

// Attachment is the part of an event that is outside the tree.
type Attachment struct {
	Content Content `json:"content,omitempty"`
	// Salt keeps erased content from being guessed from its hash.
	Salt string `json:"content_salt,omitempty"`
}

// DetachContent moves the content out of the event, and leaves its hash.
func (e *Event) DetachContent() (Attachment, error) {
	attachment := Attachment{Content: e.Content, Salt: rand.Text()}
	content, err := canonical(e.Content)
	e.ContentHash, e.Attachment = hashContent(attachment.Salt, content), Attachment{}
	return attachment, err
}

func hashContent(salt string, canonical []byte) string {
	return fmt.Sprintf("%x", sha256.Sum256(append([]byte(salt+"\n"), canonical...)))
}

// Leaf returns the bytes that the tree holds: the event with no attachment, as RFC 8785 writes JSON.
func (e *Event) Leaf() ([]byte, error) {
	leaf := *e
	leaf.Version, leaf.Time, leaf.Attachment = FormatVersion, e.Time.UTC().Truncate(time.Microsecond), Attachment{}
	return canonical(&leaf)
}

func canonical(value any) ([]byte, error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	text := jsontext.Value(encoded)
	err = text.Canonicalize()
	return text, err
}

// Truncate bounds a text that a user or a guest chose.
func Truncate(text string) string {
	if len(text) > MaxText {
		text = text[:MaxText] + "…"
	}
	return strings.ToValidUTF8(text, "\ufffd")
}

// Number returns a detail that is a number, whether or not the event has been through JSON.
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

// Text returns a detail that is a string.
func (d Details) Text(name string) string {
	text, _ := d[name].(string)
	return text
}

// Seconds is a duration as a detail.
func Seconds(d time.Duration) float64 { return float64(max(d, 0).Microseconds()) / 1e6 }

// FollowUp returns the event that ends what e began.
func (e *Event) FollowUp(kind Type, outcome string, details Details) *Event {
	return &Event{Time: time.Now(), Team: e.Team, Type: kind, Origin: e.Origin, Sandbox: e.Sandbox, Target: e.Target, Outcome: outcome, Details: details}
}

// Host returns the name or address in the target of an event of the gateway, such
// as "GET https://example.com/path", "tcp://example.com:22" or "a lookup of example.com".
func (e *Event) Host() string {
	_, rest, isURL := strings.Cut(e.Target, "://")
	if !isURL {
		return e.Target[strings.LastIndex(e.Target, " ")+1:]
	}
	authority, _, _ := strings.Cut(rest, "/")
	return (&url.URL{Host: authority}).Hostname()
}
