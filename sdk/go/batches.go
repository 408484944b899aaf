package paddock

import (
	"context"
	"time"
)

// Task is one unit of work in a batch. It needs an ID, and either a command or a prompt.
type Task struct {
	ID         string            `json:"id" doc:"The task's ID: one line of up to 200 bytes, unique within the batch"`
	Command    string            `json:"command,omitempty" doc:"A shell script to run"`
	Prompt     string            `json:"prompt,omitempty" doc:"A prompt for the batch's coding agent"`
	Template   string            `json:"template,omitempty"`
	Git        string            `json:"git,omitempty" doc:"The HTTPS URL of a repository to clone. The clone becomes the task's working directory."`
	Ref        string            `json:"ref,omitempty" doc:"The branch, tag or commit to check out"`
	Env        map[string]string `json:"env,omitempty"`
	Files      []TaskFile        `json:"files,omitempty" doc:"Files to write before the task starts"`
	Outputs    []string          `json:"outputs,omitempty" doc:"Files and directories to collect when the task has finished"`
	Timeout    Duration          `json:"timeout,omitempty" doc:"The time limit for the command or prompt. The check gets the same limit separately."`
	Check      string            `json:"check,omitempty" doc:"A script that scores the task: 1 if it succeeds and 0 if it fails, unless its last line gives a score such as score: 0.5"`
	CheckFiles []TaskFile        `json:"check_files,omitempty" doc:"Files that are written just before the check runs, so that a coding agent never sees them"`
}

// TaskFile is a file or directory to put in a task's sandbox.
type TaskFile struct {
	Path string `json:"path" doc:"The destination. A relative path starts from the task's working directory."`
	Text string `json:"text,omitempty" doc:"The contents of the file"`
	From string `json:"from,omitempty" doc:"A file or directory in the batch's volume to copy, instead of text"`
}

// BatchRequest describes a new batch. Only Tasks is required.
type BatchRequest struct {
	Name        string        `json:"name,omitempty" doc:"A name that works wherever the batch's ID does. If several batches share a name, it refers to the newest."`
	Tasks       []Task        `json:"tasks"`
	Sandbox     CreateRequest `json:"sandbox,omitzero" required:"false" doc:"The settings of each task's sandbox and coding agent. A task's own settings override them."`
	Concurrency int           `json:"concurrency,omitempty" doc:"How many tasks run at once. The default is 4."`
	Repeat      int           `json:"repeat,omitempty" doc:"How many times each task runs. The default is 1."`
	Timeout     Duration      `json:"timeout,omitempty" doc:"The time limit for tasks that do not set their own. The default is one hour."`
	Budget      float64       `json:"budget,omitempty" doc:"The cost at which the batch stops"`
	MaxTokens   int64         `json:"max_tokens,omitempty" doc:"The number of model tokens, input and output together, at which the batch stops"`
	Volume      string        `json:"volume,omitempty" doc:"The volume that holds the tasks' input files and receives their outputs. By default a new volume is created if one is needed."`
	OwnsVolume  bool          `json:"owns_volume,omitempty" doc:"Whether deleting the batch also deletes its volume"`
}

// The states of a batch. All but BatchRunning are final.
const (
	BatchRunning    = "running"
	BatchCompleted  = "completed"
	BatchCancelled  = "cancelled"
	BatchOverBudget = "over_budget"
)

// Batch describes a batch of tasks and its progress.
type Batch struct {
	ID          string         `json:"id"`
	Name        string         `json:"name,omitempty"`
	State       string         `json:"state" enum:"running,completed,cancelled,over_budget" doc:"running while the batch is active; then completed, cancelled or over_budget"`
	Tasks       int            `json:"tasks"`
	Repeat      int            `json:"repeat"`
	Concurrency int            `json:"concurrency"`
	Total       int            `json:"total" doc:"How many results the batch will have when it ends, even if it is stopped early"`
	Done        int            `json:"done" doc:"How many results the batch has so far"`
	Running     int            `json:"running"`
	Counts      map[string]int `json:"counts" doc:"How many results have each status"`
	Score       *float64       `json:"score" doc:"The mean score of the results that have a score"`
	Tokens      Tokens         `json:"tokens"`
	Cost        float64        `json:"cost" doc:"The total cost of the results so far"`
	Budget      float64        `json:"budget,omitempty"`
	MaxTokens   int64          `json:"max_tokens,omitempty"`
	Waiting     string         `json:"waiting,omitempty" doc:"What the batch is waiting for, if it cannot start more tasks"`
	Volume      string         `json:"volume,omitempty"`
	CreatedAt   time.Time      `json:"created_at"`
	EndedAt     *time.Time     `json:"ended_at"`
}

// The statuses of a TaskResult. The first three come with a score, unless the task is a prompt without a check.
const (
	TaskPassed    = "passed"
	TaskFailed    = "failed"
	TaskTimedOut  = "timed_out"
	TaskError     = "error"
	TaskCancelled = "cancelled"
	TaskSkipped   = "skipped"
)

