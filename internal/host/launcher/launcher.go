// Package launcher is the seam between control and the place where runners live.
package launcher

import (
	"context"
	"io/fs"
	"net"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Spec is a runner to start.
type Spec struct {
	ID        string
	Isolation sandbox.Isolation
	Shape     sandbox.Resources
	// Image and Runtime, if set, are those of a snapshot that the runner is to start from.
	Image, Runtime string
	// GPU, if set, is a device for its guest alone.
	GPU string
	// Volumes says that it is to serve some.
	Volumes bool
	// Spare says that nobody is waiting for it.
	Spare bool
}

// Wall is what new runners of one isolation would put up.
type Wall struct {
	// Description changes whenever anything does that a guest's boot depends on.
	Description string
	Kind        sandbox.Backend
	// Passed, unless nil, is why a better one is not used.
	Passed *errdefs.Error
}

// Status is what can be seen of a runner from outside.
type Status struct {
	// Alive is false only when the runner is known to be dead.
	Alive bool
	// OutOfMemory says that the host killed part of it at the hard memory limit.
	OutOfMemory bool
	// Gone says that its files have been removed too.
	Gone bool
	// Lost, if set, is its host, which has been silent for longer than its lease.
	Lost string
	// AliveUntil is a time by which its guest had died, if it has: to within a second, or a minute if it was idle. It is zero if that is not known.
	AliveUntil time.Time
	// Log is the end of what the runner wrote.
	Log string
}

// Launcher starts runners within their limits and finds them again, even after
// a restart of its own process.
type Launcher interface {
	// Largest is the largest shape that could ever run here.
	Largest() sandbox.Resources
	Enforcement() sandbox.Enforcement
	// Admit fails with fault.HostFull if there is no room for another runner now.
	Admit(ctx context.Context, shape sandbox.Resources) error
	// Provide fetches what a kind of wall needs, and describes it. It fails with fault.IsolationUnavailable if the host lacks any of that.
	Provide(ctx context.Context, isolation sandbox.Isolation) (Wall, error)
	// CheckVolumes fails with fault.IsolationUnavailable if runners of an isolation could not serve volumes here.
	CheckVolumes(isolation sandbox.Isolation) error
	// Launch returns once Dial will work. A failed launch leaves nothing behind.
	// It fails with fault.Incompatible if the runtime is not to be had.
	Launch(ctx context.Context, spec Spec) error
	Dial(ctx context.Context, id string) (net.Conn, error)
	Inspect(ctx context.Context, id string) (Status, error)
	// Stop ends a runner, and returns the files that it left, which last until Remove. They are nil if it is gone.
	Stop(ctx context.Context, id string) (fs.FS, error)
	// Remove ends a runner and frees all that it held. It is harmless on one that is gone.
	Remove(ctx context.Context, id string) error
	// List names every runner that has not been removed, alive or not.
	List(ctx context.Context) ([]string, error)
}
