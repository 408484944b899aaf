package sandbox

import (
	"time"

	"github.com/paddock-run/paddock/internal/model/ids"
)

// Reason is why a snapshot was taken. Reasons are public: add, but never rename.
type Reason string

// The reasons for the snapshots of a sandbox. All but Requested are automatic, and are pruned as they age.
const (
	Requested Reason = "requested"
	// Periodic snapshots are taken on the server's schedule, while the sandbox runs.
	Periodic  Reason = "rolling"
	ForPause  Reason = "pause"
	ForFork   Reason = "fork"
	ForRewind Reason = "rewind"
	// ForStart is the state in which the sandbox first ran, with its repository cloned.
	ForStart Reason = "start"
	// ForTurn is the state at the end of a coding agent's turn.
	ForTurn Reason = "turn"
	// ForMove is the state in which the sandbox left a node.
	ForMove Reason = "move"
	// AfterStep is the state at the end of a step that changed files.
	AfterStep Reason = "after-step"
	// BeforeStep is the state at the start of a step, if files had changed in the background since the last snapshot.
	BeforeStep Reason = "before-step"
)

// The reasons for internal snapshots, which belong to no sandbox, and which users never see.
const (
	// ForImage holds the root file system of a template.
	ForImage Reason = "image"
	// ForStep holds the cached result of a build step.
	ForStep Reason = "step"
	// ForVolume holds a version of a volume.
	ForVolume Reason = "volume"
)

// ImageSnapshotID returns the ID of the snapshot that holds one of a team's images.
func ImageSnapshotID(team, digest string) string {
	return ids.Derive(ids.Snapshot, team+" image "+digest)
}

// Snapshot is the record of a snapshot.
type Snapshot struct {
	ID   string
	Team string
	Name string
	// Sandbox is the sandbox that the snapshot was taken of.
	Sandbox string
	Lineage string
	// Parent is the snapshot that was the sandbox's head at that time.
	Parent string
	Reason Reason
	// Pending says that the snapshot exists only as a capture on the host, and is not in the chunk store yet.
	Pending   bool
	CreatedAt time.Time
	// RemovedAt marks a snapshot that is gone for its users, and is kept only because something still depends on it.
	RemovedAt time.Time
	// Generations has, by name, the encoded part of each generation in the checkpoint. The part is nil until it has been
	// stored. The database indexes the generations when it inserts the record, and does not read them back with it.
	Generations map[string][]byte
	Contents
}

// Contents describes what a snapshot holds. It is a stored format: add, but never rename.
type Contents struct {
	// Manifest is the ID of the chunk that leads to all the other chunks.
	Manifest  []byte    `json:"manifest"`
	Template  string    `json:"template"`
	Image     string    `json:"image"`
	Isolation Isolation `json:"isolation"`
	Resources Resources `json:"shape"`
	// Runtime is the version of the isolation backend that wrote the checkpoint. It is empty if there are only files.
	Runtime string `json:"runtime,omitempty"`
	// Processes counts the user's processes in the checkpoint.
	Processes int32 `json:"processes,omitempty"`
	// Files counts the entries in the writable layer.
	Files int64 `json:"files"`
	// Unstable counts the files that kept changing while they were read.
	Unstable int64 `json:"unsettled,omitempty"`
	// Size is that of the files and the checkpoint, and Added is how much of it was new to the chunk store.
	Size  int64 `json:"size"`
	Added int64 `json:"added"`
	// Layout lists where the sandbox had volumes. See the function Layout.
	Layout []string `json:"layout,omitempty"`
	// Volumes has the version of each writable volume, by the path of its mount.
	Volumes map[string]string `json:"volumes,omitempty"`
	// Steps has the steps that ended with this snapshot, oldest first. There are several only if they were merged.
	Steps []Step `json:"steps,omitempty"`
	// Serial, in a version of a volume, counts the changes that the volume had had by then.
	Serial int64 `json:"serial,omitempty"`
	// CapturedBy names the host's boot, or the replica, that holds a pending snapshot's capture.
	// The capture was never synced, so it is lost when that ends.
	CapturedBy string `json:"boot,omitempty"`
}

// HasMemory reports whether the snapshot is a checkpoint, and so has the sandbox's processes. s may be nil.
func (s *Snapshot) HasMemory() bool { return s != nil && s.Runtime != "" }

// Removed reports whether the snapshot is gone for its users.
func (s *Snapshot) Removed() bool { return !s.RemovedAt.IsZero() }
