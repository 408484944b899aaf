package lifecycle

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// countTimeout is how long a checkpoint waits for the guest to count its processes.
const countTimeout = time.Second

// runCapture has the runner fill a snapshot's capture, and notes in the snapshot what is known of its checkpoint.
func (op *operation) runCapture(
	ctx context.Context, snap *sandbox.Snapshot, request *runnerpb.CaptureRequest,
) (*runnerpb.CaptureResponse, error) {
	if request.GetMemory() && snap.Reason != sandbox.ForFork { // a fork's memory is not stored
		snap.Processes = op.countProcesses(ctx)
	}
	storedAtOnce := request.GetMemory() && snap.Reason != sandbox.ForFork && !snap.Pending

	response, err := op.Fleet.Capture(ctx, op.box.Runner, op.box.Resources, request,
		func(generations []string) ([]string, error) {
			// A capture without a base is also the retry after the store has turned out to lack something.
			return op.Snapshots.KnownGenerations(ctx, snap, generations, storedAtOnce && request.GetBase() != "")
		})
	if err != nil {
		return nil, err
	}
	if storedAtOnce {
		return response, op.Snapshots.FindGenerations(ctx, snap, response.GetGenerations())
	}
	if op.Fleet.OnOtherHosts() {
		op.Snapshots.CacheCaptured(snap) // so that the next capture does not fetch them again
	}
	return response, nil
}

// countProcesses returns 0 if the guest does not say. The count only guides the choice of a rewind's target.
func (op *operation) countProcesses(ctx context.Context) int32 {
	ctx, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	client := op.Fleet.Client(op.box.Runner)
	defer client.Close()
	activity, _ := client.Activity(ctx, &runnerpb.ActivityRequest{Owner: runners.OwnerOf(op.box)})
	return activity.GetProcesses()
}