// TaskResult is the outcome of one run of a task.
type TaskResult struct {
	Number      int64    `json:"number" doc:"The result's position in the batch, counted from 1 in order of completion"`
	ID          string   `json:"id" doc:"The task's ID"`
	Repeat      int      `json:"repeat" doc:"Which run of the task this is, counted from 1"`
	Status      string   `json:"status" enum:"passed,failed,timed_out,error,cancelled,skipped" doc:"passed, failed or timed_out if the task ran; error if it could not be run; cancelled or skipped if the batch was stopped"`
	Score       *float64 `json:"score" doc:"The task's score. Null if the status is not passed, failed or timed_out, or if the task is a prompt without a check."`
	Error       string   `json:"error,omitempty"`
	ExitCode    *int     `json:"exit_code,omitempty" doc:"The exit code of the task's command"`
	Stdout      string   `json:"stdout,omitempty" doc:"The command's standard output. If it exceeds 64 KiB, only its beginning and end are kept."`
	Stderr      string   `json:"stderr,omitempty" doc:"The command's standard error, shortened in the same way as its standard output"`
	Reply       string   `json:"reply,omitempty" doc:"The coding agent's last message"`
	CheckOutput string   `json:"check_output,omitempty" doc:"The check's standard output and standard error. If either exceeds 32 KiB, only its beginning and end are kept."`
	Truncated   bool     `json:"truncated,omitempty" doc:"Whether any output of the command or the check was shortened"`
	Outputs     string   `json:"outputs,omitempty" doc:"The directory in the batch's volume that holds the collected outputs and the coding agent's transcript"`
	Missing     []string `json:"missing,omitempty" doc:"The outputs that could not be collected, each with the reason"`
	Sandbox     string   `json:"sandbox,omitempty" doc:"The ID of the sandbox that ran the task, for searching the audit log"`
	Turn        string   `json:"turn,omitempty"`
	Attempts    int      `json:"attempts" doc:"How many times the run was attempted. It exceeds 1 only after a failure in Paddock itself."`
	Duration    Duration `json:"duration"`
	Tokens      Tokens   `json:"tokens"`
	Cost        float64  `json:"cost"`
}

// Comparison compares the scores of two batches, task by task.
type Comparison struct {
	Before   Batch            `json:"before"`
	After    Batch            `json:"after"`
	Tasks    []TaskComparison `json:"tasks" nullable:"false" doc:"The comparison of each task. Tasks that got worse come first."`
	Better   int              `json:"better"`
	Worse    int              `json:"worse"`
	Same     int              `json:"same"`
	Unpaired int              `json:"unpaired" doc:"How many tasks lack a score in one batch or in both"`
}

// TaskComparison compares one task's scores in two batches.
type TaskComparison struct {
	ID     string   `json:"id"`
	Before *float64 `json:"before" doc:"The task's mean score in the first batch, or null if it has none"`
	After  *float64 `json:"after" doc:"The task's mean score in the second batch, or null if it has none"`
	Change string   `json:"change" enum:"worse,better,same,unpaired"`
}

func batchPath(ref string) string { return "/v1/batches" + segment(ref) }

// StartBatch validates the tasks and starts a batch, which runs on the server. Use [Client.FollowBatch] to get the
// results.
func (c *Client) StartBatch(ctx context.Context, req BatchRequest) (*Batch, error) {
	return fetch[Batch](ctx, c, post("/v1/batches", req))
}

// Batch returns the batch with the given ID or name.
func (c *Client) Batch(ctx context.Context, ref string) (*Batch, error) {
	return fetch[Batch](ctx, c, get(batchPath(ref)))
}

// ListBatches returns the team's batches, oldest first.
func (c *Client) ListBatches(ctx context.Context) ([]Batch, error) {
	return list[Batch](ctx, c, "/v1/batches", params())
}

// BatchResults returns the results that a batch has so far.
func (c *Client) BatchResults(ctx context.Context, ref string) ([]TaskResult, error) {
	return list[TaskResult](ctx, c, batchPath(ref)+"/results", params())
}

// FollowBatch calls fn with each result numbered above after, and returns the batch when the batch ends. fn may be nil.
func (c *Client) FollowBatch(ctx context.Context, ref string, after int64, fn func(TaskResult) error) (*Batch, error) {
	return followLog[Batch](ctx, c, batchPath(ref)+"/events", after, fn)
}

// CancelBatch cancels a batch, waits for it to end, and returns it.
func (c *Client) CancelBatch(ctx context.Context, ref string) (*Batch, error) {
	return fetch[Batch](ctx, c, post(batchPath(ref)+"/cancel", nil))
}

// CompareBatches compares the scores of two batches, task by task.
func (c *Client) CompareBatches(ctx context.Context, before, after string) (*Comparison, error) {
	return fetch[Comparison](ctx, c, get(batchPath(before)+"/compare"+segment(after)))
}

// DeleteBatch deletes a finished batch and its results. It also deletes the batch's volume if the batch owns it.
func (c *Client) DeleteBatch(ctx context.Context, ref string) error {
	return c.call(ctx, remove(batchPath(ref)), nil)
}
