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

	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/once"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/ident"
	"github.com/paddock-run/paddock/internal/keys"
	"github.com/paddock-run/paddock/internal/runner"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/store"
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

// Fork returns running copies of a sandbox, all of them or none. They come from a
// checkpoint that never leaves the host. Its files are stored a moment later, and make them durable.
func (s *Service) Fork(ctx context.Context, t Target, req ForkRequest) ([]*sandbox.Sandbox, error) {
	if req.Count = cmp.Or(req.Count, 1); req.Count < 1 || req.Count > MaxForks {
		return nil, fault.New(fault.Invalid, "the count is %d", req.Count).Next("choose from 1 to %d", MaxForks)
	}
	id, children := once.ID(ctx, ident.Snapshot), make([]*sandbox.Sandbox, req.Count)
	childID := func(i int) string { return ident.Derive(ident.Sandbox, fmt.Sprint(id, " ", i)) }
	_, err := s.request(ctx, t, keys.Manage, func(ctx context.Context, st *step) error {
		if _, err := s.Store.Sandbox(ctx, st.box.Team, childID(0)); !errors.Is(err, store.ErrNotFound) {
			return err // an earlier try made them
		}
		origin, past := id, (*sandbox.Snapshot)(nil)
		if req.Snapshot != "" {
			var err error
			if past, err = st.target(ctx, RewindRequest{Snapshot: req.Snapshot}, time.Time{}); err != nil {
				return err
			}
			origin = past.ID
		}
		describe := func(parent *sandbox.Sandbox) (err error) {
			for i := 0; i < len(children) && err == nil; i++ {
				children[i], err = req.child(t.Caller, parent, childID(i), origin)
			}
			return err
		}
		if err := cmp.Or(describe(st.box), s.Planner.Apply(ctx, t.Caller, new(*st.box), network.Change{}), s.roomFor(req.Count), s.mayStart(ctx, st.box)); err != nil {
			return err
		}
		if err := s.Store.CheckQuotas(ctx, children[0], req.Count); err != nil {
			return err
		} else if past != nil {
			return st.forkFrom(ctx, past, false, children, describe)
		} else if err := st.run(ctx); err != nil {
			return err
		}
		return st.fork(ctx, id, children, describe)
	})
	for i := 0; i < len(children) && err == nil; i++ {
		children[i], err = s.awaitRunning(ctx, &sandbox.Sandbox{ID: childID(i), Team: t.Caller.Team, State: sandbox.Starting})
	}
	return children, err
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
func (r ForkRequest) child(caller *keys.Key, parent *sandbox.Sandbox, id, snapshot string) (*sandbox.Sandbox, error) {
	box := new(*parent)
	box.ID, box.Name, box.State, box.Epoch, box.Version, box.Claimed, box.CreatedAt = id, "", sandbox.Starting, 1, 1, false, store.Now()
	box.History = sandbox.History{Lineage: parent.Lineage, Parent: parent.ID, Origin: snapshot, Head: snapshot}
	box.Key, box.Failure, box.Labels, box.Ports, box.GPU = caller.ID, nil, map[string]string{}, nil, ""
	maps.Copy(box.Labels, parent.Labels)
	maps.Copy(box.Labels, r.Labels)
	if parent.Ingress != nil && !r.Exposed {
		box.Ingress = new(*parent.Ingress)
		box.Ingress.Public = false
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
		if err != nil {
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
		w := store.Write{Snapshot: snap, Volumes: branches.Records, Insert: children, Limit: st.MaxSandboxes}
		for i, child := range children {
			child.Runner, child.Mounts = runners[i], branches.Mounts[i]
			w.Events = append(w.Events, creation(ctx, child))
		}
		err = capture.Defer(ctx, snap, m, func() error { return st.insert(ctx, w, began) })
	}
	if err != nil {
		st.discard(runners)
		return err
	}
	st.working.Go(func() {
		time.Sleep(settleDelay)
		if _, err := st.Snapshots.Settle(st.lifetime, snap); err != nil && st.lifetime.Err() == nil && !fault.Is(err, fault.SnapshotNotFound) {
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
	runners, shape := make([]string, n), st.box.Shape
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(st.Fleet.AtOnce() / 2)
	start := func(i int, runtime string) error {
		runners[i] = ident.New(ident.Runner)
		spec := specOf(st.box, runners[i])
		spec.Runtime = runtime
		return st.Fleet.RestoreWhen(ctx, spec, func() (*runnerpb.StartRequest, error) {
			c, err := checkpoint()
			if err != nil {
				return nil, err
			}
			req := runner.StartRequest(t, shape)
			req.Restore, req.Volumes = restoreOf(capture, c.Checkpoint), c.volumes.Attached[i]
			return req, st.Fleet.Admit(ctx, shape)
		})
	}
	for i := range n {
		group.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			err := start(i, "")
			if c, _ := checkpoint(); fault.Is(err, fault.Incompatible) { // the parent was started by an earlier release, or another monitor
				err = start(i, c.GetRuntime())
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		st.discard(runners)
		return nil, err
	}
	return runners, nil
}

func (s *Service) discard(runners []string) {
	for _, id := range runners {
		if id != "" {
			s.Fleet.Discard(id)
		}
	}
}

// insert records sandboxes whose runners have been prepared, and hands them to keepers.
func (s *Service) insert(ctx context.Context, w store.Write, began time.Time) error {
	defer s.deadlineChanged()
	return s.admit(ctx, w.Insert[0].Team, func() error {
		for _, box := range w.Insert {
			box.Keeper = s.Replicas.ID
		}
		err := s.Store.Commit(ctx, w)
		s.doubt(err, w.Insert...)
		for i := 0; i < len(w.Insert) && err == nil; i++ {
			s.keep(ctx, *w.Insert[i], func(ctx context.Context, k *keeper) error { return k.resume(ctx, began) })
		}
		return err
	})
}
