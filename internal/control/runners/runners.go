// Package runners starts runners, and says why one has died.
package runners

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

const removeTimeout = time.Minute

// Fleet is the runners of one launcher.
type Fleet struct {
	launcher.Launcher
	// Remote is the launcher again if its runners are on other hosts, and else nil.
	Remote   launcher.Remote
	Replicas *cluster.Group
	// Lend gives a remote runner a volume.
	Lend func(ctx context.Context, id string, v *runnerpb.Volume) error

	// Trust is the root certificate that guests are given.
	Trust string
	// Salvage, if set, gets a runner's files before they are removed. If it fails, they stay.
	Salvage func(ctx context.Context, id string, left fs.FS) error

	// ending keeps one call from removing the files that another is reading.
	ending singleflight.Group
	// disowned has since when each runner has seemed to be nobody's.
	disowned     sync.Map
	startTimeout time.Duration
	// starting bounds the starts under way. More at once only makes each slower.
	starting chan struct{}

	proving singleflight.Group
	proof   atomic.Pointer[proof]
}

// New returns a fleet whose runners must be ready within startTimeout.
func New(backend launcher.Launcher, startTimeout time.Duration) *Fleet {
	f := &Fleet{Launcher: backend, Replicas: &cluster.Group{}, startTimeout: startTimeout, starting: make(chan struct{}, 4*runtime.NumCPU())}
	f.Remote, _ = backend.(launcher.Remote)
	if f.Remote != nil {
		f.starting = make(chan struct{}, 512) // the work is the nodes'
	}
	return f
}

// AtOnce is how many starts can be under way.
func (f *Fleet) AtOnce() int { return cap(f.starting) }

// Client returns a new client of a runner.
func (f *Fleet) Client(id string) *runner.Client {
	return runner.NewClient(func(ctx context.Context) (net.Conn, error) { return f.Dial(ctx, id) })
}

// Start returns when a new runner's guest is ready to be claimed. Unless ctx
// has ended, a failure is a *sandbox.Failure. It leaves nothing behind.
func (f *Fleet) Start(ctx context.Context, spec launcher.Spec, req *runnerpb.StartRequest) error {
	return f.start(ctx, spec, req, true)
}

// StartWhen is Start for a request that takes time to make, which the runner's launch then overlaps.
// That function's error is returned as it is, and so is a fault that the caller can act on.
func (f *Fleet) StartWhen(ctx context.Context, spec launcher.Spec, request func() (*runnerpb.StartRequest, error)) error {
	return f.overlap(ctx, spec, func() error { return f.Launch(ctx, spec) }, request)
}

// RestoreWhen is StartWhen for a checkpoint that is yet to be written or fetched. The start of the wall overlaps that too.
func (f *Fleet) RestoreWhen(ctx context.Context, spec launcher.Spec, request func() (*runnerpb.StartRequest, error)) error {
	return f.overlap(ctx, spec, func() error {
		err := f.Launch(ctx, spec)
		if err == nil && !spec.Volumes && f.Remote == nil {
			ctx, cancel := context.WithTimeout(ctx, f.startTimeout)
			defer cancel()
			client := f.Client(spec.ID)
			defer client.Close()
			_, _ = client.Prepare(ctx, &runnerpb.PrepareRequest{Image: spec.Image, Shape: runner.Shape(spec.Shape)}) // the start meets the same failure, and words it
		}
		return err
	}, request)
}

func (f *Fleet) overlap(ctx context.Context, spec launcher.Spec, begin func() error, request func() (*runnerpb.StartRequest, error)) error {
	launched := make(chan error, 1)
	go func() { launched <- begin() }()
	req, err := request()
	if launchErr := <-launched; launchErr != nil {
		return cmp.Or(err, launchErr)
	}
	if err == nil {
		err = f.start(ctx, spec, req, false)
	}
	if err != nil {
		f.Discard(spec.ID)
	}
	return err
}

