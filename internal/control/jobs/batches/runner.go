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

// budgetTick is how often what the running tasks have used is added up.
const budgetTick = 500 * time.Millisecond

var errStopped = errors.New("the batch has been stopped")

// runner carries one batch on.
type runner struct {
	*Service

	// batch is the record as it was when the runner began.
	batch *Batch
	req   *paddock.BatchRequest
	// writing spares the workers from overtaking one another's writes, and keeping lets them into the volume one at a time.
	writing, keeping sync.Mutex
}

func (s *Service) work(ctx context.Context, batch *Batch) (err error) {
	r := &runner{Service: s, batch: batch}
	if r.req, err = jobs.Request[*paddock.BatchRequest](ctx, s.Book.Desk, &batch.Job); err != nil {
		return err
	}
	for _, id := range batch.Progress.Spent {
		if err := r.Lifecycle.EnsureDeleted(ctx, r.batch.Caller(), id); err != nil {
			return err
		}
	}
	group, shared := errgroup.WithContext(ctx)
	tasks, stop := context.WithCancelCause(shared)
	defer stop(nil)
	if batch.Progress.Stop != "" {
		stop(errStopped)
	}
	go r.supervise(tasks, stop)
	unfinished := slices.Sorted(maps.Keys(batch.Progress.Runs))
	for i := range min(batch.Progress.Concurrency, batch.Progress.Total()) {
		group.Go(func() error {
			return r.worker(shared, tasks, unfinished[min(i, len(unfinished)):min(i+1, len(unfinished))])
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	_, err = r.update(ctx, r.conclude)
	return err
}

func (r *runner) update(ctx context.Context, change func(*step) error) (*Batch, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	batch, err := r.Book.Update(ctx, r.batch.Team, r.batch.ID, change)
	return batch, jobs.Unrecorded("the batch", err)
}

func (r *runner) seed(index int, run *Run) string {
	return fmt.Sprint(r.batch.ID, " ", index, " ", run.Attempt)
}

func (r *runner) sandboxOf(index int, run *Run) string {
	return ids.Derive(ids.Sandbox, r.seed(index, run))
}

func (p *Progress) exhausted(used metering.Amounts) bool {
	return p.Budget > 0 && used.Cost >= p.Budget || p.MaxTokens > 0 && used.Tokens.Input+used.Tokens.Output >= p.MaxTokens
}

// supervise stops the tasks when the batch is cancelled, or has used up its budget.
func (r *runner) supervise(ctx context.Context, stop context.CancelCauseFunc) {
	for jobs.Sleep(ctx, budgetTick, nil) {
		batch, err := r.Book.Get(ctx, r.batch.Team, r.batch.ID)
		if err != nil {
			continue
		}
		p := &batch.Progress
		if p.Stop != "" {
			stop(errStopped)
		} else if p.Budget == 0 && p.MaxTokens == 0 {
			continue
		}
		used := p.Used
		for index, run := range p.Runs {
			now, _ := r.Store.SandboxUsage(ctx, r.sandboxOf(index, run)) // the next look counts it
			used = used.Plus(run.Used).Plus(now)
		}
		if p.exhausted(used) {
			_, _ = r.update(ctx, stopping(paddock.BatchOverBudget)) // or the next look does
		}
	}
}

// worker takes one run after another, beginning with any that it is given. tasks ends when the batch is stopped.
func (r *runner) worker(ctx, tasks context.Context, given []int) error {
	for _, index := range given {
		if err := r.run(ctx, tasks, index, r.batch.Progress.Runs[index]); err != nil {
			return err
		}
	}
	for {
		index := -1
		batch, err := r.update(ctx, func(st *step) error {
			p := &st.Progress
			index = -1
			if p.Stop != "" || p.Next == p.Total() {
				return jobs.ErrUnchanged
			} else if p.exhausted(p.Used) {
				p.Stop = paddock.BatchOverBudget
				return nil
			}
			index = p.Next
			p.Runs[p.Next] = &Run{Attempt: 1, Began: database.Now()}
			p.Next++
			return nil
		})
		if err != nil || index < 0 {
			return err
		} else if err := r.run(ctx, tasks, index, batch.Progress.Runs[index]); err != nil {
			return err
		}
	}
}

func (r *runner) blank(index int) paddock.TaskResult {
	return paddock.TaskResult{ID: r.req.Tasks[index%len(r.req.Tasks)].ID, Repeat: index/len(r.req.Tasks) + 1}
}

func count(st *step, result paddock.TaskResult) {
	result.Number = st.Next()
	st.Append(result)
	st.Progress.Counts[result.Status]++
	if result.Score != nil {
		st.Progress.Scores += *result.Score
	} else if slices.Contains(scorable, result.Status) {
		st.Progress.Unscored++
	}
}

// conclude gives the runs that never began their results, some at a time, and then ends the batch.
func (r *runner) conclude(st *step) error {
	p := &st.Progress
	for n := 0; p.Next < p.Total(); n, p.Next = n+1, p.Next+1 {
		if n == 1000 {
			return nil
		}
		result := r.blank(p.Next)
		result.Status = paddock.TaskSkipped
		count(st, result)
	}
	p.State = paddock.BatchCompleted
	p.Waiting = ""
	p.Spent = nil
	if p.Counts[paddock.TaskSkipped]+p.Counts[paddock.TaskCancelled] > 0 {
		p.State = cmp.Or(p.Stop, paddock.BatchCancelled)
	}
	st.End()
	e := st.Event(audit.BatchEnd, audit.Details{"name": st.Name, "state": p.State, "counts": p.Counts, "score": p.Score(), "cost": p.Used.Cost})
	e.Outcome = audit.OK
	if p.State != paddock.BatchCompleted {
		e.Outcome = audit.Failed
	}
	st.Record(e)
	return nil
}
