package sandboxes

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// RewindRequest names a snapshot, or else a time before now.
type RewindRequest struct {
	Snapshot  string
	Ago       time.Duration
	FilesOnly bool
}

// Rewound is a sandbox after a rewind, with what that could not undo.
type Rewound struct {
	*sandbox.Sandbox

	Effects      []*auditlog.Effect
	TotalEffects int
}

// Rewind puts a sandbox back to a snapshot of its lineage, under today's rules and secrets. It saves the present first.
// If the snapshot cannot be started, or the present cannot be saved, the sandbox is as it was.
func (s *Service) Rewind(ctx context.Context, t Target, req RewindRequest) (*Rewound, error) {
	request := idempotency.ID(ctx, ids.Snapshot)
	at := time.Now().Add(-req.Ago)
	box, err := s.request(ctx, t, apikey.Manage, func(ctx context.Context, st *step) error {
		if st.rewoundBy(request) {
			return nil // an earlier try made it
		}
		_, err := s.Store.Rewind(ctx, request)
		if err == nil || idempotency.AlreadyDone(ctx) {
			return errdefs.New(errdefs.Conflict, "this rewind has been made, and another since").WithHint("see `paddock show`")
		}
		if !errors.Is(err, database.ErrNotFound) {
			return fmt.Errorf("looking for an earlier try of the rewind: %w", err)
		}
		target, err := st.target(ctx, req, at)
		if err != nil {
			return err
		}
		return st.rewind(ctx, &rewinding{request: request, target: target}, req.FilesOnly)
	})
	if err != nil {
		return nil, err
	}
	r := &Rewound{Sandbox: box}
	r.Effects, r.TotalEffects, err = s.Log.Effects(ctx, box.Team, box.ID, box.Rewind.From, box.Rewind.At)
	return r, err
}

func (st *step) target(ctx context.Context, req RewindRequest, at time.Time) (snap *sandbox.Snapshot, err error) {
	if (req.Snapshot == "") == (req.Ago <= 0) {
		return nil, errdefs.New(errdefs.Invalid, "a rewind needs a snapshot, a turn or a time ago, and only one").WithHint("see the snapshots with `paddock snapshot ls`")
	}
	if req.Snapshot != "" {
		snap, err = st.Snapshots.FindFor(ctx, st.box, req.Snapshot)
	} else {
		snap, err = st.Snapshots.At(ctx, st.box, at)
	}
	if err == nil && snap.Lineage != st.box.Lineage {
		err = errdefs.New(errdefs.Invalid, "the snapshot %s does not belong to this sandbox, its ancestors or their forks", snap.ID).WithHint("start from it with `paddock create --from %s`", snap.ID)
	}
	if err == nil {
		snap, err = st.Snapshots.Settle(ctx, snap)
	}
	if err != nil {
		return nil, err
	}
	return snap, checkFit(snap, st.box, req.FilesOnly)
}

// checkFit refuses to leave out a checkpoint's processes unasked.
func checkFit(snap *sandbox.Snapshot, box *sandbox.Sandbox, filesOnly bool) error {
	switch was := snap.Resources; {
	case !snap.HasMemory() || filesOnly:
	case snap.Isolation != box.Isolation:
		return errdefs.New(errdefs.Invalid, "the memory of the checkpoint %s runs only under %s, and the sandbox's isolation is %s", snap.ID, snap.Isolation, box.Isolation).
			WithHint("take its files alone with --files-only")
	case !sameLayout(snap, box):
		return errdefs.New(errdefs.Invalid, "the processes of the checkpoint %s need volumes where it had them, and nowhere else: %q", snap.ID, snap.Layout).
			WithHint("give each with --volume, or take its files alone with --files-only")
	case was != box.Resources:
		return errdefs.New(errdefs.Invalid, "the checkpoint %s fits only its own size: %g CPUs, %s of memory, %s of disk and %d processes",
			snap.ID, was.CPUs, sandbox.Bytes(was.Memory), sandbox.Bytes(was.Disk), was.Processes).WithHint("keep to that, or take its files alone with --files-only")
	}
	return nil
}

// rewinding describes a rewind that is under way.
type rewinding struct {
	request string
	target  *sandbox.Snapshot
}

