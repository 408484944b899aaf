// Package jobs stores and runs work that the server continues without a caller: coding agents' turns, batches and GPU
// leases. It runs in the server, and each kind of job has a package below this one.
//
// A job has three encrypted parts: its request, which never changes; its progress; and a numbered log. One database
// write updates the progress and appends to the log, so after a crash a job continues exactly where its log ends.
//
// All three parts are stored as JSON. Their types are therefore stored formats, separate from the types of the API:
// a field may be added, but its JSON name must never change.
package jobs

import (
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Job is a job's database record together with its decrypted progress, of type P.
type Job[P any] struct {
	database.Job

	Progress P
	// Origin identifies the API call that started the job, with a tracing span of the job's own.
	Origin audit.Origin
}

// Caller returns an API key for the job's own work. The real key's permissions were checked when the job started.
func (j *Job[P]) Caller() *apikey.Key {
	return &apikey.Key{ID: j.Key, Team: j.Team, Scopes: apikey.DefaultScopes}
}

// Event returns a new audit event about the job.
func (j *Job[P]) Event(eventType audit.Type, details audit.Details) *audit.Event {
	return &audit.Event{
		Time:    database.Now(),
		Team:    j.Team,
		Type:    eventType,
		Origin:  j.Origin,
		Sandbox: j.Sandbox,
		Target:  j.ID,
		Details: details,
	}
}

// Write is a change to a job that is being prepared. The job's progress, its new log entries of type E and the audit
// events are committed in one transaction.
type Write[P, E any] struct {
	*Job[P]

	entries []E
	events  []*audit.Event
}

// NextNumber returns the number that the next log entry will have.
func (w *Write[P, E]) NextNumber() int64 { return w.Entries + int64(len(w.entries)) + 1 }

// Append adds an entry to the job's log.
func (w *Write[P, E]) Append(entry E) { w.entries = append(w.entries, entry) }

// Audit adds an event to the audit log.
func (w *Write[P, E]) Audit(event *audit.Event) { w.events = append(w.events, event) }

// AuditEvents returns the events that Audit has added.
func (w *Write[P, E]) AuditEvents() []*audit.Event { return w.events }

// End marks the job as ended, and releases any resource that it has claimed.
func (w *Write[P, E]) End() {
	w.EndedAt = database.Now()
	w.Claim = ""
}
