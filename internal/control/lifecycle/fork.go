package lifecycle

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// MaxForks is how many children one fork makes at most.
const MaxForks = 100

// ForkRequest describes the children of a fork. Every field is optional.
type ForkRequest struct {
	Count int
	// Name is the name of an only child. Several children are named Name-1, Name-2 and so on.
	Name string
	// Numbered adds the number to the name of an only child too.
	Numbered bool
	// TTL replaces the parent's deadline.
	TTL *time.Duration
	// Labels are laid over the parent's.
	Labels map[string]string
	// Exposed keeps the children's ingress public, if the parent's is.
	Exposed bool
	// Snapshot is a point in the parent's past to fork from, in place of the present.
	Snapshot string
}

// Fork returns running copies of a sandbox, all of them or none. The children of a running parent start from a
// checkpoint that never leaves the host, and whose files are stored a moment later. A paused parent is not woken.
func (s *Service) Fork(ctx context.Context, target sandboxes.Target, req ForkRequest) ([]*sandbox.Sandbox, error) {
	req.Count = cmp.Or(req.Count, 1)
	if req.Count < 1 || req.Count > MaxForks {
		return nil, errdefs.New(errdefs.Invalid, "the count is %d", req.Count).
			WithHint("choose from 1 to %d", MaxForks)
	}
	// A retry derives the same IDs, and so finds the children that an earlier try made.
	snapshotID := idempotency.ID(ctx, ids.Snapshot)
	childIDs := make([]string, req.Count)
	for i := range childIDs {
		childIDs[i] = ids.Derive(ids.Sandbox, fmt.Sprint(snapshotID, " ", i))
	}
	names, err := req.names()
	if err != nil {
		return nil, err
	}
	children := childSpec{
		ids:   childIDs,
		names: names,
		newChild: func(parent *sandbox.Sandbox, id, origin string) (*sandbox.Sandbox, error) {
			return req.newChild(target.Caller, parent, id, origin)
		},
	}

	madeEarlier := false
	_, err = s.run(ctx, target, apikey.Manage, func(ctx context.Context, op *operation) error {
		_, err := s.DB.Sandbox(ctx, op.box.Team, childIDs[0])
		if !errors.Is(err, database.ErrNotFound) {
			madeEarlier = true
			return err
		}
		if err := op.validateFork(ctx, target.Caller, children, snapshotID); err != nil {
			return err
		}
		err = op.fork(ctx, req, children, snapshotID)
		if errors.Is(err, database.ErrExists) { // another call may have taken a name meanwhile
			if err := op.checkNamesFree(ctx, names); err != nil {
				return err
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.awaitChildren(ctx, target.Caller.Team, childIDs, madeEarlier)
}

// names returns the children's names in order, or nil if they get none.
func (r ForkRequest) names() ([]string, error) {
	if r.Name == "" {
		return nil, nil
	}
	names := make([]string, r.Count)
	for i := range names {
		names[i] = r.Name
		if r.Count > 1 || r.Numbered {
			names[i] = fmt.Sprintf("%s-%d", r.Name, i+1)
		}
		if err := sandbox.ValidateName("sandbox", names[i]); err != nil {
			return nil, err
		}
	}
	return names, nil
}

func (op *operation) checkNamesFree(ctx context.Context, names []string) error {
	for _, name := range names {
		_, err := op.DB.SandboxByName(ctx, op.box.Team, name)
		if err == nil {
			return errdefs.New(errdefs.Conflict, "another sandbox is named %q", name).
				WithHint("choose another name, or delete or rename that sandbox")
		}
		if !errors.Is(err, database.ErrNotFound) {
			return fmt.Errorf("look for a sandbox named %q: %w", name, err)
		}
	}
	return nil
}

// newChild returns a record with its parent's settings and rules, and with an identity and tokens of its own.
func (r ForkRequest) newChild(
	caller *apikey.Key, parent *sandbox.Sandbox, id, origin string,
) (*sandbox.Sandbox, error) {
	child := parent.Child(id, origin)
	child.CreatedAt = database.Now()
	child.Key = caller.ID
	child.Labels = map[string]string{}
	maps.Copy(child.Labels, parent.Labels)
	maps.Copy(child.Labels, r.Labels)
	if parent.Ingress != nil && !r.Exposed {
		child.Ingress = new(*parent.Ingress)
		child.Ingress.Public = false
	}
	if parent.Renewal != nil {
		child.Renewal = new(*parent.Renewal)
		child.BeginTerm(database.Now()) // the child runs, even if its parent is between two terms
	}
	for _, port := range parent.Ports {
		child.Ports = append(child.Ports, sandbox.Port{Number: port.Number, Nonce: rand.Text()})
	}
	return child, Change{TTL: r.TTL}.apply(child)
}

// childSpec says how to make the records of children from the record of their parent.
type childSpec struct {
	ids []string
	// names is nil if the children get no names.
	names    []string
	newChild func(parent *sandbox.Sandbox, id, origin string) (*sandbox.Sandbox, error)
}

// records returns the children of a parent, which start from the snapshot origin.
func (c childSpec) records(parent *sandbox.Sandbox, origin string) ([]*sandbox.Sandbox, error) {
	children := make([]*sandbox.Sandbox, len(c.ids))
	for i, id := range c.ids {
		child, err := c.newChild(parent, id, origin)
		if err != nil {
			return nil, err
		}
		if c.names != nil {
			child.Name = c.names[i]
		}
		children[i] = child
	}
	return children, nil
}

// validateFork refuses, before the parent is frozen, a fork that the final write would refuse.
func (op *operation) validateFork(ctx context.Context, caller *apikey.Key, spec childSpec, origin string) error {
	children, err := spec.records(op.box, origin)
	if err != nil {
		return err
	}
	if err := op.checkNamesFree(ctx, spec.names); err != nil {
		return err
	}
	// The children get the parent's rules, so those must be within the caller's ceiling.
	if err := op.Planner.Apply(ctx, caller, new(*op.box), network.Change{}); err != nil {
		return err
	}
	if err := op.checkRoom(len(children)); err != nil {
		return err
	}
	if err := op.checkIsolationAvailable(ctx, op.box); err != nil {
		return err
	}
	return op.DB.CheckQuotas(ctx, children[0], len(children))
}

// fork records all the children in one write. snapshotID is used only if the parent has to be captured.
func (op *operation) fork(ctx context.Context, req ForkRequest, spec childSpec, snapshotID string) error {
	switch {
	case req.Snapshot != "":
		snap, err := op.findPast(ctx, RewindRequest{Snapshot: req.Snapshot}, time.Time{})
		if err != nil {
			return err
		}
		if snap.AtStep() && len(volumes.Writable(op.box)) > 0 {
			return errdefs.New(errdefs.Conflict, "the snapshot %s is of a step, and so lacks the sandbox's volumes", snap.ID).
				WithHint("fork from a snapshot of another kind; see `paddock snapshot ls %s`", op.box.ID)
		}
		return op.forkStored(ctx, spec, snap, false)
	case op.box.State == sandbox.Paused:
		snap, withMemory, err := op.pausedState(ctx)
		if err != nil {
			return err
		}
		return op.forkStored(ctx, spec, snap, !withMemory)
	case op.box.State == sandbox.Failed:
		return sandboxes.FailedError(op.box)
	}
	err := op.forkRunning(ctx, spec, snapshotID)
	if !errors.Is(err, database.ErrParentGone) {
		return err
	}
	// The head was pending and has been abandoned, so the parent must send its changes since an earlier snapshot.
	if err := op.stabilize(ctx); err != nil {
		return err
	}
	return op.fork(ctx, req, spec, snapshotID)
}

// forkRunning starts children from the present state of a running parent.
func (op *operation) forkRunning(ctx context.Context, spec childSpec, snapshotID string) error {
	requestedAt := time.Now()
	if err := op.collectBeforeCapture(ctx, true); err != nil {
		return err
	}
	children, err := spec.records(op.box, snapshotID)
	if err != nil {
		return err
	}
	snap, manifest, err := op.draftPending(snapshotOptions{id: snapshotID, reason: sandbox.ForFork})
	if err != nil {
		return err
	}
	capture, err := op.Snapshots.NewCapture(ctx, snapshotID)
	if err != nil {
		return err
	}
	parent, err := op.captureParent(ctx, snap, spec.ids)
	if err != nil {
		capture.Close()
		return err
	}

	allPrepared := false
	record := func(ctx context.Context, prepared []*preparedRunner) ([]*sandbox.Sandbox, error) {
		allPrepared = true
		if err := parent.awaitSteps(); err != nil {
			return nil, err
		}
		captured, _ := parent.await() // no runner would have been prepared after an error
		children, err := op.finalRecords(ctx, spec, snap.ID, captured.branches.Mounts)
		if err != nil {
			return nil, err
		}
		// The write that marks the children as running is synced, and covers this one.
		changes := database.ChangeSet{Volumes: captured.branches.Records, Provisional: true}
		op.addInsertion(ctx, &changes, children, prepared)
		return children, op.commitPending(ctx, capture, snap, manifest, changes)
	}
	err = op.start(ctx, startPlan{boxes: children, from: parent, requestedAt: requestedAt, record: record})

	_ = parent.awaitSteps() // the capture must be over before it is cleaned up
	captured, _ := parent.await()
	// If a write of unknown outcome was not made after all, a sweep removes the branches.
	if err != nil && !errors.Is(err, database.ErrCommitUnknown) {
		op.Volumes.Abandon(captured.branches)
	}
	if err != nil {
		capture.Close() // at once, because a retry needs the same directory
		if allPrepared {
			return err
		}
		return wrapStartError(op.blameDeath(ctx, err))
	}
	op.work.Go(capture.Close) // freeing a large checkpoint takes time
	return nil
}

// forkStored starts children from a stored snapshot. The parent is not woken.
func (op *operation) forkStored(ctx context.Context, spec childSpec, snap *sandbox.Snapshot, filesOnly bool) error {
	children, err := spec.records(op.box, snap.ID)
	if err != nil {
		return err
	}
	from := branchingSource{
		snapshotSource: snapshotSource{Service: op.Service, snapshot: snap, filesOnly: filesOnly},
		mounts:         make([][]sandbox.Mount, len(children)),
	}
	record := func(ctx context.Context, prepared []*preparedRunner) ([]*sandbox.Sandbox, error) {
		children, err := op.finalRecords(ctx, spec, snap.ID, from.mounts)
		if err != nil {
			return nil, err
		}
		return op.insert(ctx, children, prepared, database.ChangeSet{})
	}
	err = op.start(ctx, startPlan{boxes: children, from: from, requestedAt: time.Now(), record: record})
	if err == nil {
		return nil
	}
	for i, child := range children {
		op.Volumes.DeleteBranches(ctx, child, from.mounts[i])
	}
	if errors.Is(err, database.ErrNotFound) {
		return snapshots.NotFoundError(snap.ID)
	}
	return err
}

// branchingSource is a snapshotSource that first gives each child its own copies of the snapshot's writable volumes.
type branchingSource struct {
	snapshotSource

	// mounts has the mounts of each child, once prepare has branched them.
	mounts [][]sandbox.Mount
}

func (b branchingSource) prepare(ctx context.Context, index int, child *sandbox.Sandbox) (*preparedRunner, error) {
	mounts, err := b.Volumes.BranchAt(ctx, child, b.snapshot.Volumes)
	b.mounts[index] = mounts // even after an error, so that the branches already made are removed
	if err != nil {
		return nil, err
	}
	child.Mounts = mounts
	return b.restore(ctx, child)
}

// finalRecords reads the parent again just before the children are written, so that a rule which has been withdrawn in
// the meantime is not handed down.
func (op *operation) finalRecords(
	ctx context.Context, spec childSpec, origin string, mounts [][]sandbox.Mount,
) ([]*sandbox.Sandbox, error) {
	parent, err := op.Sandboxes.Load(ctx, op.box.Team, op.box.ID)
	if err != nil {
		return nil, err
	}
	children, err := spec.records(parent, origin)
	if err != nil {
		return nil, err
	}
	for i, child := range children {
		child.Mounts = mounts[i]
	}
	return children, nil
}