func (f *Fleet) start(ctx context.Context, spec launcher.Spec, req *runnerpb.StartRequest, launchFirst bool) (err error) {
	select {
	case f.starting <- struct{}{}:
		defer func() { <-f.starting }()
	case <-ctx.Done():
		return ctx.Err()
	}
	id := spec.ID
	shape := spec.Shape
	if f.Remote != nil {
		// Moving its files takes as long as they are large, and the launcher has its own limit for the rest.
		tidy, err := f.furnish(ctx, spec, req, launchFirst)
		if err != nil {
			f.Discard(id)
			return err
		}
		defer tidy()
	}
	limited, cancel := context.WithTimeout(ctx, f.startTimeout)
	defer cancel()
	if !req.GetBuild() { // an image may serve other homes, so it must not hold this one's root
		req.Trust = f.Trust
	}
	if launchFirst && f.Remote == nil {
		err = f.Launch(limited, spec)
	}
	if err == nil {
		client := f.Client(id)
		defer client.Close()
		if _, err = client.Start(limited, req); err == nil {
			return nil
		}
	}
	defer f.Discard(id)
	deadline, _ := limited.Deadline()
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errdefs.Is(err, errdefs.Incompatible, errdefs.StorageFull, errdefs.IsolationUnavailable, errdefs.VolumeInUse):
		return err
	case time.Until(deadline) < 10*time.Millisecond: // the runner's copy of the deadline is rounded down
		return &sandbox.Failure{Reason: sandbox.StartTimeout, Message: fmt.Sprintf("it was not ready within %v", f.startTimeout)}
	}
	failure := &sandbox.Failure{Reason: sandbox.StartFailed, Message: errdefs.From(err).Error()}
	if status, _ := f.Inspect(ctx, id); status.OutOfMemory {
		failure = sandbox.HardMemoryFailure(shape)
	} else if !status.Alive && status.Log != "" {
		failure.Message = status.Log
	}
	return failure
}

// Await returns how a runner's guest died, or nil if ctx ends first. A runner
// that only fails to answer is waited for: it is never taken for dead.
func (f *Fleet) Await(ctx context.Context, id string, shape sandbox.Resources) *sandbox.Failure {
	client := f.Client(id)
	defer client.Close()
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		res, err := client.Wait(ctx, &emptypb.Empty{})
		status, inspectErr := f.Inspect(ctx, id)
		switch {
		case ctx.Err() != nil:
			return nil
		case status.OutOfMemory && (err == nil || !status.Alive):
			return sandbox.HardMemoryFailure(shape)
		case err == nil:
			return &sandbox.Failure{Reason: res.GetReason(), Message: res.GetMessage()}
		case inspectErr == nil && !status.Alive:
			message := "its runner was killed, or the host restarted"
			if status.Lost != "" {
				message = "its node, " + status.Lost + ", was lost"
			} else if status.Log != "" {
				message = "its runner ended; the last lines were:\n" + status.Log
			}
			return &sandbox.Failure{Reason: sandbox.Crashed, Message: message}
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// End removes a runner, whether or not the caller is still waiting.
func (f *Fleet) End(id string) error {
	ctx, cancel := context.WithTimeout(context.Background(), removeTimeout)
	defer cancel()
	_, err, _ := f.ending.Do(id, func() (any, error) {
		left, err := f.Stop(ctx, id)
		if left != nil && f.Salvage != nil {
			err = f.Salvage(ctx, id, left)
		}
		if err != nil {
			return nil, err
		}
		return nil, f.Remove(ctx, id)
	})
	if err != nil {
		f.Disown(id)
	}
	return err
}

// Discard is End for a caller that can do nothing about a failure. Collect tries again.
func (f *Fleet) Discard(id string) {
	if err := f.End(id); err != nil {
		slog.Error("cannot remove a runner", "runner", id, "error", err)
	}
}
