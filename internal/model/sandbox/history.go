package sandbox

import (
	"fmt"
	"time"
)

// History is where a sandbox stands among the snapshots. Those that it names are kept for as long as it is.
type History struct {
	// Lineage is the ID of its first ancestor, which may be itself. A lineage shares its stored chunks.
	Lineage string `json:"-"`
	// Parent is the sandbox that it was forked from, or whose snapshot it was made from.
	Parent string `json:"parent"`
	// Origin is the snapshot of how it began, and Head that of its newest state. Without one, that is its template.
	Origin, Head string `json:"-"`
	// HeadPending says that Head is still on its way to storage. It is read, and never written.
	HeadPending bool `json:"-"`
	// Undo is the snapshot that the last rewind left behind.
	Undo   string  `json:"-"`
	Rewind *Rewind `json:"rewind"`
	// Recovery is the last time that it came back with less than it had.
	Recovery *Recovery `json:"recovery"`
	// Timeline is the epoch of its last rewind or recovery. A cursor from an earlier one points into a past that was abandoned.
	Timeline int64 `json:"timeline"`
	// SnapshotError is why its automatic snapshots fail, while they do.
	SnapshotError string `json:"unsaved"`
}

// Rewind is a step back in time. It is part of a stored format: add, but never rename.
type Rewind struct {
	// Request tells a retry that its work has been done.
	Request  string `json:"request"`
	Snapshot string `json:"snapshot"`
	// From is when that snapshot was taken.
	From time.Time `json:"from"`
	At   time.Time `json:"at"`
	// Memory says that the processes came back too.
	Memory bool `json:"memory"`
}

// Recovery says what a sandbox lost. It is part of a stored format: add, but never rename.
type Recovery struct {
	At time.Time `json:"at"`
	// Reason is one for which a sandbox fails, and Cause says more.
	Reason string `json:"reason"`
	Cause  string `json:"cause"`
	// Snapshot is what it went back to, or empty for its template. From is the time of that state.
	Snapshot string    `json:"snapshot,omitempty"`
	From     time.Time `json:"from"`
	// Memory says that the processes of that time came back too.
	Memory bool `json:"memory"`
	// InARow counts those that have come close together.
	InARow int `json:"in_a_row"`
	// Epoch is the start that it belongs to, whose first command is told.
	Epoch int64 `json:"epoch"`
}

// Describe says it in a sentence.
func (r *Recovery) Describe() string {
	from := r.From.UTC().Format(time.RFC3339)
	switch {
	case r.Reason == Fallback:
		return fmt.Sprintf("the sandbox has the files of %s but none of its processes, because the checkpoint cannot be restored: %s", r.Snapshot, r.Cause)
	case r.Snapshot == "":
		return fmt.Sprintf("the sandbox stopped (%s) before its first snapshot and starts afresh: all that it did since %s is lost", r.Reason, from)
	case r.Memory:
		return fmt.Sprintf("the sandbox stopped (%s) and goes on from the checkpoint %s: all that it did since %s is lost", r.Reason, r.Snapshot, from)
	}
	return fmt.Sprintf("the sandbox stopped (%s) and goes on from the files of %s: its processes, and changes to files since %s, are lost", r.Reason, r.Snapshot, from)
}
