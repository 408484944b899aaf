// Package apikey defines API keys, their scopes and the teams that own them. It does no I/O, and is used by the server.
package apikey

import (
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Scope is a permission that a key can have. No scope implies another.
type Scope string

// The scopes that a key can have.
const (
	// Read allows viewing sandboxes, command output, files and the audit log.
	Read Scope = "read"
	// Exec allows running commands and changing files.
	Exec Scope = "exec"
	// Manage allows creating, changing and deleting sandboxes, network rules and secrets.
	Manage Scope = "manage"
	// Admin allows managing the team's keys, webhooks and settings.
	Admin Scope = "admin"
	// Operator allows managing every team and the server itself.
	Operator Scope = "operator"
)

var (
	// AllScopes lists every scope. A server's first key has them all.
	AllScopes = []Scope{Read, Exec, Manage, Admin, Operator}
	// DefaultScopes are enough for all work with sandboxes.
	DefaultScopes = []Scope{Read, Exec, Manage}
)

// Key is the record of an API key. The secret itself is never stored.
type Key struct {
	ID   string
	Team string
	Name string
	// Hash is the hash of the secret, by which the key is looked up.
	Hash string
	// Hint is the first few characters of the secret, so that a user can tell which key is theirs.
	Hint   string
	Scopes []Scope
	// Ceilings limit what the key's sandboxes may reach. They include the ceilings of the key that created this key,
	// and of that key's ancestors.
	Ceilings []netpolicy.Ceiling
	// Isolation, if set, restricts the key to creating and using sandboxes with that isolation.
	Isolation sandbox.Isolation
	CreatedAt time.Time
	// ExpiresAt is zero for a key that never expires.
	ExpiresAt time.Time
	// RevokedAt is zero unless the key has been revoked.
	RevokedAt time.Time
	// Session identifies the browser session that authenticated the current request, if any. It is not stored.
	Session string
}

// Has reports whether the key has the scope.
func (k *Key) Has(scope Scope) bool { return slices.Contains(k.Scopes, scope) }

// Require returns a Forbidden error unless the key has the scope.
func (k *Key) Require(scope Scope) error {
	if k.Has(scope) {
		return nil
	}
	return errdefs.New(errdefs.Forbidden, "the API key %s lacks the scope %q", k.ID, scope).
		WithHint("use a key that has it: `paddock key create --scope %s`", scope)
}

// RequireIsolation returns a Forbidden error if the key may not use a sandbox with the given isolation.
func (k *Key) RequireIsolation(isolation sandbox.Isolation) error {
	if isolation.Meets(k.Isolation) {
		return nil
	}
	return errdefs.New(errdefs.Forbidden,
		"the API key %s requires %s, but the sandbox's isolation is %s", k.ID, k.Isolation, isolation).
		WithHint("create a sandbox with --isolation %s, or use another key", k.Isolation)
}
