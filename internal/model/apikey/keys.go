// Package apikey holds the plain types of teams and API keys.
package apikey

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Scope is one thing that a key may do. No scope implies another.
type Scope string

// The scopes.
const (
	// Read shows sandboxes, their commands' output, their files and the audit log.
	Read Scope = "read"
	// Exec runs commands and changes files.
	Exec Scope = "exec"
	// Manage creates, changes and deletes sandboxes, and their rules and secrets.
	Manage Scope = "manage"
	// Admin manages the team's keys, webhooks and settings.
	Admin Scope = "admin"
	// Operator manages every team, and the server.
	Operator Scope = "operator"
)

var (
	// AllScopes are those of the first key of a server.
	AllScopes = []Scope{Read, Exec, Manage, Admin, Operator}
	// DefaultScopes are all that working with sandboxes takes.
	DefaultScopes = []Scope{Read, Exec, Manage}
)

// Team owns sandboxes and keys, and sees no other team's.
type Team struct {
	ID        string
	Name      string
	CreatedAt time.Time
	Settings
}

// Settings are what can be changed of a team. They are a stored format: add, but never rename.
type Settings struct {
	// Ceiling is nil if the team has none. An empty one allows nothing.
	Ceiling []netpolicy.Rule `json:"ceiling,omitzero"`
	// AuditContent has the audit log keep output, file bodies and query strings.
	AuditContent bool `json:"audit_content,omitempty"`
	// Retention is how long automatic snapshots are kept, and zero for as long as the server's schedule says.
	Retention time.Duration `json:"retention,omitempty"`
	// LegalHold keeps every sandbox and snapshot from being deleted.
	LegalHold bool `json:"legal_hold,omitempty"`
	// Key is the URL of the team's own key, if it has brought one.
	Key string `json:"key,omitempty"`
	// Isolation, unless empty, is the only kind behind which its sandboxes start.
	Isolation sandbox.Isolation `json:"isolation,omitempty"`
}

// Key is the record of an API key. The secret itself is never kept.
type Key struct {
	ID   string
	Team string
	Name string
	Hash string
	// Hint is the start of the secret, by which its holder can recognise it.
	Hint   string
	Scopes []Scope
	// Ceilings are its own, and those of the keys that it descends from.
	Ceilings []netpolicy.Ceiling
	// Isolation, unless empty, is the only kind of sandbox that it makes or works in.
	Isolation sandbox.Isolation
	CreatedAt time.Time
	// ExpiresAt and RevokedAt are zero when they do not apply.
	ExpiresAt time.Time
	RevokedAt time.Time
	// Session is not stored. It names the browser's session by which a call has the key, if it has it so.
	Session string
}

// Require fails unless the key has the scope.
func (k *Key) Require(scope Scope) error {
	if !slices.Contains(k.Scopes, scope) {
		return errdefs.New(errdefs.Forbidden, "the API key %s lacks the scope %q", k.ID, scope).
			WithHint("use a key that has it: `paddock key create --scope %s`", scope)
	}
	return nil
}

// RequireIsolation fails if the key requires another kind of wall.
func (k *Key) RequireIsolation(isolation sandbox.Isolation) error {
	if !isolation.Meets(k.Isolation) {
		return errdefs.New(errdefs.Forbidden, "the API key %s requires %s, and the sandbox's isolation is %s", k.ID, k.Isolation, isolation).
			WithHint("create one with --isolation %s, or use another key", k.Isolation)
	}
	return nil
}

const (
	prefix = "pdk_"
	// e2bPrefix names the same key, for clients that insist on it.
	e2bPrefix  = "e2b_"
	secretSize = 20
)

// NewSecret returns a random secret.
func NewSecret() string {
	raw := make([]byte, secretSize)
	_, _ = rand.Read(raw) // it never fails
	return prefix + hex.EncodeToString(raw)
}

// Hash returns what is stored of a secret, or false if it is not one. A fast
// hash is enough, since 160 random bits cannot be guessed.
func Hash(secret string) (string, bool) {
	digits, ok := strings.CutPrefix(secret, prefix)
	if !ok {
		digits, ok = strings.CutPrefix(secret, e2bPrefix)
	}
	raw, err := hex.DecodeString(digits)
	sum := sha256.Sum256(raw)
	return hex.EncodeToString(sum[:]), ok && err == nil && len(raw) == secretSize
}
