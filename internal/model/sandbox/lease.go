package sandbox

import "time"

// Renewal makes a sandbox's lifetime one of running: a pause ends it, and waking begins another.
// It is part of a stored format: add, but never rename.
type Renewal struct {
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

// BetweenTerms reports whether the sandbox is between two terms of a lease.
func (s *Sandbox) BetweenTerms() bool { return s.Renewal != nil && !s.Renewal.EndedAt.IsZero() }

// EndTerm ends the term of a sandbox that has a lease.
func (s *Sandbox) EndTerm(now time.Time) {
	if s.Renewal != nil {
		s.Renewal.EndedAt = now
		s.SetLifetime(now, s.Renewal.Retention)
	}
}

// BeginTerm begins another term, if the last has ended.
func (s *Sandbox) BeginTerm(now time.Time) {
	if s.BetweenTerms() {
		s.Renewal.EndedAt = time.Time{}
		s.SetLifetime(now, s.Renewal.Term)
	}
}

// ExpiryAction is what the end of its lifetime would do to the sandbox as it is now.
func (s *Sandbox) ExpiryAction() Expiry {
	if s.BetweenTerms() && s.Renewal.Retention > 0 {
		return ExpireDelete
	}
	return s.OnExpire
}
