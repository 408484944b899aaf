package gpus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	// tick is how often the caps are checked, and grace how long a guest has to say that a command is over.
	tick, grace = 250 * time.Millisecond, 5 * time.Second
	// maxLog is how much output is kept.
	maxLog = 256 << 20
)

var errUnanswered = errors.New("the command did not end when it was killed")

// run returns when the command is over, or cannot be followed for now.
func (h *holder) run(ctx context.Context) error {
	limited, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	exit, err := h.follow(limited, cancel)
	outcome := paddock.LeaseCompleted
	why := ""
	switch {
	case ctx.Err() != nil:
		return err
	case exit.GetTimedOut():
		outcome, why = h.overtime()
	case err == nil || errors.Is(context.Cause(limited), errUnanswered):
	case errdefs.Is(err, errdefs.Unavailable) && time.Since(h.lease.Progress.StartedAt) < h.lease.Progress.MaxTime+guestapi.CallTimeout:
		return err
	case errdefs.Is(err, errdefs.SandboxPaused, errdefs.SpendCap): // nothing else pauses a sibling
		outcome = paddock.LeaseCapped
		why = "its team or key has reached its spend cap"
	default:
		outcome = paddock.LeaseFailed
		why = err.Error()
	}
	return h.update(ctx, func(st *step) error {
		_ = deciding(outcome, why)(st) // one that was stopped has its reason
		st.Progress.Ran = true
		if exit != nil {
			st.Progress.ExitCode = new(int(exit.GetCode()))
			st.Progress.Error = cmp.Or(st.Progress.Error, audit.Truncate(exit.GetNotice()))
		}
		return nil
	})
}

func (h *holder) overtime() (outcome, why string) {
	return paddock.LeaseTimedOut, fmt.Sprintf("it was not done within %v", h.lease.Progress.MaxTime)
}

func (h *holder) follow(ctx context.Context, giveUp context.CancelCauseFunc) (exit *guestpb.Exit, err error) {
	p := h.lease.Progress
	if _, err := h.Sandboxes.Get(ctx, h.sibling.Caller, h.sibling.Ref); err != nil {
		sibling := lifecycle.Sibling{ID: h.sibling.Ref, Snapshot: p.Snapshot, GPU: p.Device, Resources: shapeOf(h.req), Labels: map[string]string{"paddock.gpu-lease": h.lease.ID}}
		if _, err := h.Lifecycle.CreateSibling(ctx, h.parent, sibling); err != nil {
			return nil, err
		}
	}
	id := ids.Derive(ids.Command, h.lease.ID)
	req := commandOf(h.req)
	go h.police(ctx, id, giveUp)
	// The guest's own timeout holds while the server is away.
	req.Timeout = durationpb.New(p.MaxTime)
	if _, err := h.Commands.Start(idempotency.WithSeed(ctx, h.lease.ID), h.sibling, req, false, 0); err != nil {
		return nil, err
	}
	from := &guestpb.OutputRequest{Id: id, StdoutOffset: &p.Stdout, StderrOffset: &p.Stderr, Follow: true}
	each := func(event *guestpb.OutputEvent) error {
		exit = event.GetEnded().GetExit()
		if len(event.GetData()) == 0 {
			return nil
		}
		return h.log(ctx, event)
	}
	if err = h.Commands.Output(ctx, h.sibling, from, new(int64), each); errdefs.Is(err, errdefs.OutputExpired) { // the server was away, and there was much of it
		gap := &guestpb.OutputEvent{
			Stream:       guestpb.Stream_STREAM_STDERR,
			Data:         []byte("\npaddock: some output was lost while the server was away\n"),
			StdoutOffset: p.Stdout, StderrOffset: p.Stderr,
		}
		if err := h.log(ctx, gap); err != nil {
			return nil, err
		}
		err = h.Commands.Output(ctx, h.sibling, &guestpb.OutputRequest{Id: id, Follow: true}, new(int64), each)
	}
	return exit, err
}

func (h *holder) log(ctx context.Context, event *guestpb.OutputEvent) error {
	err := h.update(ctx, func(st *step) error {
		p := &st.Progress
		entry := paddock.LeaseOutput{Number: st.Next(), Stream: "stdout", Data: event.GetData()}
		if event.GetStream() == guestpb.Stream_STREAM_STDERR {
			entry.Stream = "stderr"
		}
		if p.Logged > maxLog {
			return jobs.ErrUnchanged
		} else if p.Logged += int64(max(len(entry.Data), 256)); p.Logged > maxLog {
			entry.Stream = "stderr"
			entry.Data = []byte("\npaddock: the rest of the output is not kept\n")
		}
		p.Stdout = max(event.GetStdoutOffset(), 0)
		p.Stderr = max(event.GetStderrOffset(), 0)
		st.Append(entry)
		return nil
	})
	return jobs.Unrecorded("the output", err)
}

// police kills the command at either cap, or when the lease is cancelled. It does not rely on the guest to obey.
func (h *holder) police(ctx context.Context, command string, giveUp context.CancelCauseFunc) {
	for jobs.Sleep(ctx, tick, nil) {
		lease, leaseErr := h.Book.Get(ctx, h.lease.Team, h.lease.ID)
		used, err := h.Store.SandboxUsage(ctx, h.sibling.Ref)
		if cmp.Or(leaseErr, err) != nil {
			continue
		}
		switch p := &lease.Progress; {
		case p.Outcome != "":
			go h.Commands.Signal(ctx, h.sibling, &guestpb.SignalRequest{Id: command, Signal: "KILL"}) //nolint:errcheck // see below
			if jobs.Sleep(ctx, grace, nil) {
				giveUp(errUnanswered)
			}
		case p.MaxSpend > 0 && used.Cost >= p.MaxSpend:
			_ = h.update(ctx, deciding(paddock.LeaseCapped, fmt.Sprintf("it has cost its limit of %g", p.MaxSpend))) // or the next look does
		case used.Seconds > (p.MaxTime + grace).Seconds():
			_ = h.update(ctx, deciding(h.overtime()))
		}
	}
}
