package runners

import (
	"context"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// MaxParallelStarts is how many starts can be under way at once.
func (f *Fleet) MaxParallelStarts() int { return cap(f.startSlots) }

// Start launches a runner, and returns when its guest is ready to be claimed. If it fails, it leaves nothing behind.
// The error is then a *sandbox.Failure, unless ctx has ended or the cause is one that the caller can act on.
func (f *Fleet) Start(ctx context.Context, spec launcher.Spec, request *runnerpb.StartRequest) error {
	return f.start(ctx, spec, request, false)
}

// RequestFunc makes the request of a start, which may take time. Its error is returned as it is.
type RequestFunc func() (*runnerpb.StartRequest, error)

// StartWhenReady is like Start, but launches the runner while the request is still being made.
func (f *Fleet) StartWhenReady(ctx context.Context, spec launcher.Spec, makeRequest RequestFunc) error {
	return f.overlap(ctx, spec, func() error { return f.Launch(ctx, spec) }, makeRequest)
}

// RestoreWhenReady is StartWhenReady for a checkpoint that is still being written or fetched. Where it can, it also
// starts the isolation backend meanwhile.
func (f *Fleet) RestoreWhenReady(ctx context.Context, spec launcher.Spec, makeRequest RequestFunc) error {
	return f.overlap(ctx, spec, func() error { return f.LaunchForRestore(ctx, spec) }, makeRequest)
}

// LaunchForRestore launches a runner, and lets it get ready for a checkpoint that is not there yet.
func (f *Fleet) LaunchForRestore(ctx context.Context, spec launcher.Spec) error {
	if err := f.Launch(ctx, spec); err != nil {
		return err
	}
	f.placement.prepareRestore(ctx, spec)
	return nil
}

// RestoreInto is RestoreWhenReady for a runner that LaunchForRestore has launched already.
func (f *Fleet) RestoreInto(ctx context.Context, spec launcher.Spec, makeRequest RequestFunc) error {
	return f.overlap(ctx, spec, func() error { return nil }, makeRequest)
}

func (f *Fleet) overlap(ctx context.Context, spec launcher.Spec, launch func() error, makeRequest RequestFunc) error {
	launched := make(chan error, 1)
	go func() { launched <- launch() }()
	request, err := makeRequest()
	launchErr := <-launched

	if err == nil {
		err = launchErr
	}
	if err == nil {
		err = f.start(ctx, spec, request, true)
	}
	if err != nil {
		f.Discard(spec.ID)
	}
	return err
}

func (f *Fleet) start(ctx context.Context, spec launcher.Spec, request *runnerpb.StartRequest, launched bool) error {
	select {
	case f.startSlots <- struct{}{}:
		defer func() { <-f.startSlots }()
	case <-ctx.Done():
		return ctx.Err()
	}

	// Staging takes as long as the files are large, so it does not count against the start's timeout.
	launched, cleanUp, err := f.placement.stage(ctx, spec, request, launched)
	if err != nil {
		f.Discard(spec.ID)
		return err
	}
	defer cleanUp()

	limited, cancel := context.WithTimeout(ctx, f.startTimeout)
	defer cancel()
	if !request.GetBuild() { // an image may serve other servers, so it must not hold this server's root certificate
		request.Trust = f.Trust
	}
	err = f.boot(limited, spec, request, launched)
	if err == nil {
		return nil
	}
	defer f.Discard(spec.ID)
	deadline, _ := limited.Deadline()
	return f.explainStartFailure(ctx, spec, deadline, err)
}

func (f *Fleet) boot(ctx context.Context, spec launcher.Spec, request *runnerpb.StartRequest, launched bool) error {
	if !launched {
		if err := f.Launch(ctx, spec); err != nil {
			return err
		}
	}
	client := f.Client(spec.ID)
	defer client.Close()
	_, err := client.Start(ctx, request)
	return err
}

// explainStartFailure must be called before the runner is removed, because the runner's log may hold the cause.
func (f *Fleet) explainStartFailure(ctx context.Context, spec launcher.Spec, deadline time.Time, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if errdefs.Is(err, errdefs.Incompatible, errdefs.StorageFull, errdefs.IsolationUnavailable, errdefs.VolumeInUse) {
		return err
	}
	if time.Until(deadline) < 10*time.Millisecond { // the runner's copy of the deadline is rounded down
		message := fmt.Sprintf("it was not ready within %v", f.startTimeout)
		return &sandbox.Failure{Reason: sandbox.StartTimeout, Message: message}
	}

	status, _ := f.Inspect(ctx, spec.ID) // without a status, err is all that is known
	if status.OutOfMemory {
		return sandbox.HardMemoryFailure(spec.Resources)
	}
	if !status.Alive && status.Log != "" {
		return &sandbox.Failure{Reason: sandbox.StartFailed, Message: status.Log}
	}
	return &sandbox.Failure{Reason: sandbox.StartFailed, Message: errdefs.From(err).Error()}
}
