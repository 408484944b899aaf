// Package sandbox holds the plain types and rules of a sandbox. It does no I/O.
package sandbox

import (
	"cmp"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/fault"
)

// State is a step of the one state machine that every sandbox follows.
type State string

// The states. Deletion is allowed from each, and is not one of them.
const (
	Starting State = "starting"
	Running  State = "running"
	Failed   State = "failed"
)

var transitions = map[State][]State{
	// A start that a crash interrupted begins again, under a new epoch.
	Starting: {Starting, Running, Failed},
	Running:  {Failed},
}

// CanBecome reports whether the state machine has a step from s to next.
func (s State) CanBecome(next State) bool {
	return slices.Contains(transitions[s], next)
}

// Isolation is the kind of wall around a sandbox.
type Isolation string

// GVisor is a user-space kernel.
const GVisor Isolation = "gvisor"

// Expiry is what happens when a sandbox's lifetime ends.
type Expiry string

// ExpireDelete deletes the sandbox.
const ExpireDelete Expiry = "delete"

// Reasons for which a sandbox fails.
const (
	OutOfMemory  = "out_of_memory"
	Crashed      = "crashed"
	StartFailed  = "start_failed"
	StartTimeout = "start_timeout"
	ShutDown     = "shut_down"
	CloneFailed  = "clone_failed"
)

// Failure says why a sandbox is in the state Failed.
type Failure struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func (f *Failure) Error() string { return f.Message }

// Sandbox is the record of one sandbox.
type Sandbox struct {
	ID     string
	Team   string
	Name   string
	Labels map[string]string
	Env    map[string]string

	Template string
	// Image is the digest of the template's root file system.
	Image       string
	Isolation   Isolation
	Shape       Shape
	Enforcement Enforcement
	// Background is how many background commands may run at once.
	Background int

	Network Network
	Ports   []Port
	// Git has no URL if nothing is cloned.
	Git Repository

	State   State
	Failure *Failure
	// Runner names the process or pod that holds the sandbox in this epoch.
	Runner string
	// Claimed says that the runner has served the sandbox, and so may have events for the audit log.
	Claimed bool
	// Epoch rises with every start, and fences off earlier runners.
	Epoch int64
	// Version rises with every write, so that no write is based on a stale read.
	Version int64

	Ephemeral bool
	OnExpire  Expiry
	CreatedAt time.Time
	// ExpiresAt is zero when the sandbox has no lifetime.
	ExpiresAt time.Time
	// DeletedAt marks a tombstone, which tells a repeated delete from a wrong ID.
	DeletedAt time.Time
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

// Check refuses a record with a field that its user got wrong. Its shape is checked against a host.
func (s *Sandbox) Check() error {
	switch {
	case s.Isolation != GVisor:
		return fault.New(fault.Invalid, "this server has no isolation %.40q", s.Isolation).Next("use %q", GVisor)
	case s.OnExpire != ExpireDelete:
		return fault.New(fault.Invalid, "this server cannot %.40q a sandbox when it expires", s.OnExpire).Next("use %q", ExpireDelete)
	case s.Background < 1 || s.Background > MaxBackground:
		return fault.New(fault.Invalid, "max_background is %d", s.Background).Next("choose from 1 to %d", MaxBackground)
	case s.ExpiresAt.Year() > 9000:
		return fault.New(fault.Invalid, "the lifetime is too long").Next("remove it instead")
	case s.Name != "":
		if err := CheckName("sandbox", s.Name); err != nil {
			return err
		}
	}
	return cmp.Or(CheckLabels(s.Labels), CheckEnv(s.Env))
}

// Hostname is what the guest calls itself.
func (s *Sandbox) Hostname() string { return s.ID }
