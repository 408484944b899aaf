package lifecycle

import (
	"context"
	"sync"

	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// parentSource starts the children of a fork from a checkpoint of their running parent. The checkpoint never leaves
// the host, and the first runners are launched while it is still being written.
type parentSource struct {
	op       *operation
	template *image.Manifest
	// captureID names the directory that the checkpoint is written to.
	captureID string
	// await returns when the parent has been captured. It may be called many times.
	await func() (*capturedParent, error)
	// awaitSteps returns when the snapshot also follows the steps that ended just before the capture. A guest is slow to
	// answer after a checkpoint, so the children are restored meanwhile.
	awaitSteps func() error
}

// capturedParent is the state that the children of a fork get.
type capturedParent struct {
	checkpoint *snapshotpb.Checkpoint
	// branches has each child's own copies of the parent's writable volumes.
	branches *volumes.Fork
}

// captureParent begins, in the background, to capture the operation's sandbox for a snapshot that is not stored yet.
// The caller must call the source's awaitSteps before it removes the capture.
func (op *operation) captureParent(
	ctx context.Context, snap *sandbox.Snapshot, childIDs []string,
) (*parentSource, error) {
	template, err := sandboxes.TemplateOf(op.box)
	if err != nil {
		return nil, err
	}
	await := sync.OnceValues(func() (*capturedParent, error) {
		captured := &capturedParent{branches: &volumes.Fork{}}
		request := &runnerpb.CaptureRequest{Base: snap.Parent, Memory: true, Branch: volumes.Writable(op.box)}
		response, err := op.captureGuest(ctx, snap, request)
		if err != nil {
			return captured, err
		}
		captured.checkpoint = checkpointOf(response)
		captured.branches, err = op.Volumes.Fork(ctx, op.box, snap.ID, childIDs)
		snap.Volumes = captured.branches.Versions
		return captured, err
	})
	awaitSteps := sync.OnceValue(func() error {
		if _, err := await(); err != nil {
			return err
		}
		return op.collectOvertaken(ctx, snap)
	})
	go awaitSteps() //nolint:errcheck // every later call returns the same result
	return &parentSource{op: op, template: template, captureID: snap.ID, await: await, awaitSteps: awaitSteps}, nil
}

func (p *parentSource) parallelism() int { return p.op.Fleet.MaxParallelStarts() / 2 }

func (p *parentSource) prepare(ctx context.Context, index int, _ *sandbox.Sandbox) (*preparedRunner, error) {
	if err := ctx.Err(); err != nil {
		return nil, err // a sibling has failed
	}
	id, err := p.restore(ctx, index, "")
	if errdefs.Is(err, errdefs.Incompatible) {
		// The parent was started by an earlier release or by another monitor, so its children need that runtime.
		captured, _ := p.await()
		id, err = p.restore(ctx, index, captured.checkpoint.GetRuntime())
	}
	if err != nil {
		return nil, err
	}
	return &preparedRunner{id: id, launched: true, memory: true}, nil
}

// restore launches the runner of one child. An empty runtime means the host's present one.
func (p *parentSource) restore(ctx context.Context, index int, runtime string) (string, error) {
	parent := p.op.box
	spec := runners.SpecOf(parent, ids.New(ids.Runner))
	spec.Runtime = runtime
	return p.op.restoreRunner(ctx, p.template, spec, func() (*runnerpb.StartRequest, error) {
		captured, err := p.await()
		if err != nil {
			return nil, err
		}
		request := runner.NewStartRequest(p.template, parent.Resources, captured.branches.Attached[index]...)
		request.Restore = restoreRequest(p.captureID, captured.checkpoint)
		return request, p.op.Fleet.Admit(ctx, parent.Resources)
	})
}
