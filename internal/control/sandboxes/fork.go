package sandboxes

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// MaxForks is how many children one fork makes at most.
const MaxForks = 100

// settleDelay lets the children run their first commands before their files are hashed.
const settleDelay = 200 * time.Millisecond

// ForkRequest describes the children. Every field is optional.
type ForkRequest struct {
	Count int
	// TTL replaces the parent's deadline, and Labels are laid over the parent's.
	TTL    *time.Duration
	Labels map[string]string
	// Exposed keeps the parent's ingress public, if it is.
	Exposed bool
	// Snapshot is a point of the parent's past, in place of now.
	Snapshot string
}

// Fork returns running copies of a sandbox, all of them or none. Those of a running parent come from a
// checkpoint that never leaves the host, whose files are stored a moment later. A paused parent is not woken.
func (s *Service) Fork(ctx context.Context, t Target, req ForkRequest) ([]*sandbox.Sandbox, error) {
	req.Count = cmp.Or(req.Count, 1)
	if req.Count < 1 || req.Count > MaxForks {
		return nil, errdefs.New(errdefs.Invalid, "the count is %d", req.Count).WithHint("choose from 1 to %d", MaxForks)
	}
	id := idempotency.ID(ctx, ids.Snapshot)
	childIDs := make([]string, req.Count)
	for i := range childIDs {
		childIDs[i] = ids.Derive(ids.Sandbox, fmt.Sprint(id, " ", i))
	}
	madeEarlier := false
	_, err := s.request(ctx, t, apikey.Manage, func(ctx context.Context, st *step) error {
		_, err := s.Store.Sandbox(ctx, st.box.Team, childIDs[0])
		if !errors.Is(err, database.ErrNotFound) {
			madeEarlier = true
			return err
		}
		return st.makeChildren(ctx, t.Caller, req, id, childIDs)
	})
	if err != nil {
		return nil, err
	}
	return s.awaitChildren(ctx, t.Caller.Team, childIDs, madeEarlier)
}

// makeChildren records all the children of a fork in one write. id is for the snapshot of a parent that runs.
func (st *step) makeChildren(ctx context.Context, caller *apikey.Key, req ForkRequest, id string, childIDs []string) error {
	origin := id
	children := make([]*sandbox.Sandbox, len(childIDs))
	describe := func(parent *sandbox.Sandbox) error {
		for i, childID := range childIDs {
			child, err := req.child(caller, parent, childID, origin)
			if err != nil {
				return err
			}
			children[i] = child
		}
		return nil
	}
	if err := describe(st.box); err != nil {
		return err
	}
	if err := st.Planner.Apply(ctx, caller, new(*st.box), network.Change{}); err != nil {
		return err
	}
	if err := st.roomFor(len(children)); err != nil {
		return err
	}
	if err := st.mayStart(ctx, st.box); err != nil {
		return err
	}
	if err := st.Store.CheckQuotas(ctx, children[0], len(children)); err != nil {
		return err
	}

	var stored *sandbox.Snapshot
	var err error
	memory := true
	switch {
	case req.Snapshot != "":
		stored, err = st.target(ctx, RewindRequest{Snapshot: req.Snapshot}, time.Time{})
	case st.box.State == sandbox.Paused:
		stored, memory, err = st.pausedState(ctx)
	case st.box.State == sandbox.Failed:
		return errFailed(st.box)
	default:
		return st.fork(ctx, id, children, describe)
	}
	if err != nil {
		return err
	}
	origin = stored.ID
	if err := describe(st.box); err != nil {
		return err
	}
	return st.forkFrom(ctx, stored, !memory, children, describe)
}

// roomFor refuses at once what the commit would refuse after all the work.
func (s *Service) roomFor(n int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.keepers)+n > s.MaxSandboxes {
		return s.errFull()
	}
	return nil
}

// child has its parent's settings and rules, and an identity and tokens of its own.
func (r ForkRequest) child(caller *apikey.Key, parent *sandbox.Sandbox, id, snapshot string) (*sandbox.Sandbox, error) {
	box := new(*parent)
	box.ID = id
	box.Name = ""
	box.State = sandbox.Starting
	box.Epoch = 1
	box.Version = 1
	box.Claimed = false
	box.CreatedAt = database.Now()
	box.History = sandbox.History{Lineage: parent.Lineage, Parent: parent.ID, Origin: snapshot, Head: snapshot}
	box.Key = caller.ID
	box.Failure = nil
	box.Labels = map[string]string{}
	box.Ports = nil
	box.GPU = ""
	maps.Copy(box.Labels, parent.Labels)
	maps.Copy(box.Labels, r.Labels)
	if parent.Ingress != nil && !r.Exposed {
		box.Ingress = new(*parent.Ingress)
		box.Ingress.Public = false
	}
	if parent.Renewal != nil {
		box.Renewal = new(*parent.Renewal)
		box.BeginTerm(database.Now()) // the child runs, even if its parent is between two terms
	}
	for _, port := range parent.Ports {
		box.Ports = append(box.Ports, sandbox.Port{Number: port.Number, Nonce: rand.Text()})
	}
	return box, Change{TTL: r.TTL}.apply(box)
}

