package lifecycle

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/errdefs"
)

var allFaults = []controltest.Fault{controltest.Refused, controltest.AnswerLost, controltest.ServerKilled}

// operation is a call, and what it must have done if it succeeds.
type operation struct {
	name string
	call func(context.Context) error
	// changed has the new state of each sandbox that the call changes.
	changed map[string]state
	// deleted is the sandbox that the call deletes, if any.
	deleted string
	// created has the state of each sandbox that the call creates.
	created []state
}

// hadEffect reports whether the states after a call are the states that its success must leave.
func (op operation) hadEffect(before, after map[string]state) bool {
	want := maps.Clone(before)
	maps.Copy(want, op.changed)
	delete(want, op.deleted)
	created := op.created
	for id := range after {
		if _, existed := before[id]; !existed && len(created) > 0 {
			want[id] = created[0]
			created = created[1:]
		}
	}
	return len(created) == 0 && maps.Equal(want, after)
}

// outcome is how an attempt at an operation went.
type outcome struct {
	err error
	// fault describes the fault that was injected, or is empty if the operation finished before that step.
	fault string
	after map[string]state
}

// attempt makes a call as an SDK does, with whatever fault has been planned. A success must have done what was
// asked, and a failure must have changed nothing.
//
// An SDK repeats a call that ends with `unavailable` or with no answer. Such a call may have had its whole
// effect or none, and the repeat must not have the effect twice.
func (w *world) attempt(op operation, before map[string]state) outcome {
	w.t.Helper()
	ctx := idempotency.WithSeed(w.t.Context(), rand.Text())
	result := outcome{err: op.call(ctx)}
	result.fault = w.Faults.Disarm()
	outcomeUnknown := w.Faults.Killed() || errdefs.Is(result.err, errdefs.Unavailable)
	w.quiesce()
	result.after = w.observe()
	report := func() string {
		return fmt.Sprintf("%s\nfault: %s\nerror: %v\nbefore: %v\nafter:  %v\nchanges: %v, deletes %q, creates %v",
			op.name, result.fault, result.err, before, result.after, op.changed, op.deleted, op.created)
	}

	if outcomeUnknown {
		wholeOrNothing := maps.Equal(before, result.after) || op.hadEffect(before, result.after)
		require.True(w.t, wholeOrNothing, "half done: %s", report())
		result.err = op.call(ctx)
		w.quiesce()
		result.after = w.observe()
	}
	if result.err == nil {
		require.True(w.t, op.hadEffect(before, result.after), "a success did not do what was asked: %s", report())
	} else {
		require.Equal(w.t, before, result.after, "a failure changed something: %s", report())
	}
	return result
}

func (w *world) creating(req lifecycle.Request, initial content) operation {
	return operation{
		name:    "create",
		created: []state{running(initial)},
		call: func(ctx context.Context) error {
			_, _, err := w.Lifecycle.Create(ctx, w.Caller, req)
			return err
		},
	}
}

func (w *world) pausing(id string, current content) operation {
	return operation{
		name:    "pause " + id,
		changed: map[string]state{id: paused(current)},
		call: func(ctx context.Context) error {
			_, err := w.Lifecycle.Pause(ctx, w.target(id))
			return err
		},
	}
}

func (w *world) resuming(id string, current content) operation {
	return operation{
		name:    "resume " + id,
		changed: map[string]state{id: running(current)},
		call: func(ctx context.Context) error {
			_, err := w.Lifecycle.Resume(ctx, w.target(id), lifecycle.ResumeRequest{})
			return err
		},
	}
}

func (w *world) forking(id string, count int, current content) operation {
	op := operation{name: "fork " + id, call: func(ctx context.Context) error {
		_, err := w.Lifecycle.Fork(ctx, w.target(id), lifecycle.ForkRequest{Count: count})
		return err
	}}
	for range count {
		op.created = append(op.created, running(current))
	}
	return op
}

// snapshotting stores the ID of the snapshot in taken.
func (w *world) snapshotting(id string, filesOnly bool, taken *string) operation {
	return operation{name: "snapshot " + id, call: func(ctx context.Context) error {
		snap, err := w.Lifecycle.Snapshot(ctx, w.target(id), lifecycle.SnapshotRequest{FilesOnly: filesOnly})
		if err == nil {
			*taken = snap.ID
		}
		return err
	}}
}

func (w *world) rewinding(id, snapshot string, past content) operation {
	return operation{
		name:    "rewind " + id,
		changed: map[string]state{id: running(past)},
		call: func(ctx context.Context) error {
			_, err := w.Lifecycle.Rewind(ctx, w.target(id), lifecycle.RewindRequest{Snapshot: snapshot})
			return err
		},
	}
}

func (w *world) deleting(id string) operation {
	return operation{
		name:    "delete " + id,
		deleted: id,
		call: func(ctx context.Context) error {
			return w.Lifecycle.Delete(ctx, w.Caller, id)
		},
	}
}
