// Package driver defines the interface between a runner and the isolation backend that confines its guest. A driver
// boots, checkpoints, restores and stops a guest, and knows nothing about commands or network policy.
//
// Drivers run in the runner. Packages gvisor and microvm implement the interface, and package drivertest is their
// conformance suite.
package driver

import (
	"context"
	"errors"
	"time"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

// Spec describes a guest to start.
type Spec struct {
	// Dir is an empty directory for the guest's disks and sockets. The caller removes it.
	Dir string
	// Image is the path of the template's EROFS image.
	Image string
	// Resources are the guest's limits.
	Resources sandbox.Resources
	// Volumes, if set, is a host directory that the guest sees at guestapi.VolumeDir. Only gVisor supports it.
	Volumes string
	// IdlePriority makes the guest give up the CPU whenever its runner needs it. Set it only when one CPU cgroup
	// contains both, or the guest would also give way to every other process on the host.
	IdlePriority bool
	// Reserve is the free space that the guest's disks and checkpoints must leave on the host.
	Reserve diskspace.Reserve
}

// ErrIncompatible means that a checkpoint needs CPU features that this host lacks.
var ErrIncompatible = errors.New("the checkpoint cannot run on this CPU")

// ErrMissingFile means that a process in a checkpoint has a file open that is no longer in Spec.Volumes.
var ErrMissingFile = errors.New("the checkpoint needs a file that no longer exists")

// Driver starts guests whose first process is the guest agent.
type Driver interface {
	// Runtime identifies everything that a checkpoint depends on. A checkpoint can only be restored by a driver
	// with the same Runtime. Snapshots store the string, so its format must not change.
	Runtime() string
	// Boot starts a new guest.
	Boot(ctx context.Context, spec Spec) (Guest, error)
	// Restore starts a copy of a guest from a checkpoint directory. The original guest must have had the same image
	// and resources.
	Restore(ctx context.Context, spec Spec, checkpoint string) (Guest, error)
}

// Preparer is implemented by a driver that can start its isolation backend while the checkpoint to restore is still
// being written or fetched.
type Preparer interface {
	Prepare(spec Spec) (Prepared, error)
}

// Prepared is a running isolation backend that has no guest yet. The caller must call exactly one of its methods.
type Prepared interface {
	Restore(ctx context.Context, checkpoint string) (Guest, error)
	Stop()
}

// Guest is a running guest.
type Guest interface {
	// Link returns the host's end of the guest's only network interface.
	Link() guestnet.Conn
	// Checkpoint writes the guest's memory, processes and disks into an empty directory, and lets the guest continue.
	// If the checkpoint would use too much of Spec.Reserve, it returns errdefs.StorageFull before writing anything.
	Checkpoint(ctx context.Context, dir string) error
	// Memory measures the guest's memory. It is cheap enough to poll.
	Memory() (Memory, error)
	// Load measures the guest's use of the host's CPUs and threads.
	Load() (Load, error)
	// Done returns a channel that closes when the guest has exited, for whatever reason.
	Done() <-chan struct{}
	// Console returns the last lines that the guest agent and the guest's kernel wrote.
	Console() string
	// Stop kills the guest, and returns when it has exited. Calling Stop again does nothing.
	Stop()
}

// ActivityNotifier is implemented by a guest that can signal when its memory may have grown, so that an idle guest
// need not be polled.
type ActivityNotifier interface {
	// Activity returns a channel that receives a value soon after the guest has used the CPU. Call it only once.
	Activity() <-chan struct{}
}

// IncrementalSaver is implemented by a guest whose checkpoints can share what has not changed between them.
type IncrementalSaver interface {
	// Unsaved returns about how many bytes the next checkpoint would copy. It reports false if this guest's checkpoints
	// are full copies after all.
	Unsaved() (bytes int64, incremental bool, err error)
}

// DiskGuard is implemented by a guest whose kernel acknowledges writes before the host has stored them. The host
// cannot refuse such a write without losing data, so it suspends the guest instead.
type DiskGuard interface {
	// GuardDisks must be called about once a second. It suspends a guest that keeps writing deep into Spec.Reserve,
	// and resumes the guest when the host has room again.
	GuardDisks(ctx context.Context) (DiskUsage, error)
}

// DiskUsage is the space that a guest's two disks occupy on the host, in bytes.
type DiskUsage struct {
	// Layer is the disk of the writable layer.
	Layer int64
	// OutputLog is the disk that holds the output of commands.
	OutputLog int64
	// Host is the free space of the file system that holds both disks.
	Host diskspace.Level
}

// Total returns the space that both disks occupy.
func (u DiskUsage) Total() int64 { return u.Layer + u.OutputLog }

// Memory is a guest's use of memory, in bytes. It is measured on the host, so the guest cannot understate it.
type Memory struct {
	// Guest is the memory of the guest's processes and in-memory files.
	Guest int64
	// Overhead is the memory of the isolation backend itself.
	Overhead int64
	// Bounded means that the guest has a fixed amount of RAM, and that its own kernel kills whatever does not fit.
	Bounded bool
}

// Load is a guest's use of the host's scheduler.
type Load struct {
	// CPUTime is the total since the guest started.
	CPUTime time.Duration
	Threads int
}
