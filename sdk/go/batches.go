package paddock

import (
	"context"
	"net/http"
	"time"
)

// Task is one row of a batch. It has an ID, and a command or a prompt.
type Task struct {
	ID       string            `json:"id" doc:"Any one line of up to 200 bytes, unique in the batch"`
	Command  string            `json:"command,omitempty" doc:"A script"`
	Prompt   string            `json:"prompt,omitempty" doc:"For the batch's agent"`
	Template string            `json:"template,omitempty"`
	Git      string            `json:"git,omitempty" doc:"The HTTPS URL of a repository to clone. The task then works in that."`
	Ref      string            `json:"ref,omitempty"`
	Env      map[string]string `json:"env,omitempty"`
	Files    []TaskFile        `json:"files,omitempty" doc:"Put in place before it starts"`
	Outputs  []string          `json:"outputs,omitempty" doc:"Files and folders to collect when it has finished"`
	Timeout  Duration          `json:"timeout,omitempty" doc:"Of the command or prompt, and again of the check"`
	Check    string            `json:"check,omitempty" doc:"A script that scores it: 1 if it succeeds and else 0, unless its last line is like score: 0.5"`
	// CheckFiles are hidden from the agent.
	CheckFiles []TaskFile `json:"check_files,omitempty" doc:"Files that are written only just before the check, so a coding agent never sees them"`
}

// TaskFile is a file or folder for a task's sandbox.
type TaskFile struct {
	Path string `json:"path" doc:"Where it goes. A relative one starts where the task works."`
	Text string `json:"text,omitempty"`
	From string `json:"from,omitempty" doc:"In place of a text, a file or folder in the batch's volume"`
}

// BatchRequest describes a batch. Only its tasks are needed.
type BatchRequest struct {
	Name        string        `json:"name,omitempty" doc:"Works wherever the ID does, for the newest batch that has it"`
	Tasks       []Task        `json:"tasks"`
	Sandbox     CreateRequest `json:"sandbox,omitzero" required:"false" doc:"What each task's sandbox is like, with its agent, where the task does not say"`
	Concurrency int           `json:"concurrency,omitempty" doc:"How many run at once; the default is 4"`
	Repeat      int           `json:"repeat,omitempty" doc:"How many times each runs; the default is 1"`
	Timeout     Duration      `json:"timeout,omitempty" doc:"Of a task that has none; the default is an hour"`
	Budget      float64       `json:"budget,omitempty" doc:"It stops at this cost"`
	MaxTokens   int64         `json:"max_tokens,omitempty" doc:"It stops at this many tokens, in and out"`
	Volume      string        `json:"volume,omitempty" doc:"Has the files that tasks name, and gets their outputs. The default is a new one, if any is needed."`
	OwnsVolume  bool          `json:"owns_volume,omitempty" doc:"Delete that volume with the batch"`
}

// The states of a batch. All but the first are ends.
const (
	BatchRunning    = "running"
	BatchCompleted  = "completed"
	BatchCancelled  = "cancelled"
	BatchOverBudget = "over_budget"
)

// Batch is the record of one.
type Batch struct {
	ID          string         `json:"id"`
	Name        string         `json:"name,omitempty"`
	State       string         `json:"state" enum:"running,completed,cancelled,over_budget" doc:"running; then completed, cancelled or over_budget"`
	Tasks       int            `json:"tasks"`
	Repeat      int            `json:"repeat"`
	Concurrency int            `json:"concurrency"`
	Total       int            `json:"total" doc:"How many results it has when it has ended, however it ends"`
	Done        int            `json:"done"`
	Running     int            `json:"running"`
	Counts      map[string]int `json:"counts" doc:"How many results have each status"`
	Score       *float64       `json:"score" doc:"The mean of the results that have one"`
	Tokens      Tokens         `json:"tokens"`
	Cost        float64        `json:"cost" doc:"Of the results so far"`
	Budget      float64        `json:"budget,omitempty"`
	MaxTokens   int64          `json:"max_tokens,omitempty"`
	Waiting     string         `json:"waiting,omitempty" doc:"What holds it up, while something does"`
	Volume      string         `json:"volume,omitempty"`
	CreatedAt   time.Time      `json:"created_at"`
	EndedAt     *time.Time     `json:"ended_at"`
}

// The statuses of a TaskResult. The first three have a score, except for a prompt with no check.
const (
	TaskPassed    = "passed"
	TaskFailed    = "failed"
	TaskTimedOut  = "timed_out"
	TaskError     = "error"
	TaskCancelled = "cancelled"
	TaskSkipped   = "skipped"
)

