package launcher

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/wire/dirstream"
)

// The folders that control and a runner both have.
const (
	Captures = "captures"
	Volumes  = "volumes"
)

// Folder is a capture, or a volume's working copy.
type Folder struct{ Kind, Name string }

// Journal can only be dropped, which is how a selftest breaks a runner's.
var Journal = Folder{"runner", "journal"}

// Placed is a runner, with the replica of control that launched it.
type Placed struct{ ID, Replica string }

// Remote is a launcher whose runners are on other hosts. They share no folder with control, and may be cut off from it.
type Remote interface {
	Launcher
	// Send makes a runner's folder the same as control's.
	Send(ctx context.Context, id string, f Folder) error
	// Fetch makes control's the same as the runner's, within a limit of bytes. It fails with fs.ErrNotExist if the runner has none.
	Fetch(ctx context.Context, id string, f Folder, limit int64) error
	// Drop removes the runner's.
	Drop(ctx context.Context, id string, f Folder) error
	// Touched returns the stamp of a volume's journal.
	Touched(ctx context.Context, id, volume string) (dirstream.Stamp, error)

	// Renew extends a runner's lease, if may is true after the runner has been heard from. From the first renewal on, a runner whose
	// lease has run out lets nothing in or out, and Inspect does not take one that is silent for dead before then.
	Renew(ctx context.Context, id string, may func() bool) error
	// Term is how long a lease lasts.
	Term() time.Duration
	// Outlast returns when a runner that has been removed has surely ended, or its lease has.
	Outlast(ctx context.Context, id string) error
	// Leaving reports whether a runner has been asked to leave its host.
	Leaving(id string) bool
	// Placed is List, perhaps a moment late.
	Placed() []Placed
}