// apply makes the target the sandbox's newest state, and returns the event that says so.
func (r *rewinding) apply(ctx context.Context, box *sandbox.Sandbox, memory bool) *audit.Event {
	box.Undo = box.Head
	box.Head = r.target.ID
	box.Timeline = box.Epoch
	box.Failure = nil
	box.Rewind = &sandbox.Rewind{
		Request: r.request, Snapshot: r.target.ID, From: r.target.CreatedAt, At: database.Now(), Memory: memory,
	}
	return event(ctx, box, audit.SandboxRewind, audit.Details{"snapshot": box.Head, "undo": box.Undo, "memory": memory})
}

func (st *step) rewoundBy(request string) bool {
	return st.box.Rewind != nil && st.box.Rewind.Request == request
}

// rewind takes effect in one write, which names the target and a runner that already has all of it.
// Until that write the sandbox's newest state is its present, so a failure or a crash changes nothing.
func (st *step) rewind(ctx context.Context, r *rewinding, filesOnly bool) error {
	w := waking{reason: "rewound", rewind: r, ResumeRequest: ResumeRequest{FilesOnly: filesOnly}}
	if st.box.State == sandbox.Running {
		defer st.freeze(ctx)()
		ready, err := st.savePresent(ctx, r.target, filesOnly)
		if err != nil {
			return err
		}
		w.ready = ready
	}
	err := st.wake(ctx, w)
	if err != nil && st.box.Saved {
		if st.steady(ctx) != nil {
			st.repairLater(st.box)
		}
	}
	switch {
	case st.rewoundBy(r.request) && ctx.Err() == nil:
		// Even if the guest has died since: the sandbox is in the past, and the caller needs the way back.
		return nil
	case errors.Is(err, database.ErrNotFound):
		return snapshots.ErrNotFound(r.target.ID)
	}
	return err
}

// savePresent stores a running sandbox and leaves it frozen, provided that the target can be started.
// It returns the runner that has the target, or nil if that must wait for the present runner to end.
func (st *step) savePresent(ctx context.Context, target *sandbox.Snapshot, filesOnly bool) (*prepared, error) {
	// The past is made ready while the present is being saved.
	preparing, cancel := context.WithCancel(ctx)
	defer cancel()
	before := new(*st.box)
	awaitTarget := sync.OnceValues(func() (*prepared, error) {
		if len(volumes.Writable(before)) > 0 { // only one runner at a time can have those
			return nil, st.checkRestorable(preparing, before, target, filesOnly)
		}
		return st.prepare(preparing, before, target, filesOnly)
	})
	go awaitTarget() //nolint:errcheck // the result is read below

	markSaved := func(box *sandbox.Sandbox) (*audit.Event, error) {
		if _, err := awaitTarget(); err != nil {
			return nil, err
		}
		st.Log.CatchUp(ctx, box.Team, box.ID) // so that what it did comes before its rewind
		if box.State == sandbox.Pausing {
			box.Saved = true
		} else { // the runner has died since the capture, which has cost nothing
			box.State = sandbox.Paused
			box.Failure = nil
			box.Timeline = before.Timeline
		}
		return nil, nil //nolint:nilnil // the snapshot's own event says it all
	}
	err := st.beginPause(ctx, nil)
	if err == nil {
		_, err = st.take(ctx, taking{reason: sandbox.ForRewind, memory: true, hold: true, also: markSaved})
	}
	if err == nil {
		return awaitTarget()
	}
	cancel()
	st.undoPause(ctx)
	if ready, prepareErr := awaitTarget(); prepareErr == nil && ready != nil {
		st.Fleet.Discard(ready.runner)
	}
	return nil, err
}

// abandonRewind lets a sandbox go on from the state that was saved for a rewind which did not come about.
// If no runner can be started, the sandbox is left paused with nothing lost.
func (st *step) abandonRewind(ctx context.Context) error {
	err := st.wake(ctx, waking{reason: "not_rewound"})
	if err == nil || !st.box.Saved || ctx.Err() != nil {
		return err
	}
	slog.Warn("cannot restart a sandbox whose rewind failed", "sandbox", st.box.ID, "error", err)
	err = st.write(ctx, database.ChangeSet{}, func(box *sandbox.Sandbox) (*audit.Event, error) {
		box.State = sandbox.Paused
		box.Saved = false
		return event(ctx, box, audit.SandboxPause, audit.Details{"reason": "not_rewound", "snapshot": box.Head}), nil
	})
	if err != nil {
		return fmt.Errorf("pausing the sandbox after its rewind failed: %w", err)
	}
	return st.release()
}
