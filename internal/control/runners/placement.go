package runners

import (
	"context"
	"runtime"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// placement has all that differs between runners on the server's own host and runners on other hosts.
type placement interface {
	maxParallelStarts() int
	// prepareRestore lets a launched runner get ready for a checkpoint that is not there yet.
	prepareRestore(ctx context.Context, spec launcher.Spec)
	// stage gives a runner the files that its start will read, and launches it if that is needed for this.
	// cleanUp is to be called when the start is over.
	stage(
		ctx context.Context, spec launcher.Spec, request *runnerpb.StartRequest, launched bool,
	) (nowLaunched bool, cleanUp func(), err error)
	capture(
		ctx context.Context, client *runner.Client, id string, resources sandbox.Resources,
		request *runnerpb.CaptureRequest, known KnownGenerations,
	) (*runnerpb.CaptureResponse, error)

	renew(ctx context.Context, id string) error
	keepRenewing(ctx context.Context, id string)
	// awaitFenced returns when a runner that has been removed can surely do nothing more.
	awaitFenced(ctx context.Context, id string) error
	evicted(id string) bool
	// disownOrphans finds the runners of servers that have gone.
	disownOrphans(ctx context.Context, db Database)
}

// thisHost is the placement of runners that are processes beside the server. They share its directories, and the
// kernel says for certain whether they are alive, so most of the interface has nothing to do.
type thisHost struct{ fleet *Fleet }

func (thisHost) maxParallelStarts() int { return 4 * runtime.NumCPU() }

func (h thisHost) prepareRestore(ctx context.Context, spec launcher.Spec) {
	if spec.Volumes {
		return // the backend must be started with its volumes
	}
	ctx, cancel := context.WithTimeout(ctx, h.fleet.startTimeout)
	defer cancel()
	client := h.fleet.Client(spec.ID)
	defer client.Close()
	// If this fails, the start meets the same failure, and explains it.
	_, _ = client.Prepare(ctx, &runnerpb.PrepareRequest{Image: spec.Image, Shape: runner.ResourcesToProto(spec.Resources)})
}

func (thisHost) stage(
	_ context.Context, _ launcher.Spec, _ *runnerpb.StartRequest, launched bool,
) (bool, func(), error) {
	return launched, func() {}, nil
}

func (thisHost) capture(
	ctx context.Context, client *runner.Client, _ string, _ sandbox.Resources, request *runnerpb.CaptureRequest,
	_ KnownGenerations,
) (*runnerpb.CaptureResponse, error) {
	return client.Capture(ctx, request)
}

func (thisHost) renew(context.Context, string) error       { return nil }
func (thisHost) keepRenewing(context.Context, string)      {}
func (thisHost) awaitFenced(context.Context, string) error { return nil }
func (thisHost) evicted(string) bool                       { return false }

// disownOrphans has nothing to find: Sweep removed the last server's runners when this server started.
func (thisHost) disownOrphans(context.Context, Database) {}
