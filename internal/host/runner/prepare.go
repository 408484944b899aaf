package runner

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// preparedGuest is an isolation backend that has been started for spec, and is waiting for a checkpoint to restore.
type preparedGuest struct {
	backend driver.Prepared
	spec    driver.Spec
}

// Prepare starts the isolation backend in advance, while the checkpoint for Start is still being written or fetched.
// It does nothing if the driver is not a driver.Preparer.
func (r *Runner) Prepare(_ context.Context, req *runnerpb.PrepareRequest) (*emptypb.Empty, error) {
	preparer, ok := r.config.Driver.(driver.Preparer)
	if !ok || r.startCalled.Load() || r.prepared.Load() != nil {
		return &emptypb.Empty{}, nil
	}

	spec := r.newSpec(req.GetImage(), req.GetShape())
	if err := recreateDir(spec.Dir); err != nil {
		return nil, err
	}
	backend, err := preparer.Prepare(spec)
	if err != nil {
		return nil, fmt.Errorf("prepare the guest: %w", err)
	}
	r.prepared.Store(&preparedGuest{backend: backend, spec: spec})
	return &emptypb.Empty{}, nil
}

func (r *Runner) newSpec(imageName string, resources *runnerpb.Shape) driver.Spec {
	imagePath := r.config.EmptyImage
	if imageName != "" {
		imagePath, _ = r.config.Images.Find(imageName) // The driver reports a missing image when it opens the path.
	}
	return driver.Spec{
		Dir:          filepath.Join(r.config.Dir, "guest"),
		Image:        imagePath,
		Resources:    resourcesFromProto(resources),
		Volumes:      r.hostMountDir,
		IdlePriority: r.config.HasCPUCgroup,
		Reserve:      r.config.Reserve,
	}
}

// startGuest restores a checkpoint, or boots if checkpointDir is "". It uses the prepared backend if that fits, and
// otherwise stops it.
func (r *Runner) startGuest(ctx context.Context, spec driver.Spec, checkpointDir string) (driver.Guest, error) {
	if prepared := r.prepared.Swap(nil); prepared != nil {
		if prepared.spec == spec && checkpointDir != "" {
			return prepared.backend.Restore(ctx, checkpointDir)
		}
		prepared.backend.Stop()
	}

	if err := recreateDir(spec.Dir); err != nil {
		return nil, err
	}
	if checkpointDir == "" {
		return r.config.Driver.Boot(ctx, spec)
	}
	return r.config.Driver.Restore(ctx, spec, checkpointDir)
}

// recreateDir makes dir an empty directory, whether or not it exists.
func recreateDir(dir string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return os.Mkdir(dir, 0o700)
}
