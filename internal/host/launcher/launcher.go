// Package launcher defines the interface through which the server starts runners and finds them again.
//
// Package local runs each runner as a process on the server's host, and package kube runs each runner in a Kubernetes
// pod. Package launchertest is their conformance suite.
package launcher

import (
	"context"
	"io/fs"
	"net"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Spec describes a runner to start. It is sent as JSON to pods, which may run another release, so its keys must not
// change.
type Spec struct {
	ID        string            `json:"ID"`
	Isolation sandbox.Isolation `json:"Isolation"`
	Resources sandbox.Resources `json:"Shape"`
	// Image, if set, is the digest of the template's image that the runner will need.
	Image string `json:"Image"`
	// Runtime, if set, is the driver.Driver.Runtime of the checkpoint that the runner will restore.
	Runtime string `json:"Runtime"`
	// GPU, if set, names a GPU for the exclusive use of the runner's guest.
	GPU string `json:"GPU"`
	// Volumes means that the runner will serve volumes.
	Volumes bool `json:"Volumes"`
	// Warm means that the runner is for the warm pool, so no request is waiting for it.
	Warm bool `json:"Spare"`
}

// NeedsGPUDevice reports whether the runner needs real GPU hardware, which a stand-in GPU does not.
func (s Spec) NeedsGPUDevice() bool {
	return s.GPU != "" && !strings.HasPrefix(s.GPU, sandbox.StandInGPUPrefix)
}

// Backend describes the isolation backend that new runners get for one kind of isolation.
type Backend struct {
	// Description changes whenever anything changes that a guest's boot depends on.
	Description string
	Kind        sandbox.Backend
	// FallbackReason, if set, says why a preferred backend is not used.
	FallbackReason *errdefs.Error
}

// Status is what can be observed of a runner from outside. Pods send it as JSON, so its keys must not change.
type Status struct {
	// Alive is false only when the runner is known to be dead.
	Alive bool `json:"Alive"`
	// OutOfMemory means that the host killed one of the runner's processes at the hard memory limit.
	OutOfMemory bool `json:"OutOfMemory"`
	// Gone means that the runner's files have been removed too.
	Gone bool `json:"Gone"`
	// LostHost, if set, names the runner's host, which has been unreachable for longer than the fence timeout.
	LostHost string `json:"Lost"`
	// AliveUntil is, for a dead runner, a time by which its guest had died. It is accurate to a second, or to a minute
	// if the guest was idle. It is zero if the time is unknown.
	AliveUntil time.Time `json:"AliveUntil"`
	// Log is the end of the runner's own output.
	Log string `json:"Log"`
}

// Launcher starts runners within their limits. Runners outlive the server, so a launcher also finds the runners that
// an earlier server process started.
type Launcher interface {
	// MaxResources returns the largest resources that a sandbox could ever have here.
	MaxResources() sandbox.Resources
	// Enforcement says how each limit is enforced.
	Enforcement() sandbox.Enforcement
	// Admit returns errdefs.HostFull if there is no room for another runner at the moment.
	Admit(ctx context.Context, resources sandbox.Resources) error
	// PrepareBackend fetches whatever an isolation needs, such as a kernel, and describes the backend that will be
	// used. It returns errdefs.IsolationUnavailable if the host cannot provide that isolation.
	PrepareBackend(ctx context.Context, isolation sandbox.Isolation) (Backend, error)
	// CheckVolumes returns errdefs.IsolationUnavailable if runners with this isolation cannot serve volumes here.
	CheckVolumes(isolation sandbox.Isolation) error

	// Launch starts a runner, and returns once Dial will work. A failed launch leaves nothing behind. Launch returns
	// errdefs.Incompatible if Spec.Runtime is not available.
	Launch(ctx context.Context, spec Spec) error
	// Dial connects to a runner's RPC server.
	Dial(ctx context.Context, id string) (net.Conn, error)
	// Inspect returns a runner's status. An error means that the status is unknown, and not that the runner is dead.
	Inspect(ctx context.Context, id string) (Status, error)
	// Stop kills a runner and returns the files that it left, which stay readable until Remove. The result is nil if
	// the runner has already been removed.
	Stop(ctx context.Context, id string) (fs.FS, error)
	// Remove kills a runner and frees everything that it used. It succeeds if the runner is already gone.
	Remove(ctx context.Context, id string) error
	// List returns the ID of every runner that has not been removed, whether it is alive or not.
	List(ctx context.Context) ([]string, error)
}
