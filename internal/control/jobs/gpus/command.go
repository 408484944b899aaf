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
)

const (
	// limitPollInterval is how often a running lease is checked against its limits.
	limitPollInterval = 250 * time.Millisecond
	// killGrace is how long a guest has to report that a command has ended, after a kill or a timeout.
	killGrace = 5 * time.Second

	// maxLogSize limits how much output is stored. Each entry counts as at least minEntrySize, which limits their number.
	maxLogSize   = 256 << 20
	minEntrySize = 256

	// leaseLabel is the label on a sibling that holds its lease's ID.
	leaseLabel = "paddock.gpu-lease"
)

var errKillIgnored = errors.New("the command did not end when it was killed")

// runCommand follows the command until it has ended, and records how it ended. It returns an error if the command
// cannot be followed for now.
func (wk *worker) runCommand(ctx context.Context) error {
	following, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	exit, err := wk.startAndFollow(following, abandon)
	if ctx.Err() != nil {
		return err
	}

	progress := &wk.lease.Progress
	mayStillRun := time.Since(progress.StartedAt) < progress.MaxTime+guestapi.CallTimeout
	var decide func(*write) error
	switch {
	case exit.GetTimedOut():
		decide = wk.setTimedOut()
	case err == nil || errors.Is(context.Cause(following), errKillIgnored):
		decide = setOutcome(Completed, "")
	case errdefs.Is(err, errdefs.Unavailable) && mayStillRun:
		return err
	case errdefs.Is(err, errdefs.SandboxPaused, errdefs.SpendCap): // nothing but a spend cap pauses a sibling
		decide = setOutcome(Capped, "the team or the key has reached its spend cap")
	default:
		decide = setOutcome(Failed, err.Error())
	}

	return wk.update(ctx, func(w *write) error {
		_ = decide(w) // a lease that was cancelled or reached a limit already has its outcome
		w.Progress.CommandEnded = true
		if exit != nil {
			w.Progress.ExitCode = new(int(exit.GetCode()))
			w.Progress.Error = cmp.Or(w.Progress.Error, audit.Truncate(exit.GetNotice()))
		}
		return nil
	})
}

func (wk *worker) setTimedOut() func(*write) error {
	return setOutcome(TimedOut, fmt.Sprintf("the command was not done within %v", wk.lease.Progress.MaxTime))
}

// startAndFollow creates the sibling and starts the command, unless an earlier try has, and copies the command's output
// to the log until it exits.
func (wk *worker) startAndFollow(ctx context.Context, abandon context.CancelCauseFunc) (*guestpb.Exit, error) {
	if err := wk.ensureSibling(ctx); err != nil {
		return nil, err
	}
	// The idempotency seed below gives the command this ID.
	commandID := ids.Derive(ids.Command, wk.lease.ID)
	go wk.enforceLimits(ctx, commandID, abandon)

	req := wk.request.command()
	// The guest's own timeout still applies while the server is down.
	req.Timeout = durationpb.New(wk.lease.Progress.MaxTime)
	if _, err := wk.Commands.Start(idempotency.WithSeed(ctx, wk.lease.ID), wk.sibling, req, false, 0); err != nil {
		return nil, err
	}
	return wk.followOutput(ctx, commandID)
}

func (wk *worker) ensureSibling(ctx context.Context) error {
	if _, err := wk.Sandboxes.Get(ctx, wk.sibling.Caller, wk.sibling.Ref); err == nil {
		return nil
	}
	_, err := wk.Lifecycle.CreateSibling(ctx, wk.parent, lifecycle.Sibling{
		ID:        wk.sibling.Ref,
		Snapshot:  wk.lease.Progress.Snapshot,
		GPU:       wk.lease.Progress.Device,
		Resources: wk.request.resources(),
		Labels:    map[string]string{leaseLabel: wk.lease.ID},
	})
	return err
}

