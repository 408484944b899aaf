package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// RewindRequest names a snapshot, or else a time before now.
type RewindRequest struct {
	Snapshot  string
	Ago       time.Duration
	FilesOnly bool
	// BeforeStep says that Snapshot is the start of a step, which can still be used after a user has deleted it.
	BeforeStep bool
}

// Rewound is a sandbox after a rewind, with the effects outside the sandbox that the rewind could not undo.
type Rewound struct {
	*sandbox.Sandbox

	Effects      []*auditlog.Effect
	TotalEffects int
}

// Rewind puts a sandbox back to a snapshot of its lineage, under today's rules and secrets. It saves the present first.
// If the snapshot cannot be started, or the present cannot be saved, the sandbox is as it was.
func (s *Service) Rewind(ctx context.Context, target sandboxes.Target, req RewindRequest) (*Rewound, error) {
	requestID := idempotency.ID(ctx, ids.Snapshot)
	at := time.Now().Add(-req.Ago)
	box, err := s.run(ctx, target, apikey.Manage, func(ctx context.Context, op *operation) error {
		if op.rewoundBy(requestID) {
			return nil // an earlier try made the rewind
		}
		if err := op.checkNotSuperseded(ctx, requestID); err != nil {
			return err
		}
		snap, err := op.findPast(ctx, req, at)
		if err != nil {
			return err
		}
		return op.rewind(ctx, &rewindPlan{requestID: requestID, target: snap}, req.FilesOnly)
	})
	if err != nil {
		return nil, err
	}
	effects, total, err := s.Log.Effects(ctx, box.Team, box.ID, box.Rewind.From, box.Rewind.At)
	if err != nil {
		return nil, fmt.Errorf("list what the rewind could not undo: %w", err)
	}
	return &Rewound{Sandbox: box, Effects: effects, TotalEffects: total}, nil
}

// RewindTarget returns the snapshot to which Rewind would now put a sandbox back, and whether the snapshot's processes
// would continue. It changes nothing, and does not wake a paused sandbox.
func (s *Service) RewindTarget(
	ctx context.Context, target sandboxes.Target, req RewindRequest,
) (box *sandbox.Sandbox, snap *sandbox.Snapshot, withMemory bool, err error) {
	at := time.Now().Add(-req.Ago)
	box, err = s.run(ctx, target, apikey.Manage, func(ctx context.Context, op *operation) (err error) {
		snap, err = op.findPast(ctx, req, at)
		return err
	})
	if err != nil {
		return nil, nil, false, err
	}
	past := snapshotSource{Service: s, snapshot: snap, filesOnly: req.FilesOnly}
	return box, snap, past.wantsMemory(box), nil
}

func (op *operation) rewoundBy(requestID string) bool {
	return op.box.Rewind != nil && op.box.Rewind.Request == requestID
}

// checkNotSuperseded refuses the retry of a rewind that has been followed by another rewind.
func (op *operation) checkNotSuperseded(ctx context.Context, requestID string) error {
	_, err := op.DB.Rewind(ctx, requestID)
	if err == nil || idempotency.AlreadyDone(ctx) {
		return errdefs.New(errdefs.Conflict, "this rewind was already made, and the sandbox has been rewound since").
			WithHint("see `paddock show`")
	}
	if !errors.Is(err, database.ErrNotFound) {
		return fmt.Errorf("look for an earlier try of the rewind: %w", err)
	}
	return nil
}

// findPast returns the stored snapshot that a request names. at is the time that req.Ago stands for.
func (op *operation) findPast(ctx context.Context, req RewindRequest, at time.Time) (*sandbox.Snapshot, error) {
	var snap *sandbox.Snapshot
	var err error
	switch {
	case req.BeforeStep:
		snap, err = op.Snapshots.FindWithRemoved(ctx, op.box.Team, req.Snapshot)
	case req.Snapshot != "" && req.Ago <= 0:
		snap, err = op.Snapshots.FindFor(ctx, op.box, req.Snapshot)
	case req.Snapshot == "" && req.Ago > 0:
		snap, err = op.snapshotAt(ctx, req, at)
	default:
		err = errdefs.New(errdefs.Invalid, "a rewind needs a snapshot, a turn or a time ago, and only one").
			WithHint("see the snapshots with `paddock snapshot ls`")
	}
	if err != nil {
		return nil, err
	}
	if snap.Lineage != op.box.Lineage {
		return nil, errdefs.New(errdefs.Invalid,
			"the snapshot %s does not belong to this sandbox, its ancestors or their forks", snap.ID).
			WithHint("start from it with `paddock create --from %s`", snap.ID)
	}
	if snap, err = op.Snapshots.Finalize(ctx, snap); err != nil {
		return nil, err
	}
	if req.FilesOnly {
		return snap, nil
	}
	return snap, checkMemoryFits(snap, op.box)
}

// rewindPlan describes a rewind that is under way.
type rewindPlan struct {
	requestID string
	target    *sandbox.Snapshot
}

// apply makes the target the sandbox's newest state, and returns the event that says so.
func (r *rewindPlan) apply(ctx context.Context, box *sandbox.Sandbox, withMemory bool) *audit.Event {
	box.Undo = box.Head
	box.Head = r.target.ID
	box.Timeline = box.Epoch
	box.Failure = nil
	box.Rewind = &sandbox.Rewind{
		Request:  r.requestID,
		Snapshot: r.target.ID,
		From:     r.target.CreatedAt,
		At:       database.Now(),
		Memory:   withMemory,
	}
	details := audit.Details{"snapshot": box.Head, "undo": box.Undo, "memory": withMemory}
	return sandboxes.Event(ctx, box, audit.SandboxRewind, details)
}

