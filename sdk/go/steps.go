package paddock

import (
	"context"
	"time"
)

// StepInfo describes a step: one command, cell, command line in a terminal, tool call of a coding agent, file call or
// undo. The sandbox itself reports its steps, so they are no evidence as the audit log is.
type StepInfo struct {
	ID         string    `json:"id" doc:"For a command or a cell, its own ID"`
	Kind       string    `json:"kind" enum:"command,cell,terminal,tool,file,undo" doc:"What the step was: a command, a cell, a command line in a terminal, a coding agent's tool call, a file call or an undo"`
	Text       string    `json:"text" doc:"The start of what the step ran or did. For a command line it is only the program's name, and for an undo the ID of the step that it took back."`
	Sandbox    string    `json:"sandbox" doc:"The ID of the sandbox that the step ran in, which may be an ancestor"`
	Within     string    `json:"within,omitempty" doc:"The terminal's command for a command line, and the turn for a tool call"`
	StartedAt  time.Time `json:"started_at"`
	EndedAt    time.Time `json:"ended_at"`
	Before     string    `json:"before" doc:"The snapshot of the files when the step started"`
	After      string    `json:"after" doc:"The snapshot of the files when the step ended"`
	Overlapped []string  `json:"overlapped" nullable:"false" doc:"The steps that were running while files changed during this step. Any of those changes may be theirs."`
	Merged     bool      `json:"merged" doc:"Whether the two snapshots also have the changes of neighboring steps, because no snapshot could be kept in between"`
	UndoneBy   string    `json:"undone_by,omitempty" doc:"The undo that has taken this step back"`
}

// UndoRequest says what to undo. Every field is optional.
type UndoRequest struct {
	Command     string   `json:"command,omitempty" doc:"The ID of the command or other step to take back. The default is the latest step that changed a file, is not an undo, and has not been undone."`
	Except      []string `json:"except,omitempty" doc:"Files and directories to leave as they are. A relative path starts from the default user's home directory."`
	Overlapping bool     `json:"overlapping,omitempty" doc:"Undoes the step even if its changes cannot be told from those of steps that started or ended while it ran. Those changes are taken back too."`
}

// UndoResult reports what an undo did, and what it could not undo.
type UndoResult struct {
	ID           string       `json:"id" doc:"The ID of the undo itself, which is a step too. Undo it to bring the changes back."`
	Undone       StepInfo     `json:"undone" doc:"The step that was taken back"`
	Changes      []UndoChange `json:"changes" nullable:"false" doc:"The first 1000 paths that the undo changed. A directory that was added or removed stands for its contents."`
	TotalChanges int          `json:"total_changes"`
	Kept         []string     `json:"kept" nullable:"false" doc:"The logs that were left alone: files that only grew during the step, and that a process still has open for writing"`
	Effects      []Effect     `json:"effects" nullable:"false" doc:"The first 1000 requests and tunnels during the step that may have changed something outside the sandbox. They were not undone."`
	TotalEffects int          `json:"total_effects"`
	Volumes      []string     `json:"volumes" nullable:"false" doc:"The paths of the sandbox's writable volumes. The undo did not change them."`
}

// UndoChange is a path that an undo changed.
type UndoChange struct {
	Path      string `json:"path"`
	RawPath   []byte `json:"path_base64,omitempty" doc:"The exact bytes of the path. Present only if the path is not valid UTF-8."`
	Type      string `json:"type" enum:"added,changed,removed" doc:"What the undo did, so a file that the step had deleted is added"`
	Directory bool   `json:"directory"`
	Contents  int    `json:"contents" doc:"How many paths within the directory were copied back or removed with it"`
}

// Steps lists the steps that changed files on the way to the sandbox's current state, newest first.
func (s *Sandbox) Steps(ctx context.Context) ([]StepInfo, error) {
	return list[StepInfo](ctx, s.client, s.path+"/steps", params("limit", "1000"))
}

// Step returns the command or other step with the given ID.
func (s *Sandbox) Step(ctx context.Context, id string) (*StepInfo, error) {
	return fetch[StepInfo](ctx, s.client, get(s.path+"/steps"+segment(id)))
}

// Undo takes back one step's changes to files. Processes and later work stay. If later work has touched the same files,
// it changes nothing, and returns an error with the code "conflict" that names them.
func (s *Sandbox) Undo(ctx context.Context, req UndoRequest) (*UndoResult, error) {
	return fetch[UndoResult](ctx, s.client, post(s.path+"/undo", req))
}
