package sandbox

import (
	"iter"
	"slices"
	"time"
)

// RewindRecord is one rewind of a sandbox. The records are kept for as long as the sandbox can go back to their time.
type RewindRecord struct {
	// Request is the same on every try of one call.
	Request string
	Sandbox string
	At      time.Time
	// Undo is the snapshot that the sandbox left, and Target is the snapshot that it went to.
	Undo   string
	Target string
}

// Past has a sandbox's origin and rewinds. With the sandbox's own snapshots, they tell which snapshot held its state
// at any time.
type Past struct {
	Sandbox   string
	CreatedAt time.Time
	// Origin is the snapshot that the sandbox began with, or empty for its template.
	Origin string
	// Head is the snapshot of its newest state.
	Head string
	// Rewinds has the oldest first.
	Rewinds []*RewindRecord
}

// Period is the time during which a snapshot was a sandbox's newest state. It ends when the next one begins.
type Period struct {
	Snapshot string
	Since    time.Time
}

// Periods divides the sandbox's life, oldest first, given the snapshots of its lineage.
// A snapshot that a user asked for ends no period, so that removing it leaves no gap in the automatic ones.
func (p *Past) Periods(lineage []*Snapshot) []Period {
	var periods []Period
	if p.Origin != "" {
		periods = append(periods, Period{Snapshot: p.Origin, Since: p.CreatedAt})
	}
	for _, snap := range lineage {
		if snap.Sandbox == p.Sandbox && snap.Reason != Requested && !snap.Removed() {
			periods = append(periods, Period{Snapshot: snap.ID, Since: snap.CreatedAt})
		}
	}
	for _, rewind := range p.Rewinds {
		periods = append(periods, Period{Snapshot: rewind.Target, Since: rewind.At})
	}
	slices.SortStableFunc(periods, func(a, b Period) int { return a.Since.Compare(b.Since) })
	return periods
}

// StaleRewinds returns the rewinds that say nothing about the sandbox's state at the horizon or after it.
func (p *Past) StaleRewinds(lineage []*Snapshot, horizon time.Time) []*RewindRecord {
	var since time.Time
	for _, period := range p.Periods(lineage) {
		if !period.Since.After(horizon) {
			since = period.Since
		}
	}
	var stale []*RewindRecord
	for _, rewind := range p.Rewinds {
		if rewind.At.Before(since) {
			stale = append(stale, rewind)
		}
	}
	return stale
}

// SnapshotIndex has the snapshots of a lineage by ID.
type SnapshotIndex map[string]*Snapshot

// IndexSnapshots returns an index of a lineage.
func IndexSnapshots(lineage []*Snapshot) SnapshotIndex {
	index := make(SnapshotIndex, len(lineage))
	for _, snap := range lineage {
		index[snap.ID] = snap
	}
	return index
}

// Ancestry yields a snapshot, its parent, and so on.
func (index SnapshotIndex) Ancestry(id string) iter.Seq[*Snapshot] {
	return func(yield func(*Snapshot) bool) {
		for snap := index[id]; snap != nil; snap = index[snap.Parent] {
			if !yield(snap) {
				return
			}
		}
	}
}
