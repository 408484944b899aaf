package batches

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// maxAttempts is how often a task is tried where the failure is Paddock's own, and patience how long one waits for a sandbox that does not answer.
const maxAttempts, patience = 3, 5 * time.Minute

// run takes a run to its result. It fails only if that cannot be recorded.
func (r *runner) run(ctx, tasks context.Context, index int, run *Run) error {
	for again := true; again; {
		t := &task{runner: r, Task: r.req.Tasks[index%len(r.req.Tasks)], index: index, run: run, result: r.blank(index)}
		failure := t.persist(tasks)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		id := r.sandboxOf(index, run)
		again = t.judge(ctx, tasks, failure) && run.Attempt < maxAttempts
		r.Log.CatchUp(ctx, r.batch.Team, id)
		used, err := r.Store.SandboxUsage(ctx, id)
		if err != nil {
			return err
		}
		used = used.Plus(run.Used)
		result := t.result
		if t.Prompt != "" && t.Check == "" {
			result.Score = nil // nothing has judged the agent's work, however its turn ended
		}
		result.Attempts = run.Attempt
		result.Duration = paddock.Duration(time.Since(run.Began).Round(time.Millisecond))
		result.Tokens = paddock.Tokens(used.Tokens)
		result.Cost = used.Cost
		run = &Run{Attempt: run.Attempt + 1, Began: run.Began, Used: used}
		_, err = r.update(ctx, func(st *step) error {
			p := &st.Progress
			p.Spent = append(p.Spent, id)
			p.Runs[index] = run
			if !again {
				delete(p.Runs, index)
				p.Used = p.Used.Plus(used)
				count(st, result)
				st.Record(st.Event(audit.BatchResult, audit.Details{"task": result.ID, "repeat": result.Repeat, "status": result.Status, "score": result.Score}).WithSandbox(result.Sandbox))
			}
			return nil
		})
		if err == nil {
			err = r.Lifecycle.EnsureDeleted(ctx, r.batch.Caller(), id)
		}
		if err == nil {
			_, err = r.update(ctx, func(st *step) error {
				st.Progress.Spent = slices.DeleteFunc(st.Progress.Spent, func(other string) bool { return other == id })
				return nil
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// persist goes on with one attempt through whatever passes.
func (t *task) persist(ctx context.Context) error {
	var waiting string
	var unanswered time.Time
	note := func(why string) {
		if why != waiting {
			waiting = why
			_, _ = t.update(context.WithoutCancel(ctx), func(st *step) error { // it is a courtesy
				st.Progress.Waiting = why
				return nil
			})
		}
	}
	defer note("")
	for ctx.Err() == nil {
		began := time.Now()
		err := t.advance(ctx)
		switch {
		case !jobs.Passing(err) || ctx.Err() != nil:
			return err
		case jobs.Blocked(err):
			note(errdefs.From(err).Message)
			unanswered = time.Time{}
		case unanswered.IsZero() || time.Since(began) > patience:
			unanswered = time.Now()
		case time.Since(unanswered) > patience:
			return err
		}
		jobs.Sleep(ctx, 500*time.Millisecond, nil)
	}
	return ctx.Err()
}

// judge puts an attempt's failure, if it had one, in its result, and reports whether that was Paddock's own.
func (t *task) judge(ctx, tasks context.Context, failure error) (ours bool) {
	r := &t.result
	switch {
	case failure == nil:
		return false
	case errors.Is(context.Cause(tasks), errStopped):
		r.Status = paddock.TaskCancelled
		r.Score = nil
		return false
	}
	r.Status = paddock.TaskError
	r.Score = nil
	r.Error = failure.Error()
	if box, err := t.Store.Sandbox(ctx, t.batch.Team, t.sandboxOf(t.index, t.run)); err == nil && box.Failure != nil && box.Failure.Reason == sandbox.OutOfMemory {
		r.Status = paddock.TaskFailed
		r.Score = new(0.0)
		r.Error = box.Failure.Message
		return false
	}
	return jobs.Lost(failure) || jobs.Passing(failure) || errdefs.Is(errdefs.From(failure), errdefs.Internal, errdefs.Timeout, errdefs.StorageFull)
}
