package lifecycle

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// operation is a call, and what it must have done if it succeeds.
type operation struct {
	name string
	call func(context.Context) error
	// changed has the new state of the sandboxes that the call changes, and deleted the one that it deletes.
	changed map[string]state
	deleted string
	// made has the state of each sandbox that the call makes.
	made []state
}

// effectOn reports whether the states after a call are those that its success must leave.
func (op operation) effectOn(before, after map[string]state) bool {
	want := maps.Clone(before)
	maps.Copy(want, op.changed)
	delete(want, op.deleted)
	made := op.made
	for id := range after {
		if _, existed := before[id]; !existed && len(made) > 0 {
			want[id] = made[0]
			made = made[1:]
		}
	}
	return len(made) == 0 && maps.Equal(want, after)
}

// outcome is how an attempt at an operation went.
type outcome struct {
	err error
	// fault describes the fault that was injected, if its step came.
	fault string
	after map[string]state
}

// attempt makes a call as an SDK does, with whatever fault the injector has been armed with. A success must have done
// what was asked, and a failure nothing. An SDK repeats a call that ends with `unavailable` or with no answer: until
// then the call may have had its whole effect or none, and the repeat must not have it twice.
func (w *world) attempt(op operation, before map[string]state) outcome {
	w.t.Helper()
	ctx := idempotency.WithSeed(w.t.Context(), rand.Text())
	result := outcome{err: op.call(ctx)}
	result.fault = w.faults.disarm()
	unknown := w.faults.isDead() || errdefs.Is(result.err, errdefs.Unavailable)
	w.settle()
	result.after = w.look()
	report := func() string {
		return fmt.Sprintf("%s\nfault: %s\nerror: %v\nbefore: %v\nafter:  %v\nchanges: %v, deletes %q, makes %v",
			op.name, result.fault, result.err, before, result.after, op.changed, op.deleted, op.made)
	}
	if unknown {
		require.True(w.t, maps.Equal(before, result.after) || op.effectOn(before, result.after), "half done: %s", report())
		result.err = op.call(ctx)
		w.settle()
		result.after = w.look()
	}
	if result.err == nil {
		require.True(w.t, op.effectOn(before, result.after), "a success did not do what was asked: %s", report())
	} else {
		require.Equal(w.t, before, result.after, "a failure changed something: %s", report())
	}
	return result
}

func (w *world) creating(req lifecycle.Request, begins content) operation {
	return operation{name: "create", made: []state{running(begins)}, call: func(ctx context.Context) error {
		_, _, err := w.lifecycle.Create(ctx, caller, req)
		return err
	}}
}

func (w *world) pausing(id string, has content) operation {
	return operation{name: "pause " + id, changed: map[string]state{id: paused(has)}, call: func(ctx context.Context) error {
		_, err := w.lifecycle.Pause(ctx, target(id))
		return err
	}}
}

func (w *world) resuming(id string, has content) operation {
	return operation{name: "resume " + id, changed: map[string]state{id: running(has)}, call: func(ctx context.Context) error {
		_, err := w.lifecycle.Resume(ctx, target(id), lifecycle.ResumeRequest{})
		return err
	}}
}

func (w *world) forking(id string, count int, has content) operation {
	op := operation{name: "fork " + id, call: func(ctx context.Context) error {
		_, err := w.lifecycle.Fork(ctx, target(id), lifecycle.ForkRequest{Count: count})
		return err
	}}
	for range count {
		op.made = append(op.made, running(has))
	}
	return op
}

// snapshotting stores the ID of the snapshot in taken.
func (w *world) snapshotting(id string, filesOnly bool, taken *string) operation {
	return operation{name: "snapshot " + id, call: func(ctx context.Context) error {
		snap, err := w.lifecycle.Snapshot(ctx, target(id), lifecycle.SnapshotRequest{FilesOnly: filesOnly})
		if err == nil {
			*taken = snap.ID
		}
		return err
	}}
}

func (w *world) rewinding(id, snapshot string, had content) operation {
	return operation{name: "rewind " + id, changed: map[string]state{id: running(had)}, call: func(ctx context.Context) error {
		_, err := w.lifecycle.Rewind(ctx, target(id), lifecycle.RewindRequest{Snapshot: snapshot})
		return err
	}}
}

func (w *world) deleting(id string) operation {
	return operation{name: "delete " + id, deleted: id, call: func(ctx context.Context) error {
		return w.lifecycle.Delete(ctx, caller, id)
	}}
}

// Each operation is repeated with a fault of each kind at its first step, then at its second, and so on to its last.
func TestAnOperationIsWholeOrNothingWhicheverStepFails(t *testing.T) {
	// scene is a sandbox with a snapshot of its past, and a present that has not been saved.
	type scene struct {
		id, snapshot  string
		past, present content
	}
	rewind := func(w *world, s scene) operation { return w.rewinding(s.id, s.snapshot, s.past) }
	fork := func(w *world, s scene) operation { return w.forking(s.id, 2, s.present) }
	snapshot := func(w *world, s scene) operation { return w.snapshotting(s.id, false, new(string)) }
	for name, c := range map[string]struct {
		paused, volume bool
		operation      func(*world, scene) operation
	}{
		"create": {operation: func(w *world, _ scene) operation {
			return w.creating(lifecycle.Request{Idle: neverIdle}, content{})
		}},
		"create from a snapshot": {operation: func(w *world, s scene) operation {
			return w.creating(lifecycle.Request{Idle: neverIdle, From: s.snapshot}, s.past)
		}},
		"pause":                 {operation: func(w *world, s scene) operation { return w.pausing(s.id, s.present) }},
		"resume":                {paused: true, operation: func(w *world, s scene) operation { return w.resuming(s.id, s.present) }},
		"delete":                {operation: func(w *world, s scene) operation { return w.deleting(s.id) }},
		"snapshot":              {operation: snapshot},
		"snapshot while paused": {paused: true, operation: snapshot},
		"fork":                  {operation: fork},
		"fork while paused":     {paused: true, operation: fork},
		"fork with a volume":    {volume: true, operation: fork},
		"rewind":                {operation: rewind},
		"rewind while paused":   {paused: true, operation: rewind},
		"rewind with a volume":  {volume: true, operation: rewind},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulate(t, func(t *testing.T, w *world) {
				stride := 1
				if testing.Short() { // as under the race detector, which makes SQLite ten times slower
					stride = 7
				}
				steps := 0
				for reached := true; reached; steps += stride {
					reached = false
					for _, kind := range faultKinds {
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
						before := w.look()
						w.faults.failNth(steps, kind)
						result := w.attempt(c.operation(w, s), before)
						if result.fault == "" {
							require.NoError(t, result.err)
						}
						reached = reached || result.fault != ""
						for id := range result.after {
							w.delete(id)
						}
					}
				}
				require.Greater(t, steps, 4, "the faults reach into the operation")
			})
		})
	}
}
