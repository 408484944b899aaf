package sandbox

import (
	"fmt"
	"time"
)

// History places a sandbox among the snapshots. The snapshots that it names are kept for as long as the sandbox exists.
type History struct {
	// Lineage is the ID of the sandbox's first ancestor, which may be the sandbox itself. The snapshots of one lineage
	// share an encryption key, and so share their stored chunks.
	Lineage string `json:"-"`
	// Parent is the sandbox that this one was forked from, or whose snapshot it was created from.
	Parent string `json:"parent"`
	// Origin is the snapshot that the sandbox began with. It is empty for a sandbox that began with its template.
	Origin string `json:"-"`
	// Head is the snapshot of the sandbox's newest stored state. It is empty while that is still the template.
	Head string `json:"-"`
	// HeadPending says that Head is still on its way to storage. The database derives it, and never stores it.
	HeadPending bool `json:"-"`
	// Undo is the snapshot of the state that the last rewind left.
	Undo string `json:"-"`
	// Rewind describes the last rewind.
	Rewind *Rewind `json:"rewind"`
	// Recovery describes the last time that the sandbox came back with less than it had.
	Recovery *Recovery `json:"recovery"`
	// Timeline is the epoch in which the sandbox last went back in time or lost its processes.
	// A cursor from an earlier epoch points into a past that was abandoned.
	Timeline int64 `json:"timeline"`
	// StepsSince is when the sandbox began to record its steps. It is zero while the sandbox records none.
	StepsSince time.Time `json:"steps_since,omitzero"`
	// SnapshotError is why automatic snapshots are failing. It is empty while they work.
	SnapshotError string `json:"unsaved"`
}

// Rewind describes a step back to a snapshot. It is part of a stored format: add, but never rename.
type Rewind struct {
	// Request is the same on every try of one call, so a retry can tell that its work has been done.
	Request  string `json:"request"`
	Snapshot string `json:"snapshot"`
	// From is when the snapshot was taken, and At is when the rewind was made.
	From time.Time `json:"from"`
	At   time.Time `json:"at"`
	// Memory says that the snapshot's processes came back too.
	Memory bool `json:"memory"`
}

// Recovery says what a sandbox lost. It is part of a stored format: add, but never rename.
type Recovery struct {
	At time.Time `json:"at"`
	// Reason is a constant such as Crashed, and Cause gives the details.
	Reason string `json:"reason"`
	Cause  string `json:"cause"`
	// Snapshot is what the sandbox went back to, or empty for its template. From is the time of that state.
	Snapshot string    `json:"snapshot,omitempty"`
	From     time.Time `json:"from"`
	// Memory says that the processes of that time came back too.
	Memory bool `json:"memory"`
	// InARow counts the recoveries that came shortly before this one, to detect a crash loop.
	InARow int `json:"in_a_row"`
	// Epoch is the epoch that the recovery began. The first command in that epoch gets a notice of the loss.
	Epoch int64 `json:"epoch"`
}

// Describe tells the user in one sentence what was lost.
func (r *Recovery) Describe() string {
	from := r.From.UTC().Format(time.RFC3339)
	switch {
	case r.Reason == Fallback:
		return fmt.Sprintf("the sandbox has the files of %s but none of its processes, "+
			"because the checkpoint cannot be restored: %s", r.Snapshot, r.Cause)
	case r.Snapshot == "":
		return fmt.Sprintf("the sandbox stopped (%s) before its first snapshot and starts afresh: "+
			"all that it did since %s is lost", r.Reason, from)
	case r.Memory:
		return fmt.Sprintf("the sandbox stopped (%s) and goes on from the checkpoint %s: "+
			"all that it did since %s is lost", r.Reason, r.Snapshot, from)
	}
	return fmt.Sprintf("the sandbox stopped (%s) and goes on from the files of %s: "+
		"its processes, and changes to files since %s, are lost", r.Reason, r.Snapshot, from)
}