// TaskResult is how one run of a task ended.
type TaskResult struct {
	Number      int64    `json:"number" doc:"Counts the batch's results from 1, in the order that they came"`
	ID          string   `json:"id" doc:"The task's"`
	Repeat      int      `json:"repeat" doc:"Which of its runs this is, from 1"`
	Status      string   `json:"status" enum:"passed,failed,timed_out,error,cancelled,skipped" doc:"passed, failed or timed_out; error if it could not be run; cancelled or skipped if the batch was stopped"`
	Score       *float64 `json:"score" doc:"Null unless it passed, failed or timed out, and for a prompt with no check"`
	Error       string   `json:"error,omitempty"`
	ExitCode    *int     `json:"exit_code,omitempty" doc:"Of its command"`
	Stdout      string   `json:"stdout,omitempty" doc:"Its command's. Of more than 64 KiB, the start and the end."`
	Stderr      string   `json:"stderr,omitempty"`
	Reply       string   `json:"reply,omitempty" doc:"Its agent's last message"`
	CheckOutput string   `json:"check_output,omitempty" doc:"Its check's two streams, each cut likewise at 32 KiB"`
	Truncated   bool     `json:"truncated,omitempty" doc:"Some of the command's or the check's output was cut"`
	Outputs     string   `json:"outputs,omitempty" doc:"The folder of the batch's volume with what was collected, and an agent's transcript"`
	Missing     []string `json:"missing,omitempty" doc:"The outputs that could not be collected, and why"`
	Sandbox     string   `json:"sandbox,omitempty" doc:"Where it ran, for the audit log"`
	Turn        string   `json:"turn,omitempty"`
	Attempts    int      `json:"attempts" doc:"More than 1 only after a failure of Paddock's own"`
	Duration    Duration `json:"duration"`
	Tokens      Tokens   `json:"tokens"`
	Cost        float64  `json:"cost"`
}

// Comparison sets two batches side by side.
type Comparison struct {
	Before   Batch            `json:"before"`
	After    Batch            `json:"after"`
	Tasks    []TaskComparison `json:"tasks" nullable:"false" doc:"Those that got worse come first"`
	Better   int              `json:"better"`
	Worse    int              `json:"worse"`
	Same     int              `json:"same"`
	Unpaired int              `json:"unpaired" doc:"How many have a score in only one of the two, or in neither"`
}

// TaskComparison is one task in two batches.
type TaskComparison struct {
	ID     string   `json:"id"`
	Before *float64 `json:"before" doc:"Its mean score; null if it has none"`
	After  *float64 `json:"after"`
	Change string   `json:"change" enum:"worse,better,same,unpaired"`
}

func batchPath(ref string) string { return "/v1/batches" + segment(ref) }

// StartBatch returns once every task is known to be well formed. The batch runs in the server.
func (c *Client) StartBatch(ctx context.Context, req BatchRequest) (*Batch, error) {
	return fetch[Batch](ctx, c, request{method: http.MethodPost, path: "/v1/batches", json: req})
}

// Batch returns one by ID or name.
func (c *Client) Batch(ctx context.Context, ref string) (*Batch, error) {
	return fetch[Batch](ctx, c, request{method: http.MethodGet, path: batchPath(ref)})
}

// ListBatches returns the team's, oldest first.
func (c *Client) ListBatches(ctx context.Context) ([]Batch, error) {
	return list[Batch](ctx, c, "/v1/batches", params())
}

// BatchResults returns the results so far.
func (c *Client) BatchResults(ctx context.Context, ref string) ([]TaskResult, error) {
	return list[TaskResult](ctx, c, batchPath(ref)+"/results", params())
}

// FollowBatch calls fn, unless that is nil, with each result whose number is above after, and returns the batch when it has ended.
func (c *Client) FollowBatch(ctx context.Context, ref string, after int64, fn func(TaskResult) error) (*Batch, error) {
	return followLog[Batch](ctx, c, batchPath(ref)+"/events", after, fn)
}

// CancelBatch stops a batch, and returns it when it has ended.
func (c *Client) CancelBatch(ctx context.Context, ref string) (*Batch, error) {
	return fetch[Batch](ctx, c, request{method: http.MethodPost, path: batchPath(ref) + "/cancel"})
}

// CompareBatches compares two, task by task.
func (c *Client) CompareBatches(ctx context.Context, before, after string) (*Comparison, error) {
	return fetch[Comparison](ctx, c, request{method: http.MethodGet, path: batchPath(before) + "/compare" + segment(after)})
}

// DeleteBatch deletes one that has ended, with its results and its own volume.
func (c *Client) DeleteBatch(ctx context.Context, ref string) error {
	return c.call(ctx, request{method: http.MethodDelete, path: batchPath(ref)}, nil)
}
