// Package runners starts, watches and removes runners, in the server. It works through a launcher, and hides from its
// users whether the runners are processes on this host or pods on other hosts (placement.go).
package runners

import (
	"context"
	"io/fs"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"
	"golang.org/x/sync/singleflight"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// removeTimeout bounds the stopping and removal of one runner.
const removeTimeout = time.Minute

// Fleet is the runners of one launcher.
type Fleet struct {
	launcher.Launcher

	Replicas *cluster.Group
	// Trust is the root certificate that guests are given.
	Trust string
	// SendVolume sends a volume to a runner on another host.
	SendVolume func(ctx context.Context, id string, volume *runnerpb.Volume) error
	// Salvage, if set, gets the files that a runner has left, before they are removed. If it fails, the files stay.
	Salvage func(ctx context.Context, id string, left fs.FS) error

	placement    placement
	startTimeout time.Duration
	// startSlots bounds the starts that are under way. More at once would only make each slower.
	startSlots chan struct{}
	// ending keeps one call from removing the files that another is salvaging.
	ending singleflight.Group
	// probing keeps two calls from booting a trial microVM at once, and lastProbe is the latest result.
	probing   singleflight.Group
	lastProbe atomic.Pointer[probe]

	mu sync.Mutex
	// disowned has, for each runner that seems to belong to nobody, the time since when.
	disowned map[string]time.Time
}

// New returns a fleet whose runners must be ready within startTimeout.
func New(backend launcher.Launcher, startTimeout time.Duration) *Fleet {
	f := &Fleet{
		Launcher:     backend,
		Replicas:     &cluster.Group{},
		startTimeout: startTimeout,
		disowned:     map[string]time.Time{},
	}
	f.placement = thisHost{f}
	if remote, ok := backend.(launcher.Remote); ok {
		f.placement = otherHosts{fleet: f, remote: remote}
	}
	f.startSlots = make(chan struct{}, f.placement.maxParallelStarts())
	return f
}

// SpecOf describes the runner with the given ID for a sandbox.
func SpecOf(box *sandbox.Sandbox, id string) launcher.Spec {
	return launcher.Spec{
		ID:        id,
		Isolation: box.Isolation,
		Resources: box.Resources,
		Image:     box.Image,
		GPU:       box.GPU,
		Volumes:   len(box.Mounts) > 0,
	}
}

// OwnerOf identifies a sandbox's present epoch to its runner, which refuses calls for any other.
func OwnerOf(box *sandbox.Sandbox) *runnerpb.Owner {
	return &runnerpb.Owner{Sandbox: box.ID, Epoch: box.Epoch}
}

// Client returns a new client of a runner, which the caller must close.
func (f *Fleet) Client(id string) *runner.Client {
	return runner.NewClient(func(ctx context.Context) (net.Conn, error) { return f.Dial(ctx, id) })
}

// UnclaimedGuest returns a new client of a guest that no sandbox has claimed yet. The caller must close it.
func (f *Fleet) UnclaimedGuest(id string) *guestapi.Client {
	return f.Client(id).Guest(&runnerpb.Owner{})
}

// AwaitDeath returns how a runner's guest died, or nil if ctx ends first. A runner that merely fails to answer is
// waited for, and never taken for dead.
func (f *Fleet) AwaitDeath(ctx context.Context, id string, resources sandbox.Resources) *sandbox.Failure {
	client := f.Client(id)
	defer client.Close()
	retries := &backoff.ExponentialBackOff{
		InitialInterval:     10 * time.Millisecond,
		MaxInterval:         5 * time.Second,
		Multiplier:          2,
		RandomizationFactor: 0.1,
	}
	for {
		report, waitErr := client.Wait(ctx, &emptypb.Empty{})
		status, inspectErr := f.Inspect(ctx, id)
		switch {
		case ctx.Err() != nil:
			return nil
		case status.OutOfMemory && (waitErr == nil || !status.Alive):
			return sandbox.HardMemoryFailure(resources)
		case waitErr == nil:
			return &sandbox.Failure{Reason: report.GetReason(), Message: report.GetMessage()}
		case inspectErr == nil && !status.Alive:
			return &sandbox.Failure{Reason: sandbox.Crashed, Message: describeCrash(status)}
		}
		select {
		case <-time.After(retries.NextBackOff()):
		case <-ctx.Done():
		}
	}
}

func describeCrash(status launcher.Status) string {
	if status.LostHost != "" {
		return "its node, " + status.LostHost + ", was lost"
	}
	if status.Log != "" {
		return "its runner ended; the last lines were:\n" + status.Log
	}
	return "its runner was killed, or the host restarted"
}

// Terminate stops and removes a runner. It takes no context, because it must finish even if its caller gives up.
// After a failure, Collect tries again.
func (f *Fleet) Terminate(id string) error {
	ctx, cancel := context.WithTimeout(context.Background(), removeTimeout)
	defer cancel()
	_, err, _ := f.ending.Do(id, func() (any, error) { return nil, f.stopAndRemove(ctx, id) })
	if err != nil {
		f.Disown(id)
	}
	return err
}

func (f *Fleet) stopAndRemove(ctx context.Context, id string) error {
	left, err := f.Stop(ctx, id)
	if left != nil && f.Salvage != nil {
		err = f.Salvage(ctx, id, left)
	}
	if err != nil {
		return err
	}
	return f.Remove(ctx, id)
}

// Discard is End for a caller that can do nothing about a failure.
func (f *Fleet) Discard(id string) {
	if err := f.Terminate(id); err != nil {
		slog.Error("cannot remove a runner", "runner", id, "error", err)
	}
}

// Fence is End for a runner whose guest may still be running. When Fence returns, that guest can do nothing more, even
// if its host could not be reached.
func (f *Fleet) Fence(ctx context.Context, id string) error {
	if err := f.Terminate(id); err != nil {
		return err
	}
	return f.placement.awaitFenced(ctx, id)
}

// KnownGenerations is given the names of the generations in a capture, and returns those that the server has.
type KnownGenerations func(generations []string) (known []string, err error)

// Capture has a runner copy its guest's state into a capture, and returns when the server's own directory has it.
// From a runner on another host, the generations that are known are not fetched. Only a capture of memory has any.
func (f *Fleet) Capture(
	ctx context.Context, id string, resources sandbox.Resources, request *runnerpb.CaptureRequest, known KnownGenerations,
) (*runnerpb.CaptureResponse, error) {
	client := f.Client(id)
	defer client.Close()
	return f.placement.capture(ctx, client, id, resources, request, known)
}

// Renew extends the deadline of a runner on another host, which cuts its guest off when the deadline passes.
// From the first renewal on, the deadline must be renewed for as long as the guest is to act.
func (f *Fleet) Renew(ctx context.Context, id string) error { return f.placement.renew(ctx, id) }

// KeepRenewing calls Renew until ctx ends. For a runner on this host it returns at once.
func (f *Fleet) KeepRenewing(ctx context.Context, id string) { f.placement.keepRenewing(ctx, id) }

// Evicted reports whether a runner has been asked to leave its host.
func (f *Fleet) Evicted(id string) bool { return f.placement.evicted(id) }

// OnOtherHosts reports whether the runners are on other hosts than the server.
func (f *Fleet) OnOtherHosts() bool { return f.Remote() != nil }

// Remote returns the launcher if its runners are on other hosts, and otherwise nil.
func (f *Fleet) Remote() launcher.Remote {
	remote, _ := f.Launcher.(launcher.Remote)
	return remote
}
