package lifecycle

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// scene is a sandbox with a snapshot of its past, and a present that has not been saved.
type scene struct {
	id, snapshot  string
	past, present content
}

// atomicityCase is an operation, and the scene that it starts from.
type atomicityCase struct {
	name           string
	paused, volume bool
	operation      func(*world, scene) operation
}

func atomicityCases() []atomicityCase {
	create := func(w *world, _ scene) operation { return w.creating(lifecycle.Request{Idle: neverIdle}, content{}) }
	createFromSnapshot := func(w *world, s scene) operation {
		return w.creating(lifecycle.Request{Idle: neverIdle, From: s.snapshot}, s.past)
	}
	pause := func(w *world, s scene) operation { return w.pausing(s.id, s.present) }
	resume := func(w *world, s scene) operation { return w.resuming(s.id, s.present) }
	remove := func(w *world, s scene) operation { return w.deleting(s.id) }
	snapshot := func(w *world, s scene) operation { return w.snapshotting(s.id, false, new(string)) }
	fork := func(w *world, s scene) operation { return w.forking(s.id, 2, s.present) }
	rewind := func(w *world, s scene) operation { return w.rewinding(s.id, s.snapshot, s.past) }

	return []atomicityCase{
		{name: "create", operation: create},
		{name: "create from a snapshot", operation: createFromSnapshot},
		{name: "pause", operation: pause},
		{name: "resume", paused: true, operation: resume},
		{name: "delete", operation: remove},
		{name: "snapshot", operation: snapshot},
		{name: "snapshot while paused", paused: true, operation: snapshot},
		{name: "fork", operation: fork},
		{name: "fork while paused", paused: true, operation: fork},
		{name: "fork with a volume", volume: true, operation: fork},
		{name: "rewind", operation: rewind},
		{name: "rewind while paused", paused: true, operation: rewind},
		{name: "rewind with a volume", volume: true, operation: rewind},
	}
}

func (w *world) newScene(c atomicityCase) scene {
	w.t.Helper()
	var mounts []sandbox.Mount
	if c.volume {
		mounts = w.newVolume()
	}
	s := scene{id: w.create(lifecycle.Request{Idle: neverIdle, Mounts: mounts})}
	s.past = w.write(s.id)
	s.snapshot = w.snapshot(s.id, false)
	s.present = w.write(s.id)
	if c.paused {
		w.pause(s.id)
	}
	return s
}

// attemptWithFault attempts a case in a new scene, with a fault at one of its steps. It reports whether the operation
// has that many steps.
func (w *world) attemptWithFault(c atomicityCase, step int, fault controltest.Fault) (reached bool) {
	w.t.Helper()
	s := w.newScene(c)
	before := w.observe()
	w.Faults.FailNth(step, fault)
	result := w.attempt(c.operation(w, s), before)
	if result.fault == "" {
		require.NoError(w.t, result.err)
	}
	for id := range result.after {
		w.delete(id)
	}
	return result.fault != ""
}

// Each operation is repeated with a fault of each kind at its first step, then at its second, and so on to its last.
// A short run tries only a sample.
func TestAnOperationIsWholeOrNothingWhicheverStepFails(t *testing.T) {
	if testing.Short() {
		simulate(t, sampleFaults)
		return
	}
	for _, c := range atomicityCases() {
		t.Run(c.name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				step := 0
				for reached := true; reached; step++ {
					reached = false
					for _, fault := range allFaults {
						if w.attemptWithFault(c, step, fault) {
							reached = true
						}
					}
				}
				require.Greater(t, step, 4, "the faults reach into the operation")
			})
		})
	}
}

// sampleFaults attempts each operation once, with the step and the kind of fault varying from one to the next.
func sampleFaults(t *testing.T, w *world) {
	reached := 0
	cases := atomicityCases()
	for i, c := range cases {
		if w.attemptWithFault(c, 2+i, allFaults[i%len(allFaults)]) {
			reached++
		}
	}
	require.Greater(t, reached, len(cases)/2, "the faults reach into the operations")
}
