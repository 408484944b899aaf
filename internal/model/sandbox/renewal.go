package sandbox

import "time"

// Renewal makes a sandbox's lifetime count only while it runs, as E2B's API expects. The lifetime is then a series of
// terms: a pause ends a term, and waking begins the next. It is part of a stored format: add, but never rename.
type Renewal struct {
	// Term is the lifetime that the sandbox wakes with, unless the resume gives another.
	Term time.Duration `json:"term"`
	// Manual says that only a resume wakes the sandbox, and a call to its guest does not.
	Manual bool `json:"manual,omitempty"`
	// FilesOnly leaves the processes out of the pause at the end of a term.
	FilesOnly bool `json:"files_only,omitempty"`
	// Retention is how long the sandbox may stay paused before it is deleted. Zero means for ever.
	Retention time.Duration `json:"retention,omitempty"`
	// EndedAt is when the last term ended. It is zero during a term.
	EndedAt time.Time `json:"ended_at,omitzero"`
}

// BetweenTerms reports whether the sandbox has a renewable lifetime whose last term has ended.
func (s *Sandbox) BetweenTerms() bool { return s.Renewal != nil && !s.Renewal.EndedAt.IsZero() }

// EndTerm ends the present term, if the lifetime is renewable. The deadline is then that of the retention.
func (s *Sandbox) EndTerm(now time.Time) {
	if s.Renewal != nil {
		s.Renewal.EndedAt = now
		s.SetLifetime(now, s.Renewal.Retention)
	}
}

// BeginTerm begins the next term, if the last has ended.
func (s *Sandbox) BeginTerm(now time.Time) {
	if s.BetweenTerms() {
		s.Renewal.EndedAt = time.Time{}
		s.SetLifetime(now, s.Renewal.Term)
	}
}

// ExpiryAction is what its present deadline would do to the sandbox.
func (s *Sandbox) ExpiryAction() Expiry {
	if s.BetweenTerms() && s.Renewal.Retention > 0 {
		return ExpireDelete
	}
	return s.OnExpire
}
