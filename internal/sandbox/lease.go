package sandbox

import "time"

// Lease makes a sandbox's lifetime one of running: a pause ends it, and waking begins another.
// It is part of a stored format: add, but never rename.
type Lease struct {
	// Term is the lifetime that it wakes with, unless it is given one.
	Term time.Duration `json:"term"`
	// Manual says that only a resume wakes it.
	Manual bool `json:"manual,omitempty"`
	// FilesOnly leaves its processes out of the pause at the end of a lifetime.
	FilesOnly bool `json:"files_only,omitempty"`
	// Retention is how long it may stay paused before it is deleted, and zero for ever.
	Retention time.Duration `json:"retention,omitempty"`
	// EndedAt is when it paused, until it wakes.
	EndedAt time.Time `json:"ended_at,omitzero"`
}

// Resting reports whether the sandbox is between two terms of a lease.
func (s *Sandbox) Resting() bool { return s.Lease != nil && !s.Lease.EndedAt.IsZero() }

// Rest ends the term of a sandbox that has a lease.
func (s *Sandbox) Rest(now time.Time) {
	if s.Lease != nil {
		s.Lease.EndedAt = now
		s.SetLifetime(now, s.Lease.Retention)
	}
}

// Renew begins another term, if the last has ended.
func (s *Sandbox) Renew(now time.Time) {
	if s.Resting() {
		s.Lease.EndedAt = time.Time{}
		s.SetLifetime(now, s.Lease.Term)
	}
}

// Fate is what the end of its lifetime would do to the sandbox as it is now.
func (s *Sandbox) Fate() Expiry {
	if s.Resting() && s.Lease.Retention > 0 {
		return ExpireDelete
	}
	return s.OnExpire
}
