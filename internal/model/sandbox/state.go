package sandbox

import (
	"slices"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// State is where a sandbox is in its life.
type State string

// The states. Deletion is not a state: a sandbox can be deleted in any state, and leaves a tombstone.
const (
	Starting State = "starting"
	Running  State = "running"
	// Pausing means that the guest is frozen while its state is saved.
	Pausing State = "pausing"
	// Paused means that the sandbox has no runner, and exists only in storage.
	Paused State = "paused"
	Failed State = "failed"
)

// Live reports whether a sandbox in this state has a runner.
func (s State) Live() bool { return s == Starting || s == Running || s == Pausing }

// Transition is an edge of the state machine that every sandbox follows.
type Transition struct {
	from []State
	to   State
}

// The whole state machine. A new sandbox begins in Starting.
var (
	// Wake gives the sandbox its next runner. Only a rewind wakes a sandbox that is still pausing.
	Wake = Transition{from: []State{Paused, Failed, Pausing}, to: Starting}
	// RetryStart replaces the runner of a start that was interrupted.
	RetryStart = Transition{from: []State{Starting}, to: Starting}
	// FinishStart records that the runner has been claimed, and that the guest is ready.
	FinishStart = Transition{from: []State{Starting}, to: Running}

	// BeginPause records that the guest is about to be frozen, so that a later server knows to thaw it.
	BeginPause = Transition{from: []State{Running}, to: Pausing}
	// CancelPause records that the guest has been thawed after a pause that failed.
	CancelPause = Transition{from: []State{Pausing}, to: Running}
	// FinishPause records that the whole state is stored. The runner may have died since the capture, and the
	// sandbox so be paused or failed already. That death has cost nothing.
	FinishPause = Transition{from: []State{Pausing, Paused, Failed}, to: Paused}

	// StopUnsaved records that the runner ended before its state was saved. The sandbox wakes at its newest snapshot.
	StopUnsaved = Transition{from: []State{Starting, Running, Pausing}, to: Paused}
	// Fail records that the runner ended, and that the sandbox does not restart by itself.
	Fail = Transition{from: []State{Starting, Running, Pausing}, to: Failed}
	// Abandon gives up a sandbox that its creator was never given, whatever has become of it.
	Abandon = Transition{from: []State{Starting, Running, Pausing, Paused, Failed}, to: Failed}
)

// Apply makes a transition, or fails with a conflict if the sandbox is in no state that the transition starts from.
// It is the only function that changes the state of a sandbox.
func (s *Sandbox) Apply(transition Transition) error {
	if !slices.Contains(transition.from, s.State) {
		return s.ConflictError()
	}
	s.State = transition.to
	return nil
}

// ConflictError is the error of an operation that found the sandbox in another state or epoch than it expected.
func (s *Sandbox) ConflictError() error {
	return errdefs.New(errdefs.Conflict, "the sandbox changed meanwhile: it is %s, in epoch %d", s.State, s.Epoch).
		WithHint("see `paddock show`, and try again")
}

// Child returns the record of a new sandbox that starts from a snapshot of s. The child has its parent's settings,
// and nothing that belongs to one sandbox alone: no name, history, open port, GPU or failure.
func (s *Sandbox) Child(id, snapshot string) *Sandbox {
	child := *s
	child.ID = id
	child.Name = ""
	child.State = Starting
	child.Epoch = 1
	child.Version = 1
	child.Claimed = false
	child.History = History{Lineage: s.Lineage, Parent: s.ID, Origin: snapshot, Head: snapshot}
	child.Failure = nil
	child.Ports = nil
	child.GPU = ""
	return &child
}
