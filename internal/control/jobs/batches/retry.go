package batches

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// A run is retried at two levels. An attempt waits out retryable errors in the same sandbox. If the sandbox is lost, or
// Paddock fails in some other way, the run gets a new attempt in a new sandbox. A task's own failure is never retried.
const (
	maxAttempts   = 3
	retryInterval = 500 * time.Millisecond
	// outageTimeout is how long an attempt waits for a sandbox or a service that stays unavailable.
	outageTimeout = 5 * time.Minute
)

// completeRun makes attempts at a run until it has a result. It fails only if the result cannot be recorded.
func (s *scheduler) completeRun(ctx, taskCtx context.Context, index int, run *Run) error {
	for run != nil {
		a := &attempt{scheduler: s, task: s.taskAt(index), index: index, run: run, result: s.newResult(index)}
		failure := a.executeWithRetries(taskCtx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}

		retry := false
		if failure != nil {
			retry = a.noteFailure(ctx, taskCtx, failure) && run.Attempt < maxAttempts
		}
		next, err := a.record(ctx, retry)
		if err != nil {
			return err
		}
		if err := s.deleteSandbox(ctx, s.sandboxID(index, run)); err != nil {
			return err
		}
		run = next
	}
	return nil
}

// executeWithRetries repeats execute while it fails with a retryable error. There is no limit on the wait for a quota
// or for capacity, but an outage may last only for outageTimeout.
func (a *attempt) executeWithRetries(ctx context.Context) error {
	defer a.reportWaiting(ctx, "")

	var outageBegan time.Time
	for ctx.Err() == nil {
		began := time.Now()
		err := a.execute(ctx)
		if !jobs.IsRetryable(err) || ctx.Err() != nil {
			return err
		}

		switch {
		case jobs.IsBlocked(err):
			a.reportWaiting(ctx, errdefs.From(err).Message)
			outageBegan = time.Time{}
		case outageBegan.IsZero() || time.Since(began) > outageTimeout:
			// A try that ran for this long had got past any earlier outage.
			outageBegan = time.Now()
		case time.Since(outageBegan) > outageTimeout:
			return err
		}
		jobs.Sleep(ctx, retryInterval, nil)
	}
	return ctx.Err()
}

// reportWaiting shows users what the batch is blocked by. The reason is only for display, so an error is ignored.
func (a *attempt) reportWaiting(ctx context.Context, reason string) {
	if reason == a.waiting {
		return
	}
	a.waiting = reason
	_, _ = a.update(context.WithoutCancel(ctx), func(w *write) error {
		w.Progress.Waiting = reason
		return nil
	})
}

// noteFailure describes an error in the attempt's result. It reports whether the failure was Paddock's own, so that
// another attempt may succeed.
func (a *attempt) noteFailure(ctx, taskCtx context.Context, failure error) (worthRetrying bool) {
	a.result.Score = nil
	if errors.Is(context.Cause(taskCtx), errBatchStopped) {
		a.result.Status = TaskCancelled
		return false
	}

	// Running out of memory is the task's own failure.
	box, err := a.DB.Sandbox(ctx, a.batch.Team, a.sandboxID(a.index, a.run))
	if err == nil && box.Failure != nil && box.Failure.Reason == sandbox.OutOfMemory {
		a.setPassed(false)
		a.result.Error = box.Failure.Message
		return false
	}

	a.result.Status = TaskError
	a.result.Error = failure.Error()
	return jobs.IsLost(failure) || jobs.IsRetryable(failure) ||
		errdefs.Is(errdefs.From(failure), errdefs.Internal, errdefs.Timeout, errdefs.StorageFull)
}

// record saves the end of the attempt. If retry is set, it returns the run's state for the next attempt. Otherwise it
// saves the run's result, and returns nil.
func (a *attempt) record(ctx context.Context, retry bool) (next *Run, err error) {
	sandboxID := a.sandboxID(a.index, a.run)
	a.Log.CatchUp(ctx, a.batch.Team, sandboxID) // so that the usage includes the sandbox's last requests
	used, err := a.DB.SandboxUsage(ctx, sandboxID)
	if err != nil {
		return nil, fmt.Errorf("read a task's usage: %w", err)
	}
	used = used.Plus(a.run.Used)

	result := a.finalResult(used)
	if retry {
		next = &Run{Attempt: a.run.Attempt + 1, Began: a.run.Began, Used: used}
	}
	_, err = a.update(ctx, func(w *write) error {
		progress := &w.Progress
		progress.ToDelete = append(progress.ToDelete, sandboxID)
		if retry {
			progress.Runs[a.index] = next
			return nil
		}

		delete(progress.Runs, a.index)
		progress.Used = progress.Used.Plus(used)
		addResult(w, result)
		details := audit.Details{"task": result.ID, "repeat": result.Repeat, "status": result.Status, "score": result.Score}
		w.Audit(w.Event(audit.BatchResult, details).WithSandbox(result.Sandbox))
		return nil
	})
	return next, err
}

// finalResult completes the attempt's result with the totals of the whole run.
func (a *attempt) finalResult(used metering.Amounts) Result {
	result := a.result
	if a.task.Prompt != "" && a.task.Check == "" {
		result.Score = nil // nothing has judged the agent's work, however its turn ended
	}
	result.Attempts = a.run.Attempt
	result.Duration = jobs.Seconds(time.Since(a.run.Began).Round(time.Millisecond))
	result.Tokens = used.Tokens
	result.Cost = used.Cost
	return result
}

// deleteSandbox deletes the sandbox of a finished attempt, and takes it off the batch's list of sandboxes to delete.
func (s *scheduler) deleteSandbox(ctx context.Context, id string) error {
	if err := s.Lifecycle.EnsureDeleted(ctx, s.batch.Caller(), id); err != nil {
		return fmt.Errorf("delete the sandbox of a finished task: %w", err)
	}
	_, err := s.update(ctx, func(w *write) error {
		w.Progress.ToDelete = slices.DeleteFunc(w.Progress.ToDelete, func(other string) bool { return other == id })
		return nil
	})
	return err
}
