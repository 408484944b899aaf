package runners

import (
	"context"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// What follows differs for a runner on another host. For one on this, most of it is nothing.

// Capture has a runner copy its guest's state into a capture, and returns when control's folder has that.
func (f *Fleet) Capture(ctx context.Context, id string, shape sandbox.Resources, req *runnerpb.CaptureRequest) (*runnerpb.CaptureResponse, error) {
	client := f.Client(id)
	defer client.Close()
	if f.Remote == nil {
		return client.Capture(ctx, req)
	}
	folders := []launcher.Folder{{Kind: launcher.Captures, Name: req.GetId()}}
	for _, place := range req.GetBranch() {
		folders = append(folders, launcher.Folder{Kind: launcher.Volumes, Name: runner.BranchName(req.GetId(), int(place))})
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		for _, folder := range folders {
			_ = f.Remote.Drop(ctx, id, folder) // it goes with the runner at the latest
		}
	}()
	if err := f.Remote.Send(ctx, id, folders[0]); err != nil {
		return nil, err
	}
	res, err := client.Capture(ctx, req)
	// A checkpoint has the disk, and its files come beside it.
	for i, limit := 0, 3*shape.Disk+2*shape.HardMemory(); i < len(folders) && err == nil; i, limit = i+1, volume.Room(sandbox.MaxVolumeSize) {
		err = f.Remote.Fetch(ctx, id, folders[i], limit)
	}
	return res, err
}

// furnish gives a remote runner the files that its start will read. tidy is for when it has.
func (f *Fleet) furnish(ctx context.Context, spec launcher.Spec, req *runnerpb.StartRequest, launchFirst bool) (tidy func(), err error) {
	tidy = func() {}
	if launchFirst {
		err = f.Launch(ctx, spec)
	}
	if capture := (launcher.Folder{Kind: launcher.Captures, Name: req.GetRestore().GetCapture()}); err == nil && capture.Name != "" {
		tidy = func() { _ = f.Remote.Drop(ctx, spec.ID, capture) }
		err = f.Remote.Send(ctx, spec.ID, capture)
	}
	for _, v := range req.GetVolumes() {
		if err == nil {
			err = f.Lend(ctx, spec.ID, v)
		}
	}
	return tidy, err
}

// Renew gives a runner its lease. From the first, it must be renewed for as long as its guest is to act.
func (f *Fleet) Renew(ctx context.Context, id string) error {
	if f.Remote == nil {
		return nil
	}
	return f.Remote.Renew(ctx, id, f.Replicas.HeartbeatFresh)
}

// Sustain goes on renewing it until ctx ends.
func (f *Fleet) Sustain(ctx context.Context, id string) {
	for failing := false; f.Remote != nil; {
		pause := f.Remote.Term() / 8
		if failing {
			pause = time.Second
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		err := f.Renew(ctx, id)
		if err != nil && !failing && ctx.Err() == nil && f.Replicas.HeartbeatFresh() {
			slog.Warn("cannot renew a runner's lease", "runner", id, "error", err)
		}
		failing = err != nil
	}
}

// Fence is End for a runner whose guest may be running. When it returns, that does nothing more, even if it could not be reached.
func (f *Fleet) Fence(ctx context.Context, id string) error {
	if err := f.End(id); err != nil || f.Remote == nil {
		return err
	}
	return f.Remote.Outlast(ctx, id)
}