func (st *step) fork(ctx context.Context, id string, children []*sandbox.Sandbox, describe func(parent *sandbox.Sandbox) error) (err error) {
	began := time.Now()
	snap, m, err := st.draft(ctx, taking{id: id, reason: sandbox.ForFork})
	if err != nil {
		return err
	}
	capture, err := st.Snapshots.NewCapture(ctx, id)
	if err != nil {
		return err
	}
	defer func() {
		if err == nil {
			st.working.Go(capture.Close) // freeing a large checkpoint takes time
		} else {
			capture.Close() // a retry needs the same folder
		}
	}()
	branches := &volumes.Fork{}
	defer func() {
		if err != nil && !errors.Is(err, database.ErrCommitUnknown) { // branches that get no record are removed later
			st.Volumes.Abandon(branches)
		}
	}()
	runners, err := st.copies(ctx, len(children), id, sync.OnceValues(func() (*captured, error) {
		c, err := st.captureForFork(ctx, snap, children)
		branches = c.volumes
		return c, err
	}))
	if err != nil {
		return wordStart(st.explain(ctx, err))
	}
	// The parent is read again, so that a rule which has been withdrawn meanwhile is not handed down.
	parent, err := st.find(ctx, st.box.Team, st.box.ID)
	if err == nil {
		err = describe(parent)
	}
	if err == nil {
		w := database.ChangeSet{Snapshot: snap, Volumes: branches.Records, Insert: children, MaxLive: st.MaxSandboxes}
		for i, child := range children {
			child.Runner = runners[i]
			child.Mounts = branches.Mounts[i]
			w.Events = append(w.Events, creation(ctx, child))
		}
		err = capture.Defer(ctx, snap, m, func() error { return st.insert(ctx, w, began) })
	}
	if err != nil {
		st.discard(err, runners...)
		return err
	}
	st.working.Go(func() {
		time.Sleep(settleDelay)
		if _, err := st.Snapshots.Settle(st.lifetime, snap); err != nil && st.lifetime.Err() == nil && !errdefs.Is(err, errdefs.SnapshotNotFound) {
			slog.Warn("cannot store the files of a fork yet", "snapshot", id, "error", err)
		}
	})
	return nil
}

// captured is a parent as its children get it.
type captured struct {
	*snapshotpb.Checkpoint

	volumes *volumes.Fork
}

func (st *step) captureForFork(ctx context.Context, snap *sandbox.Snapshot, children []*sandbox.Sandbox) (c *captured, err error) {
	c = &captured{volumes: &volumes.Fork{}}
	if c.Checkpoint, err = st.capture(ctx, snap, &runnerpb.CaptureRequest{Base: snap.Parent, Memory: true, Branch: volumes.Writable(st.box)}); err != nil {
		return c, err
	}
	ids := make([]string, len(children))
	for i, child := range children {
		ids[i] = child.ID
	}
	c.volumes, err = st.Volumes.Fork(ctx, st.box, snap.ID, ids)
	snap.Volumes = c.volumes.Versions
	return c, err
}

// copies returns n prepared runners, or none. The first are launched while the checkpoint is still being written.
func (st *step) copies(ctx context.Context, n int, capture string, checkpoint func() (*captured, error)) ([]string, error) {
	t, err := st.templateOf(st.box)
	if err != nil {
		return nil, err
	}
	runners := make([]string, n)
	shape := st.box.Resources
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(st.Fleet.AtOnce() / 2)
	start := func(i int, runtime string) error {
		runners[i] = ids.New(ids.Runner)
		spec := specOf(st.box, runners[i])
		spec.Runtime = runtime
		return st.Fleet.RestoreWhen(ctx, spec, func() (*runnerpb.StartRequest, error) {
			c, err := checkpoint()
			if err != nil {
				return nil, err
			}
			req := runner.StartRequest(t, shape)
			req.Restore = restoreOf(capture, c.Checkpoint)
			req.Volumes = c.volumes.Attached[i]
			return req, st.Fleet.Admit(ctx, shape)
		})
	}
	for i := range n {
		group.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			err := start(i, "")
			if c, _ := checkpoint(); errdefs.Is(err, errdefs.Incompatible) { // the parent was started by an earlier release, or another monitor
				err = start(i, c.GetRuntime())
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		st.discard(err, runners...)
		return nil, err
	}
	return runners, nil
}

// discard removes the runners that were prepared for a write which failed with cause. If that write may have been
// made all the same, they are removed later, and only if no sandbox turns out to have them.
func (s *Service) discard(cause error, runners ...string) {
	for _, id := range runners {
		switch {
		case id == "":
		case errors.Is(cause, database.ErrCommitUnknown):
			s.Fleet.Disown(id)
		default:
			s.Fleet.Discard(id)
		}
	}
}

// insert records sandboxes whose runners have been prepared, and hands them to keepers.
func (s *Service) insert(ctx context.Context, w database.ChangeSet, began time.Time) error {
	defer s.deadlineChanged()
	return s.admit(ctx, w.Insert[0].Team, func() error {
		for _, box := range w.Insert {
			box.OwnerReplica = s.Replicas.ID
		}
		err := s.Store.Commit(ctx, w)
		s.doubt(err, w.Insert...)
		for i := 0; i < len(w.Insert) && err == nil; i++ {
			s.keep(ctx, *w.Insert[i], func(ctx context.Context, k *keeper) error { return k.resume(ctx, began) })
		}
		return err
	})
}
