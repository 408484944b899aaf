package gpus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/control/files"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

const (
	// queuePollInterval is how often a queued lease looks for a free device, in case it has missed a notification.
	queuePollInterval = time.Second
	// copyTimeout limits the time to copy all outputs back, during which the lease still has its device.
	copyTimeout = 10 * time.Minute
)

// worker takes a lease through one stage. It has no state that it cannot rebuild from the database.
type worker struct {
	*Service

	// lease is the lease as it was at the start of the stage.
	lease   *Lease
	request *Request
	parent  sandboxes.Target
	sibling sandboxes.Target
}

// work runs the next stage of a lease.
func (s *Service) work(ctx context.Context, lease *Lease) error {
	request, err := jobs.ReadRequest[Request](ctx, s.Jobs.Manager, lease.ID)
	if err != nil {
		return err
	}
	wk := &worker{
		Service: s,
		lease:   lease,
		request: request,
		parent:  sandboxes.Target{Caller: lease.Caller(), Ref: lease.Sandbox},
		// Setting Since keeps a call from resuming a paused sibling, which would come back without its device.
		sibling: sandboxes.Target{Caller: lease.Caller(), Ref: SiblingID(lease), Since: 1},
	}

	progress := &lease.Progress
	hasDevice := progress.Device != ""
	switch {
	case !hasDevice && progress.Outcome == "":
		return wk.awaitDevice(ctx)
	case hasDevice && !progress.CommandEnded:
		return wk.runCommand(ctx)
	case hasDevice && !progress.OutputsCopied:
		return wk.copyOutputs(ctx)
	default:
		return wk.release(ctx)
	}
}

func (wk *worker) update(ctx context.Context, change func(*write) error) error {
	_, err := wk.Jobs.Update(ctx, wk.lease.Team, wk.lease.ID, change)
	return err
}

// awaitDevice claims a free device if no earlier lease needs it. Otherwise it waits until that may have changed.
func (wk *worker) awaitDevice(ctx context.Context) error {
	changed, stop := wk.Jobs.Watch(kind, wk.lease.ID, wk.lease.Sandbox)
	defer stop()

	if _, err := wk.Sandboxes.Get(ctx, wk.parent.Caller, wk.parent.Ref); jobs.IsLost(err) {
		return wk.update(ctx, setOutcome(Failed, errdefs.From(err).Message))
	}
	if len(wk.Devices) == 0 {
		return wk.update(ctx, setOutcome(Failed, "the server no longer offers a GPU"))
	}
	active, err := wk.Jobs.Records(ctx, database.JobFilter{Active: true}, database.Page{})
	if err != nil {
		return fmt.Errorf("list the active GPU leases: %w", err)
	}

	device := assignDevice(wk.Devices, active, wk.lease.ID)
	if device == "" {
		jobs.Sleep(ctx, queuePollInterval, changed)
		return nil
	}
	return wk.claimDevice(ctx, device)
}

// assignDevice pairs the free devices with the queued leases, oldest lease first. It returns the device for one lease,
// or "" if that lease must wait.
func assignDevice(devices []string, active []*database.Job, leaseID string) string {
	claimed := map[string]bool{}
	var queue []string
	for _, lease := range active {
		if lease.Claim == "" {
			queue = append(queue, lease.ID)
		} else {
			claimed[lease.Claim] = true
		}
	}
	free := slices.DeleteFunc(slices.Clone(devices), func(device string) bool { return claimed[claimOn(device)] })

	position := slices.Index(queue, leaseID)
	if position < 0 || position >= len(free) {
		return ""
	}
	return free[position]
}

// claimOn returns the claim that a lease holds on a device. The database lets only one job have a given claim.
func claimOn(device string) string { return kind + " " + device }

func (wk *worker) claimDevice(ctx context.Context, device string) error {
	err := wk.update(ctx, func(w *write) error {
		if w.Progress.Outcome != "" {
			return jobs.ErrUnchanged
		}
		w.Progress.Device = device
		w.Progress.StartedAt = database.Now()
		w.Claim = claimOn(device)
		w.Audit(w.Event(audit.GPUAttach, audit.Details{
			"device":  device,
			"sibling": wk.sibling.Ref,
			"waited":  audit.Seconds(time.Since(w.CreatedAt)),
		}))
		return nil
	})
	if errors.Is(err, database.ErrExists) {
		return nil // another lease claimed the device first, so this lease stays in the queue
	}
	return err
}

// copyOutputs copies the outputs to the parent, however the command ended. If an output may exist but cannot be copied,
// the sibling is marked to be kept.
func (wk *worker) copyOutputs(ctx context.Context) error {
	var missing []string
	keepSibling := false
	deadline := time.Now().Add(copyTimeout)
	for _, name := range wk.request.Outputs {
		found, err := wk.copyOutput(ctx, name, time.Until(deadline))
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err == nil {
			continue
		}
		missing = append(missing, name+": "+errdefs.From(err).Message)
		if found || !errdefs.Is(err, errdefs.FileNotFound, errdefs.SandboxNotFound, errdefs.SandboxFailed) {
			keepSibling = true
		}
	}

	return wk.update(ctx, func(w *write) error {
		w.Progress.OutputsCopied = true
		w.Progress.Missing = missing
		w.Progress.Kept = keepSibling
		return nil
	})
}

// copyOutput copies one file or directory. found reports whether the sibling has it, even if the copy then fails.
func (wk *worker) copyOutput(ctx context.Context, name string, timeout time.Duration) (found bool, err error) {
	path := files.RelativeTo(wk.request.Cwd, name, wk.request.User)
	deliver := func(ctx context.Context) (any, error) {
		return nil, wk.Files.ReadContent(ctx, wk.sibling, path, func(content files.Content) error {
			found = true
			return wk.Files.WriteContent(ctx, wk.parent, path, content)
		})
	}
	_, err = guestapi.Within(ctx, timeout, deliver)
	return found, err
}

// release ends the lease. The sibling's runner exits first, so that the next lease has the device to itself.
func (wk *worker) release(ctx context.Context) error {
	kept, err := wk.stopSibling(ctx)
	if err != nil {
		return err
	}
	used, err := wk.DB.SandboxUsage(ctx, wk.sibling.Ref)
	if err != nil {
		return fmt.Errorf("read the sibling's usage: %w", err)
	}

	return wk.update(ctx, func(w *write) error {
		progress := &w.Progress
		progress.Kept = kept
		progress.Used = used
		progress.Outcome = cmp.Or(progress.Outcome, Completed)
		w.End()

		event := w.Event(audit.GPURelease, audit.Details{
			"device":      progress.Device,
			"state":       progress.Outcome,
			"exit_code":   progress.ExitCode,
			"gpu_seconds": used.GPU,
			"cost":        used.Cost,
		})
		event.Outcome = audit.OK
		if progress.Outcome != Completed {
			event.Outcome = audit.Failed
		}
		w.Audit(event)
		return nil
	})
}

// stopSibling pauses the sibling if it is to be kept. Otherwise, or if the pause fails, it deletes the sibling.
func (wk *worker) stopSibling(ctx context.Context) (kept bool, err error) {
	if wk.lease.Progress.Kept {
		kept = wk.Lifecycle.Retire(ctx, wk.sibling) == nil
	}
	if ctx.Err() != nil {
		return false, ctx.Err()
	}
	if kept {
		return true, nil
	}
	if err := wk.Lifecycle.EnsureDeleted(ctx, wk.sibling.Caller, wk.sibling.Ref); err != nil {
		return false, fmt.Errorf("delete the sibling: %w", err)
	}
	return false, nil
}
