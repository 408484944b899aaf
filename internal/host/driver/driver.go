// Package driver is the seam between a runner and the wall around its guest. A
// driver knows nothing of commands or policy.
package driver

import (
	"context"
	"errors"
	"time"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

// Spec is what to run.
type Spec struct {
	// Dir is an empty folder for the guest's disk and sockets. The caller removes it.
	Dir string
	// Image is the path of the template's EROFS image.
	Image string
	Shape sandbox.Resources
	// Volumes, if set, is a folder that the guest gets at guestapi.VolumeDir. Only gVisor takes one.
	Volumes string
	// Yield makes the guest give way to its runner at once. Set it only where a
	// cgroup holds both, or the guest would give way to all else on the host too.
	Yield bool
	// Reserve is the free space that the guest's disks and checkpoints must leave on the host.
	Reserve diskspace.Reserve
}

// ErrIncompatible is a checkpoint that needs another CPU.
var ErrIncompatible = errors.New("the checkpoint cannot run on this CPU")

// ErrMissingFile is a checkpoint whose processes hold a file that is no longer among Spec.Volumes.
var ErrMissingFile = errors.New("the checkpoint needs a file that is gone")

// Driver starts guests whose first process is the guest agent.
type Driver interface {
	// Runtime names all that must be equal for a checkpoint to restore.
	Runtime() string
	Boot(ctx context.Context, spec Spec) (Guest, error)
	// Restore starts a copy of a guest that had the same image and shape.
	Restore(ctx context.Context, spec Spec, checkpoint string) (Guest, error)
}

// Preparer is a driver that can start a wall while its checkpoint is still being written or fetched.
type Preparer interface {
	Prepare(spec Spec) (Prepared, error)
}

// Prepared is a wall with no guest yet. Exactly one of its methods must be called.
type Prepared interface {
	Restore(ctx context.Context, checkpoint string) (Guest, error)
	Stop()
}

// Guest is a running guest.
type Guest interface {
	// Link is the guest's only network.
	Link() guestnet.Conn
	// Checkpoint writes memory, processes and disk into an empty folder. The guest runs on.
	// It fails with fault.StorageFull, before it writes, if they would take too much of Spec.Reserve.
	Checkpoint(ctx context.Context, dir string) error
	// Memory is cheap enough to poll.
	Memory() (Memory, error)
	Load() (Load, error)
	// Done closes when the guest has ended, for whatever reason.
	Done() <-chan struct{}
	// Console returns the last lines from the guest and its kernel.
	Console() string
	// Stop ends the guest at once, and returns when it has gone.
	Stop()
}

// Stirrer is a guest that can tell when its memory may have grown, so that an idle one need not be polled.
type Stirrer interface {
	// Worked is called once. Its channel has a value soon after the guest has done some work.
	Worked() <-chan struct{}
}

// DiskGuard is a guest with a kernel of its own, which accepts writes that the host has yet to store.
// The host cannot refuse such a write without losing it, so it suspends the guest instead.
type DiskGuard interface {
	// GuardDisks must be called about once a second. It suspends a guest that goes on writing deep into
	// Spec.Reserve, and resumes it when there is room again.
	GuardDisks(ctx context.Context) (DiskUse, error)
}

// DiskUse is what a guest's two disks take on the host, in bytes, and what the host has left.
type DiskUse struct {
	Layer, Spool int64
	Host         diskspace.Level
}

// Total is the size of both disks.
func (u DiskUse) Total() int64 { return u.Layer + u.Spool }

// Memory is measured on the host, so the guest cannot understate it.
type Memory struct {
	// Guest is held by the guest's processes and in-memory files.
	Guest int64
	// Overhead is held by the wall itself.
	Overhead int64
	// Bounded says that the wall has a fixed size, and a kernel within that kills what does not fit.
	Bounded bool
}

// Load is what a guest takes of the host's scheduler.
type Load struct {
	CPUTime time.Duration
	Threads int
}
