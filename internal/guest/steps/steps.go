// Package steps gives each step, such as a command or a file call, a snapshot of its own. It runs in the guest agent.
//
// When a step starts or ends, the Recorder cuts the writable layer: it preserves what has changed since the previous
// cut, and queues that with the label of the step that has ended. The server collects the queue later (collect.go), and
// stores each cut as a snapshot. So a step waits for its cut, which is quick, and never for the store.
//
// A cut lists what has not changed since an earlier state, so it can be stored on top of that state or any later one.
// The snapshots that the host asks for (capture.go) can therefore come between two cuts.
package steps

import (
	"errors"
	"log"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/guest/overlay"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// maxQueuedSize bounds the bytes that the queue holds besides its largest cut, so that one large install does not make
// the steps after it merge.
const maxQueuedSize = 1 << 30

var errFull = errors.New("the queue of cuts is full")

// Layer is the writable layer. overlay.Layer implements it.
type Layer interface {
	Cut(since overlay.Version) (*overlay.Cut, error)
	ChangedSince(since overlay.Version) bool
}

// Recorder follows the steps of a sandbox. It implements guestpb.StepServiceHandler.
type Recorder struct {
	layer   Layer
	enabled func() bool

	// mu is held while the layer is cut, so that the set of running steps is the same throughout two cuts' interval.
	mu sync.Mutex
	// latest is the state since which the next cut is made.
	latest *state
	// queue has the cuts that the server has not stored yet, oldest first.
	queue   []*cut
	running []*Step
	// uncut has the steps that have ended without a cut. They are merged into the next.
	uncut []*Step
	// toolCalls has the step that is waiting for the next tool call of each harness, by the harness's command.
	toolCalls map[string]*Step
	// terminals counts the terminals in which a command line may start at any time.
	terminals int
	states    stateNames
	// updated is closed and replaced whenever the answer to Await may have changed.
	updated chan struct{}
}

// state is the layer at one instant.
type state struct {
	// order rises with each state. The state 0 is the empty layer, since which everything has changed.
	order   uint64
	version overlay.Version
	// snapshot is the ID under which the host has read the state. If the state was never stored, it is that of the
	// nearest earlier state, and lost is set.
	snapshot string
	lost     bool
}

// cut is a state that is waiting for the server.
type cut struct {
	*state

	since *state
	at    time.Time
	// steps has the steps that ended with the cut. It is empty if the cut was made for the start of a step.
	steps []*Step

	// reading keeps changes from being closed during a read.
	reading sync.Mutex
	changes *overlay.Cut
}

// Step is a step that has begun. A nil Step stands for work that is not recorded.
type Step struct {
	recorder       *Recorder
	label          *guestpb.Step
	started, ended time.Time
	before         *state
	// changed says that a file may have changed while the step was running.
	changed bool
	// others has the labels of further tool calls that the step covers.
	others []*guestpb.Step
}

// New returns a recorder, which ignores every step while enabled returns false.
func New(layer Layer, enabled func() bool) *Recorder {
	return &Recorder{
		layer:     layer,
		enabled:   enabled,
		latest:    &state{},
		toolCalls: map[string]*Step{},
		updated:   make(chan struct{}),
	}
}

// Begin starts a step, and takes ownership of its label. The caller must end or cancel the step.
func (r *Recorder) Begin(label *guestpb.Step) *Step {
	if !r.enabled() {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.beginLocked(label)
}

func (r *Recorder) beginLocked(label *guestpb.Step) *Step {
	// The copy lets the memory of a long script be freed.
	label.Text = strings.Clone(guestapi.StepText(label.GetText()))
	if err := r.cutLocked(nil); err != nil {
		label.Merged = true
	}
	step := &Step{recorder: r, label: label, started: time.Now(), before: r.latest}
	r.running = append(r.running, step)
	return step
}

// End finishes a step. Call it before the step's end is reported, so that nothing which follows is blamed on the step.
func (s *Step) End() {
	if s == nil {
		return
	}
	s.recorder.mu.Lock()
	defer s.recorder.mu.Unlock()
	s.recorder.endLocked(s)
}

func (r *Recorder) endLocked(step *Step) {
	if !slices.Contains(r.running, step) {
		return
	}
	step.ended = time.Now()
	if err := r.cutLocked(step); err != nil {
		r.mergeLater(step)
	}
	r.forgetLocked(step)
}

// Cancel forgets a step. Whatever it has changed counts as changed in the background.
func (s *Step) Cancel() {
	if s == nil {
		return
	}
	s.recorder.mu.Lock()
	defer s.recorder.mu.Unlock()
	s.recorder.forgetLocked(s)
}

func (r *Recorder) forgetLocked(step *Step) {
	r.running = slices.DeleteFunc(r.running, func(other *Step) bool { return other == step })
	r.notifyLocked()
}

func (r *Recorder) notifyLocked() {
	close(r.updated)
	r.updated = make(chan struct{})
}

// cutLocked makes latest the present state. It queues a cut if a file has changed, or a step needs a snapshot. ending
// is the running step that ends now, or nil.
func (r *Recorder) cutLocked(ending *Step) error {
	if r.isFull() {
		r.noteChange()
		return errFull
	}
	changes, err := r.layer.Cut(r.latest.version)
	if err != nil {
		log.Print("paddock-guest: cannot preserve the files for a step: ", err)
		r.noteChange()
		return err
	}
	if !changes.Unchanged {
		r.noteChange()
	}

	steps := r.uncut
	if ending != nil && ending.changed {
		steps = append(steps, ending)
	}
	if changes.Unchanged && len(steps) == 0 {
		changes.Close()
		return nil
	}
	next := &cut{state: r.states.add(changes.Version), since: r.latest, at: time.Now(), steps: steps, changes: changes}
	r.queue = append(r.queue, next)
	r.latest = next.state
	r.uncut = nil
	r.notifyLocked()
	return nil
}

func (r *Recorder) isFull() bool {
	var total, largest int64
	for _, c := range r.queue {
		total += c.changes.Size
		largest = max(largest, c.changes.Size)
	}
	return len(r.queue) >= guestapi.MaxQueuedCuts || total-largest >= maxQueuedSize
}

// noteChange records that files have changed. Any of the running steps may have changed them.
func (r *Recorder) noteChange() {
	for _, step := range r.running {
		step.changed = true
		for _, other := range r.running {
			if other != step {
				addOverlap(step.label, other.label.GetId())
			}
		}
	}
}

func addOverlap(label *guestpb.Step, id string) {
	if len(label.GetOverlapped()) < guestapi.MaxOverlapped && !slices.Contains(label.GetOverlapped(), id) {
		label.Overlapped = append(label.Overlapped, id)
	}
}

// mergeLater leaves steps that have ended for the next cut. If there are too many, the oldest are forgotten.
func (r *Recorder) mergeLater(steps ...*Step) {
	r.uncut = merge(r.uncut, steps)
}

// merge returns the steps of two lists, marked as sharing a snapshot with changes that are not their own.
func merge(earlier, later []*Step) []*Step {
	steps := slices.Concat(earlier, later)
	for _, step := range steps {
		step.label.Merged = true
	}
	return steps[max(len(steps)-guestapi.MaxMergedSteps, 0):]
}
