package sandbox

import (
	"time"

	"github.com/paddock-run/paddock/internal/model/ids"
)

// Reason is why a snapshot was taken. Reasons are public: add, but never rename.
type Reason string

// The reasons. All but Requested are automatic.
const (
	Requested Reason = "requested"
	Periodic  Reason = "rolling"
	ForPause  Reason = "pause"
	ForFork   Reason = "fork"
	ForRewind Reason = "rewind"
	// ForStart has a sandbox as its clone left it.
	ForStart Reason = "start"
	// ForTurn has it as an agent's turn left it.
	ForTurn Reason = "turn"
	// ForMove has it as it left a node.
	ForMove Reason = "move"
)

// The reasons of snapshots that are no sandbox's, and that users never see.
const (
	ForImage  Reason = "image"
	ForStep   Reason = "step"
	ForVolume Reason = "volume"
)

// ImageSnapshotID is that of the snapshot that has an image of a team's.
func ImageSnapshotID(team, digest string) string {
	return ids.Derive(ids.Snapshot, team+" image "+digest)
}

// Snapshot is the record of one.
type Snapshot struct {
	ID, Team, Name string
	// Sandbox is the one that it was taken of, and Parent the snapshot that this went on from.
	Sandbox, Lineage, Parent string
	Reason                   Reason
	// Pending says that it exists only as a capture on the host.
	Pending   bool
	CreatedAt time.Time
	// RemovedAt marks one that is kept only because a sandbox rests on it.
	RemovedAt time.Time
	Contents
}

// Contents describes what a snapshot holds. It is a stored format: add, but never rename.
type Contents struct {
	// Manifest is the ID of the chunk that leads to all the rest.
	Manifest  []byte    `json:"manifest"`
	Template  string    `json:"template"`
	Image     string    `json:"image"`
	Isolation Isolation `json:"isolation"`
	Resources Resources `json:"shape"`
	// Runtime wrote the checkpoint, and is empty if there are files alone.
	Runtime string `json:"runtime,omitempty"`
	// Files counts the names in the layer, and Unsettled the files that kept changing while they were read.
	Files    int64 `json:"files"`
	Unstable int64 `json:"unsettled,omitempty"`
	// Size is of its files and checkpoint, and Added is what it added to the store.
	Size  int64 `json:"size"`
	Added int64 `json:"added"`
	// Layout is that of its sandbox's mounts, and Volumes has, by its path, the version of each that it could write.
	Layout  []string          `json:"layout,omitempty"`
	Volumes map[string]string `json:"volumes,omitempty"`
	// Serial counts the changes that a volume had had by this version.
	Serial int64 `json:"serial,omitempty"`
	// CapturedBy names the host's uptime in which a pending one was captured. Its capture was never synced, so it outlasts no other.
	CapturedBy string `json:"boot,omitempty"`
}

// HasMemory reports whether it is a checkpoint.
func (s *Snapshot) HasMemory() bool { return s != nil && s.Runtime != "" }

// Removed reports whether it is gone for its users.
func (s *Snapshot) Removed() bool { return !s.RemovedAt.IsZero() }
