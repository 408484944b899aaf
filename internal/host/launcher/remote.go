package launcher

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/wire/dirstream"
)

// The kinds of directory that both the server and a runner use. Each is also the name of their parent directory.
const (
	Captures = "captures"
	Volumes  = "volumes"
)

// Dir identifies the directory of one capture, or of one volume's working copy.
type Dir struct {
	// Kind is Captures or Volumes.
	Kind string
	Name string
}

// JournalDir is the directory of a runner's journal. It can only be removed, which the self-test does to break the
// journal on purpose.
var JournalDir = Dir{Kind: "runner", Name: "journal"}

// Placement pairs a runner's ID with the replica that launched the runner.
type Placement struct{ ID, Replica string }

// Remote is a launcher whose runners are on other hosts. Those runners share no file system with the server, and the
// network between them and the server can fail.
//
// So that two copies of a sandbox never act at once, a remote runner has a deadline that the server keeps extending.
// When the deadline passes, the runner is fenced: no traffic passes in or out until the deadline is extended again.
type Remote interface {
	Launcher

	// SendDir makes the runner's copy of a directory equal to the server's copy.
	SendDir(ctx context.Context, id string, dir Dir) error
	// FetchDir makes the server's copy of a directory equal to the runner's copy, and accepts at most limit bytes. It
	// returns fs.ErrNotExist if the runner has no such directory. The files to leave, given by their relative paths,
	// are neither fetched nor removed.
	FetchDir(ctx context.Context, id string, dir Dir, limit int64, leave ...string) error
	// RemoveDir removes the runner's copy of a directory.
	RemoveDir(ctx context.Context, id string, dir Dir) error
	// VolumeStamp returns the size and modification time of a volume's journal, which change with every write.
	VolumeStamp(ctx context.Context, id, volume string) (dirstream.Stamp, error)

	// ExtendDeadline moves a runner's deadline to FenceTimeout from now. It first gets an answer from the runner, and
	// then extends the deadline only if allowed returns true.
	//
	// A runner has no deadline until the first call. From that call on, Inspect does not report an unreachable runner
	// as dead before the runner's deadline has passed.
	ExtendDeadline(ctx context.Context, id string, allowed func() bool) error
	// FenceTimeout returns how long a runner keeps running after its deadline was last extended.
	FenceTimeout() time.Duration
	// WaitStopped returns when a removed runner has certainly exited or been fenced.
	WaitStopped(ctx context.Context, id string) error
	// Evicting reports whether a runner has been asked to leave its host, for example by a node drain.
	Evicting(id string) bool
	// Placements is like List, but answers from a cache that may be slightly out of date.
	Placements() []Placement
}
