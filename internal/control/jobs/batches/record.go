package batches

import (
	"encoding/json"
	"time"

	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/model/metering"
)

// The types in this file are stored formats. A field may be added, but its JSON name must never change.

// kind is the kind of job that a batch is stored as.
const kind = "batch"

// The states in which a batch can end.
const (
	Completed  = "completed"
	Cancelled  = "cancelled"
	OverBudget = "over_budget"
)

// The statuses of a Result.
const (
	TaskPassed   = "passed"
	TaskFailed   = "failed"
	TaskTimedOut = "timed_out"
	// TaskError means that the task could not be run.
	TaskError = "error"
	// When a batch stops early, the runs that are under way are cancelled, and the runs that never began are skipped.
	TaskCancelled = "cancelled"
	TaskSkipped   = "skipped"
)

// scorableStatuses are the statuses of the results that can have a score.
var scorableStatuses = []string{TaskPassed, TaskFailed, TaskTimedOut}

type (
	// Store holds the batches.
	Store = jobs.Store[Progress, Result]
	// Batch is a set of tasks that run together.
	Batch = jobs.Job[Progress]

	write = jobs.Write[Progress, Result]
)

// NewStore returns the store of a manager's batches.
func NewStore(manager *jobs.Manager) *Store { return jobs.NewStore[Progress, Result](manager, kind) }

// Progress is the state of a batch.
//
// Runs are numbered from 0 by an index. Run i is of the task i % Tasks, so every task runs once before any runs again.
type Progress struct {
	Tasks       int     `json:"tasks"`
	Repeat      int     `json:"repeat"`
	Concurrency int     `json:"concurrency"`
	Budget      float64 `json:"budget,omitempty"`
	MaxTokens   int64   `json:"max_tokens,omitempty"`
	// Volume holds the tasks' input files and outputs. OwnsVolume means that it is deleted with the batch.
	Volume     string `json:"volume,omitempty"`
	OwnsVolume bool   `json:"owns_volume,omitempty"`

	// NextRun is the index of the first run that has not begun.
	NextRun int `json:"next"`
	// Runs has the runs that are under way, by index.
	Runs map[int]*Run `json:"runs"`
	// ToDelete lists the sandboxes of finished attempts that may not have been deleted yet.
	ToDelete []string `json:"spent,omitempty"`

	// Counts has the number of results with each status.
	Counts   map[string]int `json:"counts"`
	ScoreSum float64        `json:"scores"`
	// Unscored counts the results that have a scorable status but no score. They come from prompts that have no check.
	Unscored int `json:"unscored,omitempty"`
	// Used is the total usage of the runs that have a result.
	Used metering.Amounts `json:"used"`
	// Waiting says what the batch is blocked by, such as a quota, for display.
	Waiting string `json:"waiting,omitempty"`

	// StopState is set when the batch is asked to stop early, and State when it has ended.
	StopState string `json:"stop,omitempty"`
	State     string `json:"state,omitempty"`
}

// Total returns the number of runs, which is also the number of results that the batch has when it ends.
func (p *Progress) Total() int { return p.Tasks * p.Repeat }

// Score returns the mean of the results that have a score, or nil if none has.
func (p *Progress) Score() *float64 {
	scored := -p.Unscored
	for _, status := range scorableStatuses {
		scored += p.Counts[status]
	}
	if scored <= 0 {
		return nil
	}
	return new(p.ScoreSum / float64(scored))
}

func (p *Progress) hasBudget() bool { return p.Budget > 0 || p.MaxTokens > 0 }

// exceedsBudget reports whether some usage reaches the batch's limit on cost or on tokens.
func (p *Progress) exceedsBudget(used metering.Amounts) bool {
	if p.Budget > 0 && used.Cost >= p.Budget {
		return true
	}
	return p.MaxTokens > 0 && used.Tokens.Input+used.Tokens.Output >= p.MaxTokens
}

// Run is the state of a run that is under way.
type Run struct {
	// Attempt counts from 1.
	Attempt int       `json:"attempt"`
	Began   time.Time `json:"began"`

	// These flags mark the steps that the current attempt has finished, which must not be repeated.
	FilesPlaced      bool `json:"prepared,omitempty"`
	OutputsCollected bool `json:"collected,omitempty"`
	CheckFilesPlaced bool `json:"checking,omitempty"`

	// Missing lists the outputs that could not be collected, each with the reason.
	Missing []string `json:"missing,omitempty"`
	// Used is the usage of the run's earlier attempts.
	Used metering.Amounts `json:"used,omitzero"`
}

// Result is an entry of a batch's log: how one run ended.
type Result struct {
	Number int64 `json:"number"`
	// ID is the task's ID, and Repeat says which of the task's runs this was, from 1.
	ID     string   `json:"id"`
	Repeat int      `json:"repeat"`
	Status string   `json:"status"`
	Score  *float64 `json:"score"`
	Error  string   `json:"error,omitempty"`

	// A command has an exit code and two streams, and a prompt has a reply.
	ExitCode    *int   `json:"exit_code,omitempty"`
	Stdout      string `json:"stdout,omitempty"`
	Stderr      string `json:"stderr,omitempty"`
	Reply       string `json:"reply,omitempty"`
	CheckOutput string `json:"check_output,omitempty"`
	// Truncated means that the middle of the command's or the check's output was left out.
	Truncated bool `json:"truncated,omitempty"`

	// Outputs is the directory in the batch's volume that has the run's outputs.
	Outputs string   `json:"outputs,omitempty"`
	Missing []string `json:"missing,omitempty"`

	Sandbox  string          `json:"sandbox,omitempty"`
	Turn     string          `json:"turn,omitempty"`
	Attempts int             `json:"attempts"`
	Duration jobs.Seconds    `json:"duration"`
	Tokens   metering.Tokens `json:"tokens"`
	Cost     float64         `json:"cost"`
}

// request is what a batch was started with.
type request struct {
	Name  string `json:"name,omitempty"`
	Tasks []task `json:"tasks"`
	// Sandbox is the JSON of the API's request to create a sandbox. The API never renames a field, and keeping its JSON
	// gives batches every new setting of a create without a change here.
	Sandbox     json.RawMessage `json:"sandbox,omitempty"`
	Concurrency int             `json:"concurrency,omitempty"`
	Repeat      int             `json:"repeat,omitempty"`
	Timeout     jobs.Seconds    `json:"timeout,omitempty"`
	Budget      float64         `json:"budget,omitempty"`
	MaxTokens   int64           `json:"max_tokens,omitempty"`
	Volume      string          `json:"volume,omitempty"`
	OwnsVolume  bool            `json:"owns_volume,omitempty"`
}

// task has either a command or a prompt.
type task struct {
	ID       string            `json:"id"`
	Command  string            `json:"command,omitempty"`
	Prompt   string            `json:"prompt,omitempty"`
	Template string            `json:"template,omitempty"`
	Git      string            `json:"git,omitempty"`
	Ref      string            `json:"ref,omitempty"`
	Env      map[string]string `json:"env,omitempty"`
	Files    []taskFile        `json:"files,omitempty"`
	Outputs  []string          `json:"outputs,omitempty"`
	// Timeout applies to the command or prompt, and again to the check.
	Timeout    jobs.Seconds `json:"timeout,omitempty"`
	Check      string       `json:"check,omitempty"`
	CheckFiles []taskFile   `json:"check_files,omitempty"`
}

// taskFile is copied into a task's sandbox. It has either Text, or the path of a file or directory in the volume.
type taskFile struct {
	Path string `json:"path"`
	Text string `json:"text,omitempty"`
	From string `json:"from,omitempty"`
}