// followOutput continues the log from where it ends.
func (wk *worker) followOutput(ctx context.Context, commandID string) (*guestpb.Exit, error) {
	progress := wk.lease.Progress
	exit, err := wk.logOutput(ctx, &guestpb.OutputRequest{
		Id:           commandID,
		StdoutOffset: &progress.StdoutOffset,
		StderrOffset: &progress.StderrOffset,
		Follow:       true,
	})
	if !errdefs.Is(err, errdefs.OutputExpired) {
		return exit, err
	}

	// While the server was down, the command printed more than the guest keeps. Continue with the oldest that is left.
	gap := &guestpb.OutputEvent{
		Stream:       guestpb.Stream_STREAM_STDERR,
		Data:         []byte("\npaddock: some output was lost while the server was down\n"),
		StdoutOffset: progress.StdoutOffset,
		StderrOffset: progress.StderrOffset,
	}
	if err := wk.appendToLog(ctx, gap); err != nil {
		return nil, err
	}
	return wk.logOutput(ctx, &guestpb.OutputRequest{Id: commandID, Follow: true})
}

func (wk *worker) logOutput(ctx context.Context, req *guestpb.OutputRequest) (*guestpb.Exit, error) {
	var exit *guestpb.Exit
	err := wk.Commands.Output(ctx, wk.sibling, req, new(int64), func(event *guestpb.OutputEvent) error {
		exit = event.GetEnded().GetExit()
		if len(event.GetData()) == 0 {
			return nil
		}
		return wk.appendToLog(ctx, event)
	})
	return exit, err
}

func (wk *worker) appendToLog(ctx context.Context, event *guestpb.OutputEvent) error {
	err := wk.update(ctx, func(w *write) error {
		progress := &w.Progress
		if progress.LogSize > maxLogSize {
			return jobs.ErrUnchanged
		}

		entry := Output{Number: w.NextNumber(), Stream: "stdout", Data: event.GetData()}
		if event.GetStream() == guestpb.Stream_STREAM_STDERR {
			entry.Stream = "stderr"
		}
		progress.LogSize += int64(max(len(entry.Data), minEntrySize))
		if progress.LogSize > maxLogSize {
			entry.Stream = "stderr"
			entry.Data = []byte("\npaddock: the rest of the output is not kept\n")
		}
		progress.StdoutOffset = max(event.GetStdoutOffset(), 0)
		progress.StderrOffset = max(event.GetStderrOffset(), 0)
		w.Append(entry)
		return nil
	})
	return jobs.RetryableWrite("the output", err)
}

// enforceLimits kills the command when the lease reaches its time limit or spend cap, or is cancelled. The guest is not
// trusted to obey, so a command that survives the kill is abandoned, and dies with the sibling.
//
// A read or write that fails here is simply repeated by the next poll.
func (wk *worker) enforceLimits(ctx context.Context, commandID string, abandon context.CancelCauseFunc) {
	for jobs.Sleep(ctx, limitPollInterval, nil) {
		lease, err := wk.Jobs.Get(ctx, wk.lease.Team, wk.lease.ID)
		if err != nil {
			continue
		}
		used, err := wk.DB.SandboxUsage(ctx, wk.sibling.Ref)
		if err != nil {
			continue
		}

		progress := &lease.Progress
		switch {
		case progress.Outcome != "":
			go wk.kill(ctx, commandID)
			if jobs.Sleep(ctx, killGrace, nil) {
				abandon(errKillIgnored)
			}
		case progress.MaxSpend > 0 && used.Cost >= progress.MaxSpend:
			reason := fmt.Sprintf("the lease has cost its limit of %g", progress.MaxSpend)
			_ = wk.update(ctx, setOutcome(Capped, reason))
		case used.Seconds > (progress.MaxTime + killGrace).Seconds():
			_ = wk.update(ctx, wk.setTimedOut())
		}
	}
}

// kill ignores errors, because its caller abandons a command that does not exit.
func (wk *worker) kill(ctx context.Context, commandID string) {
	_, _ = wk.Commands.Signal(ctx, wk.sibling, &guestpb.SignalRequest{Id: commandID, Signal: "KILL"})
}
