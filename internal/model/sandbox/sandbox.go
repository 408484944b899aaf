// Package sandbox holds the plain types and rules of a sandbox. It does no I/O.
package sandbox

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// Expiry is what happens when a sandbox's lifetime ends.
type Expiry string

// The fates.
const (
	ExpirePause  Expiry = "pause"
	ExpireDelete Expiry = "delete"
)

// DefaultIdle is how long a sandbox may be idle, and MinIdle the least that can be asked for.
const (
	DefaultIdle = 10 * time.Minute
	MinIdle     = time.Second
)

// Reasons for which a sandbox fails.
const (
	OutOfMemory  = "out_of_memory"
	Crashed      = "crashed"
	StartFailed  = "start_failed"
	StartTimeout = "start_timeout"
	ShutDown     = "shut_down"
	CloneFailed  = "clone_failed"
	KeyRevoked   = "key_revoked"
	// Fallback is a start from a checkpoint's files, since its memory cannot be restored here.
	Fallback = "fallback"
)

// Failure says why a sandbox is in the state Failed.
type Failure struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func (f *Failure) Error() string { return f.Message }

// Sandbox is the record of one sandbox.
//
// The JSON form is a stored format, the details column of the database: add fields, but never rename a key.
// A field tagged "-" has a column of its own, or is not stored.
type Sandbox struct {
	ID   string `json:"-"`
	Team string `json:"-"`
	// Key is the API key that made it, and pays for it. An early record has none.
	Key    string            `json:"-"`
	Name   string            `json:"-"`
	Labels map[string]string `json:"labels"`
	Env    map[string]string `json:"env"`
	// Ciphertext is Env, Manifest and the agent's MCP servers as the store has encrypted them when it added the record.
	// An update does not change those three.
	Ciphertext []byte `json:"-"`
	// DecryptErr is why Sealed could not be decrypted, as while the team's key is revoked. The three are then empty.
	DecryptErr error `json:"-"`

	Template string `json:"template"`
	// Image is the digest of the template's root file system.
	Image string `json:"image"`
	// Manifest is the template's, as it was at the start. An early record has none.
	Manifest  json.RawMessage `json:"manifest"`
	Isolation Isolation       `json:"isolation"`
	// Backend is empty until it has first run.
	Backend     Backend     `json:"wall"`
	Resources   Resources   `json:"shape"`
	Enforcement Enforcement `json:"enforcement"`
	// MaxBackground is how many background commands may run at once.
	MaxBackground int `json:"background"`

	Network Network `json:"network"`
	Ports   []Port  `json:"ports"`
	// Ingress, unless nil, gives every other port a URL too.
	Ingress *Ingress `json:"ingress"`
	Mounts  []Mount  `json:"mounts"`
	// IDVariable, unless empty, is a variable that holds its ID.
	IDVariable string `json:"id_variable"`
	// Git has no URL if nothing is cloned.
	Git Repository `json:"git"`
	// Agent is nil unless it was made for one.
	Agent *Agent `json:"agent"`
	// GPU is the device that it has on lease, until it first stops.
	GPU string `json:"gpu"`

	// Initial is nil for a sandbox that was created before schema 10.
	Initial *Initial `json:"initial"`

	State State `json:"-"`
	// SavedForRewind says that a sandbox which is pausing for a rewind has been stored whole, so its runner may be ended.
	// It stays in that state until the next runner is ready, so that it keeps its place within the quotas.
	SavedForRewind bool     `json:"saved"`
	Failure        *Failure `json:"failure"`
	// Runner names the process or pod that holds the sandbox in this epoch.
	Runner string `json:"-"`
	// OwnerReplica is the replica of the server that looks after it while it is live. A single host has none.
	OwnerReplica string `json:"-"`
	// Claimed says that the runner has served the sandbox, and so may have events for the audit log.
	Claimed bool `json:"claimed"`
	// Epoch rises with every start, and fences off earlier runners.
	Epoch int64 `json:"-"`
	// Version rises with every write, so that no write is based on a stale read.
	Version int64 `json:"-"`

	History

	Ephemeral bool `json:"ephemeral"`
	// Idle is how long it may be idle before it pauses, and zero for ever.
	Idle     time.Duration `json:"idle"`
	OnExpire Expiry        `json:"on_expire"`
	// Renewal is nil if its lifetime runs on through a pause.
	Renewal   *Renewal  `json:"lease"`
	CreatedAt time.Time `json:"-"`
	// ExpiresAt is zero when the sandbox has no lifetime.
	ExpiresAt time.Time `json:"-"`
	// DeletedAt marks a tombstone, which tells a repeated delete from a wrong ID.
	DeletedAt time.Time `json:"-"`
	// DiedAt tells the write that records a death when that came, if it is known. It is not stored.
	DiedAt time.Time `json:"-"`
}

// Initial has what a sandbox's create asked for, where that can change later.
// It is part of a stored format: add, but never rename.
type Initial struct {
	// Template is the reference as it was given, with its tag.
	Template string        `json:"template,omitempty"`
	TTL      time.Duration `json:"ttl,omitempty"`
	// Access is a digest of the rules and the secrets.
	Access string `json:"access"`
}

// Deleted reports whether the record is a tombstone.
func (s *Sandbox) Deleted() bool { return !s.DeletedAt.IsZero() }

// Expired reports whether the sandbox's lifetime has ended by now.
func (s *Sandbox) Expired(now time.Time) bool {
	return !s.ExpiresAt.IsZero() && !s.ExpiresAt.After(now)
}

// SetLifetime makes the sandbox expire ttl after now, or never if ttl is zero.
func (s *Sandbox) SetLifetime(now time.Time, ttl time.Duration) {
	s.ExpiresAt = time.Time{}
	if ttl > 0 {
		s.ExpiresAt = now.Add(ttl).Truncate(time.Microsecond)
	}
}

// Validate refuses a record with a field that its user got wrong. Its shape is checked against a host.
func (s *Sandbox) Validate() error {
	switch {
	case s.OnExpire != ExpireDelete && s.OnExpire != ExpirePause:
		return errdefs.New(errdefs.Invalid, "a sandbox cannot %.40q when it expires", s.OnExpire).WithHint("use %q or %q", ExpirePause, ExpireDelete)
	case s.Ephemeral && s.OnExpire == ExpirePause:
		return errdefs.New(errdefs.Invalid, "an ephemeral sandbox cannot pause when it expires").WithHint("leave out one of the two")
	case s.Idle != 0 && s.Idle < MinIdle:
		return errdefs.New(errdefs.Invalid, "idle is %v", s.Idle).WithHint("give at least %v, or 0 for never", MinIdle)
	case s.MaxBackground < 1 || s.MaxBackground > MaxBackground:
		return errdefs.New(errdefs.Invalid, "max_background is %d", s.MaxBackground).WithHint("choose from 1 to %d", MaxBackground)
	case s.ExpiresAt.Year() > 9000:
		return errdefs.New(errdefs.Invalid, "the lifetime is too long").WithHint("remove it instead")
	case s.Name != "":
		if err := ValidateName("sandbox", s.Name); err != nil {
			return err
		}
	}
	return cmp.Or(s.Isolation.Validate(), ValidateLabels(s.Labels), ValidateEnv(s.Env), s.Ingress.check())
}

// Hostname is what the guest calls itself.
func (s *Sandbox) Hostname() string { return s.ID }
