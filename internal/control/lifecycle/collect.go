package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// The guest agent preserves its files at the start and the end of each step, and queues these cuts. This file collects
// the queue: each cut becomes a snapshot, and the sandbox's head. The guest keeps a cut until it is told of that head,
// so a collection that fails or is interrupted loses nothing.

// maxStoredAtOnce is the size of the largest cut that is stored under the sandbox's lock. A larger one becomes a
// pending snapshot, so that no fork has to wait until a large install has been hashed and uploaded.
const maxStoredAtOnce = 16 << 20

// nextCutTimeout is as long as a guest may take to freeze. A guest that hangs then delays a pause or a fork no longer
// than it would without steps.
const nextCutTimeout = 30 * time.Second

// collection is one pass over a guest's queue.
type collection struct {
	wanted guestpb.Wanted
	// findCurrent asks whether the head has the guest's present files once the queue is empty.
	findCurrent bool
	// pending makes every cut a pending snapshot, so that the pass works even while the store does not.
	pending bool
	// limit is the most cuts to collect, or zero for all that are queued when the pass begins.
	limit int
}

// collected is what the guest said during a collection.
type collected struct {
	// running has the IDs of the steps that were running when the pass began.
	running []string
	current bool
	// left counts the wanted cuts that are still queued.
	left int
}

// collectSteps stores the cuts that a running guest has queued.
func (op *operation) collectSteps(ctx context.Context, pass collection) (collected, error) {
	result, err := op.collectQueue(ctx, pass)
	if !errdefs.Is(err, errdefs.DiskFull) {
		return result, err
	}
	// A microVM has had no room for a cut. A capture needs none, and leaves little for the next cut to hold.
	_, err = op.snapshot(ctx, snapshotOptions{reason: sandbox.Periodic})
	if err != nil && !errors.Is(err, snapshots.ErrUnchanged) {
		return collected{}, err
	}
	return op.collectQueue(ctx, pass)
}

// collectBeforeCapture keeps a capture from repeating the queued cuts, and a checkpoint from having to hold them.
// pending says that the capture's own snapshot is to be pending.
func (op *operation) collectBeforeCapture(ctx context.Context, pending bool) error {
	_, err := op.collectQueue(ctx, collection{wanted: guestpb.Wanted_WANTED_NEEDED, pending: pending})
	if errdefs.Is(err, errdefs.DiskFull) {
		return nil // see collectSteps
	}
	return err
}

// collectOvertaken stores the cuts that were made between collectBeforeCapture and the capture of a snapshot, and makes
// the snapshot follow them. Its capture fits any state between its base and itself.
func (op *operation) collectOvertaken(ctx context.Context, snap *sandbox.Snapshot) error {
	// A fork reads the operation's record while this runs.
	aside := &operation{Service: op.Service, box: op.box}
	pass := collection{wanted: guestpb.Wanted_WANTED_BEFORE_CAPTURE, pending: true}
	if _, err := aside.collectQueue(ctx, pass); err != nil {
		return err
	}
	if aside.box.Head == op.box.Head {
		return nil
	}
	snap.Parent = aside.box.Head
	return aside.keepAfterParent(ctx, snap)
}

func (op *operation) collectQueue(ctx context.Context, pass collection) (collected, error) {
	hasGuest := op.box.State == sandbox.Running || op.box.State == sandbox.Pausing
	if op.box.StepsSince.IsZero() || !hasGuest {
		return collected{}, nil
	}
	guest := op.supervisors.Guest(op.box)
	if guest == nil {
		guest = op.Fleet.Client(op.box.Runner).Guest(runners.OwnerOf(op.box))
		defer guest.Close()
	}

	c := &collector{operation: op, guest: guest, pending: pass.pending}
	c.request = &guestpb.NextCutRequest{Wanted: pass.wanted, FindCurrent: pass.findCurrent}
	result, err := c.run(ctx, pass.limit)
	if err != nil {
		return collected{}, op.blameDeath(ctx, fmt.Errorf("store the snapshots of the latest steps: %w", err))
	}
	return result, nil
}

// collector holds the state of one collection.
type collector struct {
	*operation

	guest   *guestapi.Client
	pending bool
	// request is the next call of NextCut, which also tells the guest what became of the last cut.
	request   *guestpb.NextCutRequest
	restarted bool
}

func (c *collector) run(ctx context.Context, limit int) (collected, error) {
	next, err := c.nextCut(ctx)
	if err != nil {
		return collected{}, err
	}
	running := next.GetRunning()
	if limit == 0 {
		// Steps may end faster than they are stored. The spare cuts are for those that a full queue has merged.
		const spare = 2
		limit = min(int(next.GetQueued()), guestapi.MaxQueuedCuts) + spare
	}

	for ; limit > 0 && next.GetCut() != nil; limit-- {
		if err := c.collect(ctx, next.GetCut()); err != nil {
			return collected{}, err
		}
		if next, err = c.nextCut(ctx); err != nil {
			return collected{}, err
		}
	}
	return collected{running: running, current: next.GetCurrent(), left: int(next.GetQueued())}, nil
}

