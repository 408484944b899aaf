package runner

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// prepared is a wall that waits for a checkpoint.
type prepared struct {
	wall driver.Prepared
	spec driver.Spec
}

// Prepare does nothing under a driver that would gain nothing by it.
func (r *Runner) Prepare(_ context.Context, req *runnerpb.PrepareRequest) (*emptypb.Empty, error) {
	d, can := r.config.Driver.(driver.Preparer)
	if !can || r.started.Load() || r.prepared.Load() != nil {
		return &emptypb.Empty{}, nil
	}
	p := &prepared{spec: r.specOf(req.GetImage(), req.GetShape())}
	err := emptyDir(p.spec.Dir)
	if err == nil {
		p.wall, err = d.Prepare(p.spec)
	}
	if err == nil {
		r.prepared.Store(p)
	}
	return &emptypb.Empty{}, err
}

func (r *Runner) specOf(image string, shape *runnerpb.Shape) driver.Spec {
	spec := driver.Spec{Dir: filepath.Join(r.config.Dir, "guest"), Resources: shapeOf(shape), IdlePriority: r.config.OwnCPUGroup, Volumes: r.mounted}
	spec.Reserve = r.config.Reserve
	spec.Image, _ = r.config.Images.Find(image)
	if image == "" {
		spec.Image = r.config.EmptyImage
	}
	return spec
}

func emptyDir(dir string) error { return errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)) }

// startGuest restores a checkpoint, behind the prepared wall if that fits, or with none boots.
func (r *Runner) startGuest(ctx context.Context, spec driver.Spec, checkpoint string) (driver.Guest, error) {
	if p := r.prepared.Swap(nil); p != nil && p.spec == spec && checkpoint != "" {
		return p.wall.Restore(ctx, checkpoint)
	} else if p != nil {
		p.wall.Stop()
	}
	if err := emptyDir(spec.Dir); err != nil {
		return nil, err
	} else if checkpoint == "" {
		return r.config.Driver.Boot(ctx, spec)
	}
	return r.config.Driver.Restore(ctx, spec, checkpoint)
}
