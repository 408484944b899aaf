package gpus

import (
	"time"

	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// The types in this file are stored formats. A field may be added, but its JSON name must never change.

// kind is the kind of job that a lease is stored as.
const kind = "gpu"

// The ways in which a lease can end.
const (
	// Completed means that the command exited, with any status.
	Completed = "completed"
	TimedOut  = "timed_out"
	// Capped means that the lease, its key or its team reached a spend cap.
	Capped    = "capped"
	Cancelled = "cancelled"
	Failed    = "failed"
)

type (
	// Store holds the leases.
	Store = jobs.Store[Progress, Output]
	// Lease is one command's use of a GPU.
	Lease = jobs.Job[Progress]

	write = jobs.Write[Progress, Output]
)

// NewStore returns the store of a manager's leases.
func NewStore(manager *jobs.Manager) *Store { return jobs.NewStore[Progress, Output](manager, kind) }

// Request describes a command to run with a GPU. It has either Argv or Script.
type Request struct {
	Argv   []string          `json:"argv,omitempty"`
	Script string            `json:"script,omitempty"`
	User   string            `json:"user,omitempty"`
	Cwd    string            `json:"cwd,omitempty"`
	Env    map[string]string `json:"env,omitempty"`
	// Outputs names the files and directories to copy back to the sandbox.
	Outputs []string `json:"outputs,omitempty"`
	// Memory and CPUs are the sibling's resources. Zero means the same as the sandbox.
	Memory   int64        `json:"memory,omitempty"`
	CPUs     float64      `json:"cpus,omitempty"`
	MaxTime  jobs.Seconds `json:"max_time,omitempty"`
	MaxSpend float64      `json:"max_spend,omitempty"`
}

func (r *Request) command() *guestpb.StartRequest {
	return &guestpb.StartRequest{Argv: r.Argv, Script: r.Script, User: r.User, Cwd: r.Cwd, Env: r.Env}
}

func (r *Request) resources() sandbox.Resources {
	return sandbox.Resources{CPUs: r.CPUs, Memory: r.Memory}
}

// Progress is the state of a lease.
type Progress struct {
	// Command is the start of the command's text, for display.
	Command  string        `json:"command"`
	MaxTime  time.Duration `json:"max_time"`
	MaxSpend float64       `json:"max_spend,omitempty"`
	// Snapshot has the files that the sibling starts with.
	Snapshot string `json:"snapshot"`

	// Device and StartedAt are set when the lease leaves the queue.
	Device    string    `json:"device,omitempty"`
	StartedAt time.Time `json:"started_at,omitzero"`
	// StdoutOffset and StderrOffset say how much of each stream has been copied to the lease's log.
	StdoutOffset int64 `json:"stdout"`
	StderrOffset int64 `json:"stderr"`
	// LogSize is the size of the log, as it counts towards maxLogSize.
	LogSize int64 `json:"logged"`

	// Outcome is the way in which the lease will end. It is set as soon as that is known, and never changes.
	Outcome       string `json:"outcome,omitempty"`
	CommandEnded  bool   `json:"ran,omitempty"`
	OutputsCopied bool   `json:"returned,omitempty"`
	ExitCode      *int   `json:"exit_code,omitempty"`
	Error         string `json:"error,omitempty"`
	// Missing lists the outputs that could not be copied back, each with the reason.
	Missing []string `json:"missing,omitempty"`
	// Kept means that the sibling is paused instead of deleted, because it may have the only copy of an output.
	Kept bool `json:"kept,omitempty"`

	Used metering.Amounts `json:"used"`
}

// Output is an entry of a lease's log: a part of what the command printed.
type Output struct {
	Number int64 `json:"number"`
	// Stream is "stdout" or "stderr".
	Stream string `json:"stream"`
	Data   []byte `json:"data_base64"`
}

// SiblingID returns the ID of the sandbox in which a lease's command runs.
func SiblingID(lease *Lease) string { return ids.Derive(ids.Sandbox, lease.ID) }

// setOutcome returns a change that decides how a lease ends. The first decision wins.
func setOutcome(outcome, reason string) func(*write) error {
	return func(w *write) error {
		if w.Progress.Outcome != "" {
			return jobs.ErrUnchanged
		}
		w.Progress.Outcome = outcome
		w.Progress.Error = reason
		return nil
	}
}