func (c *collector) nextCut(ctx context.Context) (*guestpb.NextCutResponse, error) {
	c.request.Head = c.box.Head
	timeout := guestapi.CallTimeout // a microVM may have to walk its files
	if c.box.Isolation == sandbox.GVisor {
		timeout = nextCutTimeout
	}
	next, err := guestapi.Within(ctx, timeout, func(ctx context.Context) (*guestpb.NextCutResponse, error) {
		return c.guest.Steps.NextCut(ctx, c.request)
	})
	c.request.SameAsHead = ""
	c.request.Restart = false
	return next, err
}

// collect stores a cut, or prepares the request that tells the guest why it was not stored.
func (c *collector) collect(ctx context.Context, cut *guestpb.Cut) error {
	snap, manifest, err := c.draftCut(ctx, cut)
	if err != nil {
		return err
	}
	err = c.store(ctx, cut, snap, manifest)

	hopeless := errors.Is(err, snapshot.ErrUnusableBase) ||
		errdefs.Is(err, errdefs.TooLarge, errdefs.Internal)
	switch {
	case errors.Is(err, snapshots.ErrUnchanged):
		c.request.SameAsHead = snap.ID
		return nil
	case errors.Is(err, database.ErrParentGone): // the head was pending, and has been abandoned
		c.box, err = c.reloaded(ctx)
		return err
	case hopeless && !c.restarted:
		c.restarted = true
		c.request.Restart = true
		return nil
	}
	return err
}

// reloaded returns the newest record, or with an error the record that the operation has.
func (c *collector) reloaded(ctx context.Context) (*sandbox.Sandbox, error) {
	box, err := c.Sandboxes.Load(ctx, c.box.Team, c.box.ID)
	if err != nil {
		return c.box, err
	}
	if box.Epoch != c.box.Epoch {
		return c.box, box.ConflictError()
	}
	return box, nil
}

func (c *collector) draftCut(ctx context.Context, cut *guestpb.Cut) (*sandbox.Snapshot, *snapshotpb.Manifest, error) {
	snap, manifest, err := c.draftPending(snapshotOptions{reason: sandbox.BeforeStep})
	if err != nil {
		return nil, nil, err
	}
	age := min(max(cut.GetAge().AsDuration(), 0), snap.CreatedAt.Sub(c.box.CreatedAt))
	snap.CreatedAt = snap.CreatedAt.Add(-age).Truncate(time.Microsecond)
	if err := c.keepAfterParent(ctx, snap); err != nil {
		return nil, nil, err
	}

	if snap.Steps, err = c.Snapshots.ReadSteps(ctx, c.box, cut, snap.CreatedAt); err != nil {
		return nil, nil, err
	}
	if len(snap.Steps) > 0 {
		snap.Reason = sandbox.AfterStep
	}
	return snap, manifest, nil
}

// keepAfterParent moves a snapshot's time forward if need be, since the times give the order of a sandbox's snapshots.
func (op *operation) keepAfterParent(ctx context.Context, snap *sandbox.Snapshot) error {
	var earliest time.Time
	if op.box.Rewind != nil {
		earliest = op.box.Rewind.At
	}
	if snap.Parent != "" {
		parent, err := op.DB.Snapshot(ctx, snap.Team, snap.Parent)
		if err != nil {
			return fmt.Errorf("read the record of the sandbox's newest snapshot: %w", err)
		}
		if parent.CreatedAt.After(earliest) {
			earliest = parent.CreatedAt
		}
	}
	if !snap.CreatedAt.After(earliest) {
		snap.CreatedAt = earliest.Add(time.Microsecond)
	}
	return nil
}

// store copies a cut out of the guest, and makes it the head.
func (c *collector) store(
	ctx context.Context, cut *guestpb.Cut, snap *sandbox.Snapshot, manifest *snapshotpb.Manifest,
) error {
	capture, err := c.Snapshots.NewCapture(ctx, snap.ID)
	if err != nil {
		return err
	}
	defer capture.Close()

	stream, err := c.guest.ReadCut(ctx, cut.GetNumber(), snap.ID, guestapi.MaxLayerSize(c.box.Resources.Disk))
	if err != nil {
		return err
	}
	defer stream.Close()
	size, err := capture.WriteLayer(ctx, stream)
	if err != nil {
		return err
	}
	if c.pending || size > maxStoredAtOnce || c.box.HeadPending {
		// The guest forgets a cut once it is the head, so a fault that showed only later would lose the cut's steps.
		if err := capture.CheckLayer(); err != nil {
			return err
		}
		return c.commitPending(ctx, capture, snap, manifest, database.ChangeSet{})
	}

	upload, err := c.Snapshots.Upload(ctx, snap, manifest)
	if err != nil {
		return err
	}
	defer upload.Close()
	noOtherChange := func(*sandbox.Sandbox) ([]*audit.Event, error) { return nil, nil }
	return c.commitSnapshot(ctx, &stagedSnapshot{snap: snap, upload: upload}, noOtherChange)
}
