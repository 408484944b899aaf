package batches

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	// budgetPollInterval is how often a running batch is checked against its budget, and for a request to stop.
	budgetPollInterval = 500 * time.Millisecond
	// maxSkippedPerWrite limits the size of a write, when a large batch stops early.
	maxSkippedPerWrite = 1000
)

var errBatchStopped = errors.New("the batch has been stopped")

// scheduler hands out one batch's runs to a pool of workers.
//
// Its methods take two contexts. ctx ends when the server stops or a result cannot be recorded. taskCtx ends then too,
// and also when the batch is asked to stop: the tasks' work is then cut short, but their results are still recorded.
type scheduler struct {
	*Service

	// batch is the batch as it was when the scheduler started.
	batch    *Batch
	request  *request
	settings paddock.CreateRequest

	// writeMu serializes the workers' writes to the batch, which would otherwise conflict and have to be retried.
	writeMu sync.Mutex
	// volumeMu lets one worker at a time write to the batch's volume.
	volumeMu sync.Mutex
}

// work runs a batch until every run has a result, and then ends the batch.
func (s *Service) work(ctx context.Context, batch *Batch) error {
	req, err := jobs.ReadRequest[request](ctx, s.Jobs.Manager, batch.ID)
	if err != nil {
		return err
	}
	settings, err := req.sandboxSettings()
	if err != nil {
		return err
	}
	for _, id := range batch.Progress.ToDelete {
		if err := s.Lifecycle.EnsureDeleted(ctx, batch.Caller(), id); err != nil {
			return fmt.Errorf("delete the sandbox of a finished task: %w", err)
		}
	}

	sched := &scheduler{Service: s, batch: batch, request: req, settings: settings}
	if err := sched.runWorkers(ctx); err != nil {
		return err
	}
	_, err = sched.update(ctx, sched.finish)
	return err
}

func (s *scheduler) runWorkers(ctx context.Context) error {
	progress := &s.batch.Progress
	workers, ctx := errgroup.WithContext(ctx)
	taskCtx, stopTasks := context.WithCancelCause(ctx)
	defer stopTasks(nil)
	if progress.StopState != "" {
		stopTasks(errBatchStopped)
	}
	go s.enforceBudget(taskCtx, stopTasks)

	// An earlier server left at most one unfinished run for each worker.
	unfinished := slices.Sorted(maps.Keys(progress.Runs))
	for i := range min(progress.Concurrency, progress.Total()) {
		workers.Go(func() error {
			if i < len(unfinished) {
				index := unfinished[i]
				if err := s.completeRun(ctx, taskCtx, index, progress.Runs[index]); err != nil {
					return err
				}
			}
			return s.takeRuns(ctx, taskCtx)
		})
	}
	return workers.Wait()
}

func (s *scheduler) update(ctx context.Context, change func(*write) error) (*Batch, error) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	batch, err := s.Jobs.Update(ctx, s.batch.Team, s.batch.ID, change)
	return batch, jobs.RetryableWrite("the batch", err)
}

// takeRuns completes one run after another, until none is left or the batch is asked to stop.
func (s *scheduler) takeRuns(ctx, taskCtx context.Context) error {
	for {
		index, run, err := s.beginNextRun(ctx)
		if err != nil || run == nil {
			return err
		}
		if err := s.completeRun(ctx, taskCtx, index, run); err != nil {
			return err
		}
	}
}

// beginNextRun records that the next run has begun. The run is nil if no more should begin.
func (s *scheduler) beginNextRun(ctx context.Context) (index int, run *Run, err error) {
	_, err = s.update(ctx, func(w *write) error {
		run = nil
		progress := &w.Progress
		if progress.StopState != "" || progress.NextRun == progress.Total() {
			return jobs.ErrUnchanged
		}
		if progress.exceedsBudget(progress.Used) {
			progress.StopState = OverBudget
			return nil
		}

		index = progress.NextRun
		run = &Run{Attempt: 1, Began: database.Now()}
		progress.Runs[index] = run
		progress.NextRun++
		return nil
	})
	return index, run, err
}

// enforceBudget stops the tasks when the batch is cancelled or has used up its budget. A read or write that fails here
// is simply repeated by the next poll.
func (s *scheduler) enforceBudget(ctx context.Context, stopTasks context.CancelCauseFunc) {
	for jobs.Sleep(ctx, budgetPollInterval, nil) {
		batch, err := s.Jobs.Get(ctx, s.batch.Team, s.batch.ID)
		if err != nil {
			continue
		}
		progress := &batch.Progress
		if progress.StopState != "" {
			stopTasks(errBatchStopped)
			return
		}
		if progress.hasBudget() && progress.exceedsBudget(s.currentUsage(ctx, progress)) {
			_, _ = s.update(ctx, requestStop(OverBudget))
		}
	}
}

// currentUsage adds the usage of the runs that are under way to the usage of the finished runs.
func (s *scheduler) currentUsage(ctx context.Context, progress *Progress) metering.Amounts {
	total := progress.Used
	for index, run := range progress.Runs {
		current, _ := s.DB.SandboxUsage(ctx, s.sandboxID(index, run)) // after an error, the next poll counts it
		total = total.Plus(run.Used).Plus(current)
	}
	return total
}

// seed returns the text from which the IDs of a run's current attempt are derived.
func (s *scheduler) seed(index int, run *Run) string {
	return fmt.Sprintf("%s %d %d", s.batch.ID, index, run.Attempt)
}

func (s *scheduler) sandboxID(index int, run *Run) string {
	return ids.Derive(ids.Sandbox, s.seed(index, run))
}

func (s *scheduler) taskAt(index int) *task { return &s.request.Tasks[index%len(s.request.Tasks)] }

// newResult returns a result that so far only identifies its run.
func (s *scheduler) newResult(index int) Result {
	return Result{ID: s.taskAt(index).ID, Repeat: index/len(s.request.Tasks) + 1}
}

// addResult appends a result to the batch's log, and counts it in the batch's totals.
func addResult(w *write, result Result) {
	result.Number = w.NextNumber()
	w.Append(result)
	w.Progress.Counts[result.Status]++
	if result.Score != nil {
		w.Progress.ScoreSum += *result.Score
	} else if slices.Contains(scorableStatuses, result.Status) {
		w.Progress.Unscored++
	}
}

// finish marks the runs that never began as skipped, and ends the batch. If there are too many such runs for one write,
// it leaves the rest, and the end of the batch, to the next call of work.
func (s *scheduler) finish(w *write) error {
	progress := &w.Progress
	for range min(progress.Total()-progress.NextRun, maxSkippedPerWrite) {
		result := s.newResult(progress.NextRun)
		result.Status = TaskSkipped
		addResult(w, result)
		progress.NextRun++
	}
	if progress.NextRun < progress.Total() {
		return nil
	}

	// A request to stop that came too late to affect any run leaves the batch completed.
	progress.State = Completed
	if progress.Counts[TaskSkipped]+progress.Counts[TaskCancelled] > 0 {
		progress.State = cmp.Or(progress.StopState, Cancelled)
	}
	progress.Waiting = ""
	progress.ToDelete = nil
	w.End()

	event := w.Event(audit.BatchEnd, audit.Details{
		"name":   w.Name,
		"state":  progress.State,
		"counts": progress.Counts,
		"score":  progress.Score(),
		"cost":   progress.Used.Cost,
	})
	event.Outcome = audit.OK
	if progress.State != Completed {
		event.Outcome = audit.Failed
	}
	w.Audit(event)
	return nil
}