// rewind takes effect in one write, which names the target and a runner that already has all of it.
// Until that write the sandbox's newest state is its present, so a failure or a crash changes nothing.
func (op *operation) rewind(ctx context.Context, plan *rewindPlan, filesOnly bool) error {
	options := wakeOptions{reason: wakeRewound, rewind: plan, filesOnly: filesOnly}
	if op.box.State == sandbox.Running {
		thaw := op.freezeCalls(ctx)
		defer thaw()
		past := snapshotSource{Service: op.Service, snapshot: plan.target, filesOnly: filesOnly}
		var err error
		if options.runner, err = op.savePresent(ctx, past); err != nil {
			return err
		}
	}

	err := op.wake(ctx, options)
	if err != nil && op.box.SavedForRewind {
		if op.stabilize(ctx) != nil {
			op.repairLater(op.box)
		}
	}
	if op.rewoundBy(plan.requestID) && ctx.Err() == nil {
		// Even if the guest has died since, the sandbox is in the past, and the caller needs the way back.
		return nil
	}
	if errors.Is(err, database.ErrNotFound) {
		return snapshots.NotFoundError(plan.target.ID)
	}
	return err
}

// savePresent stores a running sandbox and leaves it frozen, provided that the past can be started.
// It returns the runner that has the past, or nil if that runner must wait for the present one to end.
func (op *operation) savePresent(ctx context.Context, past snapshotSource) (*preparedRunner, error) {
	if worthPatching(past, op.box) {
		return op.savePresentAndPatch(ctx, past)
	}
	// The past is prepared while the present is being saved.
	preparing, cancel := context.WithCancel(ctx)
	defer cancel()
	before := new(*op.box)
	awaitPast := sync.OnceValues(func() (*preparedRunner, error) {
		if len(volumes.Writable(before)) > 0 { // only one runner at a time can write to a volume
			return nil, past.verify(preparing, before)
		}
		return past.restore(preparing, before)
	})
	go awaitPast() //nolint:errcheck // every later call returns the same result

	err := op.saveForRewind(ctx, awaitPast)
	if err == nil {
		return awaitPast()
	}
	cancel()
	op.undoPause(ctx)
	if runner, _ := awaitPast(); runner != nil {
		op.Fleet.Discard(runner.id)
	}
	return nil, err
}

// saveForRewind commits the present state only once the past is known to be usable.
func (op *operation) saveForRewind(ctx context.Context, awaitPast func() (*preparedRunner, error)) error {
	if err := op.beginPause(ctx, always); err != nil {
		return err
	}
	staged, err := op.stageSnapshot(ctx, snapshotOptions{reason: sandbox.ForRewind, memory: true, stayFrozen: true})
	if err != nil {
		return err
	}
	defer staged.close()
	_, err = awaitPast()
	if errdefs.IsOutOfSpace(err) {
		return chunk.WrapStorageError(ctx, err)
	}
	if err != nil {
		return op.blameDeath(ctx, err)
	}

	op.flushEvents(ctx, op.box)
	return op.commitSnapshot(ctx, staged, op.markSavedForRewind)
}

func (op *operation) markSavedForRewind(box *sandbox.Sandbox) ([]*audit.Event, error) {
	if box.State != sandbox.Pausing { // the runner has died since the capture
		return nil, op.finishPause(box)
	}
	box.SavedForRewind = true
	return nil, nil
}

// savePresentAndPatch is savePresent for a past that is made from the present. Until the past is ready, the present is
// an ordinary snapshot, and the guest can simply be thawed.
func (op *operation) savePresentAndPatch(ctx context.Context, past snapshotSource) (_ *preparedRunner, err error) {
	defer func() {
		if err != nil {
			op.undoPause(ctx)
		}
	}()
	if err := op.beginPause(ctx, always); err != nil {
		return nil, err
	}
	present, err := op.snapshot(ctx, snapshotOptions{reason: sandbox.ForRewind, memory: true, stayFrozen: true})
	if err != nil {
		return nil, err
	}
	runner, err := patchSource{past: past, present: present}.prepare(ctx, 0, op.box)
	if err != nil {
		return nil, err
	}
	op.flushEvents(ctx, op.box)
	if err := op.write(ctx, database.ChangeSet{Provisional: true}, op.markSavedForRewind); err != nil {
		op.Fleet.Discard(runner.id)
		return nil, err
	}
	return runner, nil
}

// abandonRewind lets a sandbox continue from the state that was saved for a rewind which did not happen.
// If no runner can be started, the sandbox is left paused with nothing lost.
func (op *operation) abandonRewind(ctx context.Context) error {
	err := op.wake(ctx, wakeOptions{reason: wakeNotRewound})
	if err == nil || !op.box.SavedForRewind || ctx.Err() != nil {
		return err
	}
	slog.Warn("cannot restart a sandbox whose rewind failed", "sandbox", op.box.ID, "error", err)
	err = op.write(ctx, database.ChangeSet{}, func(box *sandbox.Sandbox) ([]*audit.Event, error) {
		if err := box.Apply(sandbox.FinishPause); err != nil {
			return nil, err
		}
		box.SavedForRewind = false
		return pauseEvents(ctx, box, wakeNotRewound), nil
	})
	if err != nil {
		return fmt.Errorf("pause the sandbox after its rewind failed: %w", err)
	}
	return op.releaseRunner()
}
