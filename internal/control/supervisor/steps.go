package supervisor

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/sys/ctxtime"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// collectDelay keeps the storing of a step out of the way of the command that follows it, and lets several steps be
// collected together.
const collectDelay = 200 * time.Millisecond

// followSteps has the snapshots of a sandbox's steps stored soon after the steps end, until ctx ends.
//
// Every step begins with a call, or within a terminal that a call has opened. So the guest is asked only after a call,
// and then for as long as it has steps running. An idle sandbox costs nothing.
func (s *supervisor) followSteps(
	ctx context.Context, box *sandbox.Sandbox, guest *guestapi.Client, activity *sandboxActivity,
) {
	retries := newBackoff(time.Second, maxPollInterval)
	delay := collectDelay
	for askAgain := false; ; {
		if !askAgain {
			select {
			case <-activity.called:
			case <-ctx.Done():
				return
			}
		}
		if !ctxtime.Sleep(ctx, delay) {
			return
		}

		var err error
		askAgain, err = s.collectOnce(ctx, box, guest)
		delay = collectDelay
		if err == nil {
			retries.Reset()
		} else if ctx.Err() == nil {
			slog.Debug("cannot store the snapshots of steps", "sandbox", box.ID, "error", err) // the record shows it
			askAgain = !errdefs.Is(err, errdefs.SandboxNotFound)
			delay = retries.NextBackOff()
		}
	}
}

// collectOnce waits until the guest has cuts or has no step running, and reports whether more cuts may follow.
func (s *supervisor) collectOnce(ctx context.Context, box *sandbox.Sandbox, guest *guestapi.Client) (bool, error) {
	status, err := guest.Steps.Await(ctx, &emptypb.Empty{})
	if err != nil {
		return false, fmt.Errorf("wait for the guest's steps: %w", err)
	}
	if !status.GetReady() {
		return status.GetWaited(), nil
	}
	if status.GetWaited() && !ctxtime.Sleep(ctx, collectDelay) {
		return false, nil
	}
	return true, s.manager.lifecycle.CollectSteps(ctx, box)
}
