package api

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/paddock-run/paddock/internal/control/jobs/batches"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const batchPath = "/v1/batches/{batch}"

type (
	// InBatch is the path of a call about one batch.
	InBatch struct {
		Batch string `path:"batch" doc:"An ID or name"`
	}
	startBatchInput struct{ Body paddock.BatchRequest }
	resultsInput    struct {
		InBatch
		Paging
	}
	listBatchesInput struct {
		Paging
		Ordering
	}
	followBatchInput struct {
		InBatch
		InLog
	}
	compareInput struct {
		InBatch

		Other string `path:"other" doc:"The later one's ID or name"`
	}
)

func (s *server) batchRoutes() {
	start := operation("POST /v1/batches", "start-batch", "Start a batch of tasks, which runs in the server")
	start.DefaultStatus = http.StatusCreated
	handle(s, start, func(ctx context.Context, in *startBatchInput) (*reply[paddock.Batch], error) {
		return answer(batchInfo)(s.Batches.Start(ctx, caller(ctx), &in.Body))
	})
	handle(s, operation("GET /v1/batches", "list-batches", "List batches"),
		func(ctx context.Context, in *listBatchesInput) (*reply[paddock.Page[paddock.Batch]], error) {
			return pageOf(in.Paging,
				func(page database.Page) ([]*batches.Batch, error) {
					return s.Batches.List(ctx, caller(ctx), in.backward(), page)
				},
				func(b *batches.Batch) (time.Time, string) { return b.CreatedAt, b.ID },
				batchInfo)
		})
	handle(s, operation("GET "+batchPath, "get-batch", "Show a batch"),
		func(ctx context.Context, in *InBatch) (*reply[paddock.Batch], error) {
			return answer(batchInfo)(s.Batches.Get(ctx, caller(ctx), in.Batch))
		})
	handle(s, operation("GET "+batchPath+"/results", "list-batch-results", "List a batch's results so far"), s.batchResults)
	handleStream(s, logOperation[paddock.TaskResult, paddock.Batch](s, batchPath, "follow-batch", "Follow a batch's results from any one on"), eventsType,
		func(w http.ResponseWriter, r *http.Request, in *followBatchInput) error {
			batch, err := s.Batches.Get(r.Context(), caller(r.Context()), in.Batch)
			if err != nil {
				return err
			}
			return serveLog(w, r, in.InLog, s.Batches.Jobs, batch, taskResultInfo, batchInfo)
		})
	handle(s, operation("GET "+batchPath+"/compare/{other}", "compare-batches", "Compare two batches, task by task"),
		func(ctx context.Context, in *compareInput) (*reply[paddock.Comparison], error) {
			return answer(comparison)(s.Batches.Compare(ctx, caller(ctx), in.Batch, in.Other))
		})
	handle(s, operation("POST "+batchPath+"/cancel", "cancel-batch", "Stop a batch, and wait until it has ended"),
		func(ctx context.Context, in *InBatch) (*reply[paddock.Batch], error) {
			return answer(batchInfo)(s.Batches.Cancel(ctx, caller(ctx), in.Batch))
		})
	handle(s, operation("DELETE "+batchPath, "delete-batch", "Delete a batch that has ended, with its results and its own volume"),
		func(ctx context.Context, in *InBatch) (*struct{}, error) {
			return nil, s.Batches.Delete(ctx, caller(ctx), in.Batch)
		})
}

func (s *server) batchResults(ctx context.Context, in *resultsInput) (*reply[paddock.Page[paddock.TaskResult]], error) {
	after, err := strconv.ParseInt(cmp.Or(in.Cursor, "0"), 10, 64)
	if err != nil {
		return nil, errCursor()
	}
	results, more, err := s.Batches.Results(ctx, caller(ctx), in.Batch, after, in.Limit)
	page := paddock.Page[paddock.TaskResult]{Items: each(results, taskResultInfo)}
	if more {
		page.NextCursor = strconv.FormatInt(results[len(results)-1].Number, 10)
	}
	return &reply[paddock.Page[paddock.TaskResult]]{page}, err
}

func batchInfo(b *batches.Batch) paddock.Batch {
	p := &b.Progress
	return paddock.Batch{
		ID: b.ID, Name: b.Name, State: cmp.Or(p.State, paddock.BatchRunning), Tasks: p.Tasks, Repeat: p.Repeat, Concurrency: p.Concurrency,
		Total: p.Total(), Done: int(b.Entries), Running: len(p.Runs), Counts: p.Counts, Score: p.Score(), Tokens: paddock.Tokens(p.Used.Tokens), Cost: p.Used.Cost,
		Budget: p.Budget, MaxTokens: p.MaxTokens, Waiting: p.Waiting, Volume: p.Volume, CreatedAt: b.CreatedAt, EndedAt: optionalTime(b.EndedAt),
	}
}

func comparison(c *batches.Comparison) paddock.Comparison {
	counts := map[string]int{}
	for _, task := range c.Tasks {
		counts[task.Change]++
	}
	return paddock.Comparison{
		Before: batchInfo(c.Before), After: batchInfo(c.After), Tasks: each(c.Tasks, taskComparisonInfo),
		Better: counts[batches.Better], Worse: counts[batches.Worse], Same: counts[batches.Same], Unpaired: counts[batches.Unpaired],
	}
}
