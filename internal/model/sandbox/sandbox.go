// Package sandbox has the plain types and rules of sandboxes, snapshots and volumes. It does no I/O, and is used by
// the CLI, the server and the runner.
package sandbox

import (
	"encoding/json"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// Expiry is what happens to a sandbox when its lifetime ends.
type Expiry string

// The actions on expiry.
const (
	ExpirePause  Expiry = "pause"
	ExpireDelete Expiry = "delete"
)

const (
	// DefaultIdle is how long a sandbox may be idle before it pauses, unless its creator says otherwise.
	DefaultIdle = 10 * time.Minute
	// MinIdle is the shortest idle time that can be asked for.
	MinIdle = time.Second
)

// The reasons for a Failure or a Recovery. They are public: add, but never rename.
const (
	OutOfMemory  = "out_of_memory"
	Crashed      = "crashed"
	StartFailed  = "start_failed"
	StartTimeout = "start_timeout"
	ShutDown     = "shut_down"
	CloneFailed  = "clone_failed"
	KeyRevoked   = "key_revoked"
	// Fallback is a start from a checkpoint's files alone, because its memory cannot be restored on this host.
	Fallback = "fallback"
)

// Failure says why a sandbox's runner ended before its state was saved, or never started.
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
	// Key is the ID of the API key that created the sandbox, and pays for it.
	Key    string            `json:"-"`
	Name   string            `json:"-"`
	Labels map[string]string `json:"labels"`
	Env    map[string]string `json:"env"`
	// Ciphertext holds Env, Manifest and the agent's MCP servers, as the database encrypted them when it inserted the
	// record. An update does not change those three.
	Ciphertext []byte `json:"-"`
	// DecryptErr is why Ciphertext could not be decrypted, as while the team's key is revoked. The three are then empty.
	DecryptErr error `json:"-"`

	// Template is the name of the template.
	Template string `json:"template"`
	// Image is the digest of the template's root file system.
	Image string `json:"image"`
	// Manifest is the template's manifest, as it was when the sandbox was created.
	Manifest  json.RawMessage `json:"manifest"`
	Isolation Isolation       `json:"isolation"`
	// Backend is empty until the sandbox has first run.
	Backend     Backend     `json:"wall"`
	Resources   Resources   `json:"shape"`
	Enforcement Enforcement `json:"enforcement"`
	// MaxBackground is how many background commands may run at once.
	MaxBackground int `json:"background"`

	Network Network `json:"network"`
	// Ports are the ports that have been given a URL.
	Ports []Port `json:"ports"`
	// Ingress, unless nil, gives every other port a URL too.
	Ingress *Ingress `json:"ingress"`
	Mounts  []Mount  `json:"mounts"`
	// IDVariable, unless empty, names an environment variable that holds the sandbox's ID.
	IDVariable string `json:"id_variable"`
	// Git has no URL if nothing is cloned.
	Git Repository `json:"git"`
	// Agent is nil unless the sandbox was created for a coding agent.
	Agent *Agent `json:"agent"`
	// GPU is the device that the sandbox has on lease. It loses the device when it first stops.
	GPU string `json:"gpu"`

	// Initial is nil for a sandbox that was created before schema 10.
	Initial *Initial `json:"initial"`

	// State is changed only by Apply.
	State State `json:"-"`
	// SavedForRewind says that a sandbox which is pausing for a rewind has been stored whole, so its runner may be ended.
	// The state stays Pausing until the next runner is ready, so that the sandbox keeps its place within the quotas.
	SavedForRewind bool `json:"saved"`
	// Failure is set while the sandbox is failed, or is paused because its runner ended unsaved.
	Failure *Failure `json:"failure"`
	// Runner names the process or pod that runs the sandbox in this epoch.
	Runner string `json:"-"`
	// OwnerReplica is the replica that supervises the sandbox while it is live. It is empty on a single host.
	OwnerReplica string `json:"-"`
	// Claimed says that the runner has served the sandbox, and so may have events for the audit log.
	Claimed bool `json:"claimed"`
	// Epoch rises with every start, and fences off earlier runners.
	Epoch int64 `json:"-"`
	// Version rises with every write, so that no write is based on a stale read.
	Version int64 `json:"-"`

	History

	Ephemeral bool `json:"ephemeral"`
	// Idle is how long the sandbox may be idle before it pauses. Zero means for ever.
	Idle     time.Duration `json:"idle"`
	OnExpire Expiry        `json:"on_expire"`
	// Renewal is nil if the lifetime runs on through a pause.
	Renewal   *Renewal  `json:"lease"`
	CreatedAt time.Time `json:"-"`
	// ExpiresAt is zero if the sandbox has no lifetime.
	ExpiresAt time.Time `json:"-"`
	// DeletedAt marks a tombstone, which lets the server tell a repeated delete from a wrong ID.
	DeletedAt time.Time `json:"-"`
	// DiedAt gives the write that records a death the time of that death, if it is known. It is not stored.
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
		s.ExpiresAt = now.Add(ttl).Truncate(time.Microsecond) // the database's precision
	}
}

// Hostname is the guest's host name.
func (s *Sandbox) Hostname() string { return s.ID }

// Validate refuses a record with a setting that its user got wrong. Resources depend on the host, and are not checked.
func (s *Sandbox) Validate() error {
	if err := s.validateLifetime(); err != nil {
		return err
	}
	if s.MaxBackground < 1 || s.MaxBackground > MaxBackground {
		return errdefs.New(errdefs.Invalid, "max_background is %d", s.MaxBackground).
			WithHint("choose from 1 to %d", MaxBackground)
	}
	if s.Name != "" {
		if err := ValidateName("sandbox", s.Name); err != nil {
			return err
		}
	}
	if err := s.Isolation.Validate(); err != nil {
		return err
	}
	if err := ValidateLabels(s.Labels); err != nil {
		return err
	}
	if err := ValidateEnv(s.Env); err != nil {
		return err
	}
	return s.Ingress.validate()
}

// lastExpiryYear keeps a deadline within the four-digit years that JSON can carry.
const lastExpiryYear = 9000

func (s *Sandbox) validateLifetime() error {
	switch {
	case s.OnExpire != ExpireDelete && s.OnExpire != ExpirePause:
		return errdefs.New(errdefs.Invalid, "a sandbox cannot %.40q when it expires", s.OnExpire).
			WithHint("use %q or %q", ExpirePause, ExpireDelete)
	case s.Ephemeral && s.OnExpire == ExpirePause:
		return errdefs.New(errdefs.Invalid, "an ephemeral sandbox cannot pause when it expires").
			WithHint("leave out either ephemeral or on_expire")
	case s.Idle != 0 && s.Idle < MinIdle:
		return errdefs.New(errdefs.Invalid, "idle is %v", s.Idle).
			WithHint("give at least %v, or 0 to never pause", MinIdle)
	case s.ExpiresAt.Year() > lastExpiryYear:
		return errdefs.New(errdefs.Invalid, "the lifetime is too long").
			WithHint("for a sandbox that never expires, give a ttl of 0")
	}
	return nil
}
