package agents

import (
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/acp"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/turnlog"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// The types in this file are stored formats. A field may be added, but its JSON name must never change.

// kind is the kind of job that a turn is stored as.
const kind = "turn"

// The states of a turn that is under way.
const (
	Queued  = "queued"
	Running = "running"
	// Waiting means that the agent has asked for permission, and a person must answer.
	Waiting = "waiting"
)

// The states in which a turn can end.
const (
	Completed = "completed"
	Failed    = "failed"
	Cancelled = "cancelled"
	TimedOut  = "timed_out"
	// Lost means that the sandbox was deleted, failed, or went back to an earlier state during the turn.
	Lost = "lost"
)

type (
	// Store holds the turns.
	Store = jobs.Store[Progress, turnlog.Event]
	// Turn is one prompt, and everything that the agent does about it.
	Turn = jobs.Job[Progress]

	write = jobs.Write[Progress, turnlog.Event]
)

// NewStore returns the store of a manager's turns.
func NewStore(manager *jobs.Manager) *Store {
	return jobs.NewStore[Progress, turnlog.Event](manager, kind)
}

// Request describes a turn. Only Prompt is required.
type Request struct {
	Prompt  string `json:"prompt"`
	Session string `json:"session"`
	// Name is the caller's own ID for the turn. Repeating a request under the same name returns the same turn.
	Name    string        `json:"name,omitempty"`
	Cwd     string        `json:"cwd,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
	// Permissions is acp.PermissionsAllow, acp.PermissionsAsk or acp.PermissionsDeny.
	Permissions string        `json:"permissions,omitempty"`
	Agent       sandbox.Agent `json:"agent"`
}

// Progress is the state of a turn.
type Progress struct {
	Agent       sandbox.Agent `json:"agent"`
	Permissions string        `json:"permissions"`
	Timeout     time.Duration `json:"timeout"`
	// ProviderTools records whether the sandbox's rules allowed the provider's web tools when the turn began.
	ProviderTools bool `json:"provider_tools,omitempty"`
	// Prompt is the start of the prompt, for display.
	Prompt string `json:"prompt"`
	// Epoch is the sandbox's epoch when the turn was requested. The turn is lost if the sandbox goes back to an earlier
	// state after that.
	Epoch int64 `json:"epoch"`

	// The next group is set when the turn leaves the queue.

	StartedAt time.Time `json:"started_at,omitzero"`
	Cwd       string    `json:"cwd,omitempty"`
	Home      string    `json:"home,omitempty"`
	// Previous is the turn that this turn continues. After a rewind, that is not the turn before it in the session.
	Previous string `json:"previous,omitempty"`
	// Before is a snapshot of the files at the start of the turn. It is empty if they were still the template's.
	Before string `json:"before,omitempty"`
	// Used is the sandbox's total usage at the start of the turn. Once the turn has ended, it is the turn's own usage.
	Used metering.Amounts `json:"used"`

	// Command is the ID of the command that is the harness. NeedsLaunch means that it has yet to be started.
	Command     string `json:"command,omitempty"`
	NeedsLaunch bool   `json:"launch,omitempty"`
	// StdoutOffset is how much of the harness's stdout the client has received.
	StdoutOffset int64      `json:"read"`
	Client       acp.Client `json:"client"`
	// OutputSize is the size of the agent's messages in this turn, as it counts towards maxTurnOutput.
	OutputSize int64 `json:"weight"`
	// StopState is Cancelled or TimedOut once the agent has been asked to stop, which was at StopRequestedAt.
	StopState       string    `json:"stop,omitempty"`
	StopRequestedAt time.Time `json:"stop_at,omitzero"`

	// The last group is set when the turn ends.

	State string        `json:"state,omitempty"`
	Error string        `json:"error,omitempty"`
	Files []ChangedFile `json:"files,omitempty"`
	// MoreFiles means that the turn changed more files than Files lists.
	MoreFiles  bool   `json:"more_files,omitempty"`
	Checkpoint string `json:"checkpoint,omitempty"`
	// Unsaved explains why the checkpoint or the list of files is missing.
	Unsaved string `json:"unsaved,omitempty"`
}

// ChangedFile is a file that a turn changed. Its Type is "added", "changed" or "removed".
type ChangedFile struct {
	Path string `json:"path"`
	Type string `json:"type"`
}

// CurrentState returns the turn's state, whether or not the turn has ended.
func (p *Progress) CurrentState() string {
	switch {
	case p.State != "":
		return p.State
	case !p.started():
		return Queued
	case len(p.Client.Unanswered) > 0:
		return Waiting
	default:
		return Running
	}
}

func (p *Progress) started() bool { return !p.StartedAt.IsZero() }

func (p *Progress) stopRequested() bool { return p.StopState != "" }

// asksPermission reports whether the harness must ask before it acts. It must also ask in order to be denied.
func (p *Progress) asksPermission() bool { return p.Permissions != acp.PermissionsAllow }

// outcome returns the state in which the turn ends, with the reason if it did not complete. The client must be done.
func (p *Progress) outcome() (state, reason string) {
	switch {
	case p.Client.Cancelled && p.StopState == TimedOut:
		return TimedOut, fmt.Sprintf("the turn was not done within %v", p.Timeout)
	case p.Client.Cancelled:
		return Cancelled, ""
	case p.Client.Error != "":
		return Failed, p.Client.Error
	default:
		return Completed, ""
	}
}
