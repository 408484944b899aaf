package history

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// previewTimeout is how long a preview waits for the guest. A rewind is often meant to rescue a guest that hangs.
const previewTimeout = 5 * time.Second

// Preview says what a rewind would do.
type Preview struct {
	Snapshot *sandbox.Snapshot
	// Memory says that the snapshot's processes would come back.
	Memory bool
	// EndsProcesses is also set if the sandbox may have processes, but is paused or does not answer.
	EndsProcesses bool
	Processes     []*guestpb.Process
}

// PreviewRewind finds the snapshot that a rewind would restore, and the processes that it would end.
func (s *Service) PreviewRewind(
	ctx context.Context, t sandboxes.Target, req lifecycle.RewindRequest,
) (*Preview, error) {
	box, snap, withMemory, err := s.Lifecycle.RewindTarget(ctx, t, req)
	if err != nil {
		return nil, err
	}
	preview := &Preview{Snapshot: snap, Memory: withMemory}
	if box.State != sandbox.Running {
		preview.EndsProcesses = box.State == sandbox.Paused && !withMemory
		return preview, nil
	}

	t.Since = box.Epoch // A sandbox that has just paused is not woken.
	preview.Processes, err = guestapi.Within(ctx, previewTimeout, func(ctx context.Context) ([]*guestpb.Process, error) {
		return guestconn.Call(ctx, s.Guests, t, apikey.Manage, preview.endingProcesses)
	})
	if err != nil {
		preview.EndsProcesses = !withMemory
		return preview, ctx.Err()
	}
	preview.EndsProcesses = len(preview.Processes) > 0
	return preview, nil
}

func (p *Preview) endingProcesses(ctx context.Context, guest *guestconn.Conn) ([]*guestpb.Process, error) {
	list, err := guest.Agent.Processes(ctx, &emptypb.Empty{})
	if err != nil || !p.Memory || len(list.GetProcesses()) == 0 {
		return list.GetProcesses(), err
	}

	commands, err := guest.Commands.List(ctx, &emptypb.Empty{})
	if err != nil {
		return nil, err
	}
	isLater := map[string]bool{}
	for _, command := range commands.GetCommands() {
		isLater[command.GetId()] = command.GetStartedAt().AsTime().After(p.Snapshot.CreatedAt)
	}
	comesBack := func(process *guestpb.Process) bool { return !isLater[process.GetCommand()] }
	return slices.DeleteFunc(list.GetProcesses(), comesBack), nil
}

// ResolveBefore returns the request for a rewind to just before a step. Without a step, it returns req as it is.
func (s *Service) ResolveBefore(
	ctx context.Context, t sandboxes.Target, req lifecycle.RewindRequest, step string,
) (lifecycle.RewindRequest, error) {
	if step == "" {
		return req, nil
	}
	box, err := s.Sandboxes.Authorize(ctx, t, apikey.Manage)
	if err != nil {
		return req, err
	}
	if req.Snapshot != "" || req.Ago != 0 {
		return req, errdefs.New(errdefs.Invalid, "the rewind names both a command and another point in time").
			WithHint("give only one of a snapshot, a command, a turn and a time ago")
	}
	req.BeforeStep = true
	// If an earlier try has made the rewind, the step is no longer in the sandbox's history.
	if box.Rewind != nil && box.Rewind.Request == idempotency.ID(ctx, ids.Snapshot) {
		req.Snapshot = box.Rewind.Snapshot
		return req, nil
	}

	found, err := s.Lifecycle.FindStep(ctx, t, step)
	if err != nil {
		return req, err
	}
	req.Snapshot = found.From.ID
	return req, nil
}
