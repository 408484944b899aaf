package sandbox

import (
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/model/ids"
)

// KeptSteps is how many of a sandbox's latest steps keep the snapshots on both sides of them.
const KeptSteps = 1000

// StepKind says what sort of work a step was. Kinds are public: add, but never rename.
type StepKind string

// The kinds of step.
const (
	CommandStep StepKind = "command"
	CellStep    StepKind = "cell"
	// TerminalStep is one command line that a shell ran in a terminal.
	TerminalStep StepKind = "terminal"
	// ToolStep is a coding agent's tool call.
	ToolStep StepKind = "tool"
	// FileStep is a file call that writes, such as an upload or a rename.
	FileStep StepKind = "file"
	// UndoStep took back the changes of another step, whose ID is its text.
	UndoStep StepKind = "undo"
)

// Valid reports whether the kind is one of the constants.
func (k StepKind) Valid() bool {
	return slices.Contains([]StepKind{CommandStep, CellStep, TerminalStep, ToolStep, FileStep, UndoStep}, k)
}

// KindOfID returns the kind of step that a command's or a cell's ID names.
func KindOfID(id string) StepKind {
	if ids.Is(ids.Cell, id) {
		return CellStep
	}
	return CommandStep
}

// Step is one piece of work during which a sandbox's files changed. It is stored in the record of the snapshot that
// followed it, and so is a stored format: add, but never rename.
//
// The guest reports its steps, so they are bounded and safe to print, but are no evidence as the audit log is.
type Step struct {
	// ID is that of the command or the cell. A step of any other kind has an ID of its own, in the form of a command's.
	ID   string   `json:"id"`
	Kind StepKind `json:"kind"`
	// Text is the beginning of the command, the code or the tool call's title, or a file call's action and path.
	// For a command line it is only the program's name, because what users type into a terminal is not recorded.
	Text string `json:"text"`
	// Within is the terminal's command for a command line, and the turn for a tool call.
	Within    string    `json:"within,omitempty"`
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at"`

	// Before is the snapshot of the files when the step started.
	Before string `json:"before"`
	// After is the snapshot of the files when the step ended, and Sandbox is where it ran. The snapshot's record gives
	// both, so they are not stored.
	After   string `json:"-"`
	Sandbox string `json:"-"`

	// Overlapped has the IDs of other steps that were running while files changed during this step, so that any of
	// those changes may be theirs. The ID of a turn stands for a tool call that had not been reported yet.
	Overlapped []string `json:"overlapped,omitempty"`
	// Merged says that Before is earlier than the step's start, or After later than its end, because no snapshot of
	// that instant could be kept. The changes between the two then include those of neighboring steps.
	Merged bool `json:"merged,omitempty"`
	// Ignored has the directories whose changes are not the step's work, such as a coding agent's own transcript.
	Ignored []string `json:"ignored,omitempty"`
}

// Ignores reports whether a change to an absolute path is not the step's work.
func (s *Step) Ignores(path string) bool {
	return slices.ContainsFunc(s.Ignored, func(dir string) bool { return IsWithin(path, dir) })
}

// StepsNewestFirst returns the steps that ended with the snapshot, with all their fields set.
func (s *Snapshot) StepsNewestFirst() []*Step {
	var steps []*Step
	for _, step := range slices.Backward(s.Steps) {
		step.After = s.ID
		step.Sandbox = s.Sandbox
		steps = append(steps, &step)
	}
	return steps
}

// AtStep reports whether the snapshot was taken at the start or the end of a step. The guest takes such a snapshot by
// itself, so it has no versions of the sandbox's volumes.
func (s *Snapshot) AtStep() bool { return s.Reason == BeforeStep || s.Reason == AfterStep }

// NeedlessIfUnchanged reports whether the snapshot is not worth storing if it has the same files as its parent.
func (s *Snapshot) NeedlessIfUnchanged() bool {
	if s.CapturedBy != "" {
		return false // it has been recorded as pending, so others may depend on it already
	}
	if !s.AtStep() {
		return s.Reason == Periodic
	}
	// A step that began before the parent was taken has changed files, even if the parent has all of its changes.
	return !slices.ContainsFunc(s.Steps, func(step Step) bool { return step.Before != s.Parent })
}
