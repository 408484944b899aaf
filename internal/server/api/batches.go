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

// BatchRef names a batch in the path.
type BatchRef struct {
	Batch string `path:"batch" doc:"The batch's ID or name"`
}

func (s *server) addBatchRoutes() {
	handle(s, s.startBatch,
		newRoute("POST /v1/batches", "start-batch", "Start a batch of tasks that runs on the server").
			withStatus(http.StatusCreated))
	handle(s, s.listBatches,
		newRoute("GET /v1/batches", "list-batches", "List batches"))
	handle(s, s.getBatch,
		newRoute("GET "+batchPath, "get-batch", "Get a batch"))
	handle(s, s.listBatchResults,
		newRoute("GET "+batchPath+"/results", "list-batch-results", "List a batch's results so far"))
	handleRaw(s, s.followBatch, eventsType,
		newJobLogRoute[paddock.TaskResult, paddock.Batch](s, batchPath, "follow-batch", "Follow a batch's results"))
	handle(s, s.compareBatches,
		newRoute("GET "+batchPath+"/compare/{other}", "compare-batches", "Compare two batches, task by task"))
	handle(s, s.cancelBatch,
		newRoute("POST "+batchPath+"/cancel", "cancel-batch", "Cancel a batch, and wait for it to end"))
	handle(s, s.deleteBatch,
		newRoute("DELETE "+batchPath, "delete-batch", "Delete a finished batch, its results and any volume that it owns"))
}

type startBatchInput struct{ Body paddock.BatchRequest }

func (s *server) startBatch(ctx context.Context, in *startBatchInput) (*response[paddock.Batch], error) {
	batch, err := s.Batches.Start(ctx, caller(ctx), &in.Body)
	return respond(batchInfo, batch, err)
}

type listBatchesInput struct {
	Paging
	Ordering
}

func (s *server) listBatches(ctx context.Context, in *listBatchesInput) (*pageResponse[paddock.Batch], error) {
	fetch := func(page database.Page) ([]*batches.Batch, error) {
		return s.Batches.List(ctx, caller(ctx), in.newestFirst(), page)
	}
	sortKey := func(batch *batches.Batch) (time.Time, string) { return batch.CreatedAt, batch.ID }
	return respondPage(in.Paging, fetch, sortKey, batchInfo)
}

func (s *server) getBatch(ctx context.Context, in *BatchRef) (*response[paddock.Batch], error) {
	batch, err := s.Batches.Get(ctx, caller(ctx), in.Batch)
	return respond(batchInfo, batch, err)
}

type listBatchResultsInput struct {
	BatchRef
	Paging
}

func (s *server) listBatchResults(
	ctx context.Context, in *listBatchResultsInput,
) (*pageResponse[paddock.TaskResult], error) {
	after, err := strconv.ParseInt(cmp.Or(in.Cursor, "0"), 10, 64)
	if err != nil {
		return nil, errBadCursor()
	}
	results, more, err := s.Batches.Results(ctx, caller(ctx), in.Batch, after, in.Limit)
	if err != nil {
		return nil, err
	}

	page := paddock.Page[paddock.TaskResult]{Items: convertAll(results, taskResultInfo)}
	if more {
		page.NextCursor = strconv.FormatInt(results[len(results)-1].Number, 10)
	}
	return respondWith(page, nil)
}

type followBatchInput struct {
	BatchRef
	LogPosition
}

func (s *server) followBatch(w http.ResponseWriter, r *http.Request, in *followBatchInput) error {
	ctx := r.Context()
	batch, err := s.Batches.Get(ctx, caller(ctx), in.Batch)
	if err != nil {
		return err
	}
	return serveJobLog(w, r, in.LogPosition, s.Batches.Jobs, batch, taskResultInfo, batchInfo)
}

type compareBatchesInput struct {
	BatchRef

	Other string `path:"other" doc:"The ID or name of the later batch"`
}

func (s *server) compareBatches(ctx context.Context, in *compareBatchesInput) (*response[paddock.Comparison], error) {
	comparison, err := s.Batches.Compare(ctx, caller(ctx), in.Batch, in.Other)
	return respond(comparisonInfo, comparison, err)
}

func (s *server) cancelBatch(ctx context.Context, in *BatchRef) (*response[paddock.Batch], error) {
	batch, err := s.Batches.Cancel(ctx, caller(ctx), in.Batch)
	return respond(batchInfo, batch, err)
}

func (s *server) deleteBatch(ctx context.Context, in *BatchRef) (*none, error) {
	return nil, s.Batches.Delete(ctx, caller(ctx), in.Batch)
}

func batchInfo(batch *batches.Batch) paddock.Batch {
	progress := &batch.Progress
	return paddock.Batch{
		ID:          batch.ID,
		Name:        batch.Name,
		State:       cmp.Or(progress.State, paddock.BatchRunning),
		Tasks:       progress.Tasks,
		Repeat:      progress.Repeat,
		Concurrency: progress.Concurrency,
		Total:       progress.Total(),
		Done:        int(batch.Entries),
		Running:     len(progress.Runs),
		Counts:      progress.Counts,
		Score:       progress.Score(),
		Tokens:      paddock.Tokens(progress.Used.Tokens),
		Cost:        progress.Used.Cost,
		Budget:      progress.Budget,
		MaxTokens:   progress.MaxTokens,
		Waiting:     progress.Waiting,
		Volume:      progress.Volume,
		CreatedAt:   batch.CreatedAt,
		EndedAt:     optionalTime(batch.EndedAt),
	}
}

func comparisonInfo(comparison *batches.Comparison) paddock.Comparison {
	counts := map[string]int{}
	for _, task := range comparison.Tasks {
		counts[task.Change]++
	}
	return paddock.Comparison{
		Before:   batchInfo(comparison.Before),
		After:    batchInfo(comparison.After),
		Tasks:    convertAll(comparison.Tasks, taskComparisonInfo),
		Better:   counts[batches.Better],
		Worse:    counts[batches.Worse],
		Same:     counts[batches.Same],
		Unpaired: counts[batches.Unpaired],
	}
}

func taskResultInfo(result batches.Result) paddock.TaskResult {
	return paddock.TaskResult{
		Number:      result.Number,
		ID:          result.ID,
		Repeat:      result.Repeat,
		Status:      result.Status,
		Score:       result.Score,
		Error:       result.Error,
		ExitCode:    result.ExitCode,
		Stdout:      result.Stdout,
		Stderr:      result.Stderr,
		Reply:       result.Reply,
		CheckOutput: result.CheckOutput,
		Truncated:   result.Truncated,
		Outputs:     result.Outputs,
		Missing:     result.Missing,
		Sandbox:     result.Sandbox,
		Turn:        result.Turn,
		Attempts:    result.Attempts,
		Duration:    paddock.Duration(result.Duration),
		Tokens:      paddock.Tokens(result.Tokens),
		Cost:        result.Cost,
	}
}

func taskComparisonInfo(task batches.TaskComparison) paddock.TaskComparison {
	return paddock.TaskComparison{ID: task.ID, Before: task.Before, After: task.After, Change: task.Change}
}
