package sandboxes

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/audit"
	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/once"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/ident"
	"github.com/paddock-run/paddock/internal/keys"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/store"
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
// If the snapshot cannot be started, or the present cannot be saved, the sandbox runs on as it was.
func (s *Service) Rewind(ctx context.Context, t Target, req RewindRequest) (*Rewound, error) {
	id, at := once.ID(ctx, ident.Snapshot), time.Now().Add(-req.Ago)
	box, err := s.request(ctx, t, keys.Manage, func(ctx context.Context, st *step) error {
		if done := st.box.Rewind; done != nil && done.Request == id {
			if st.box.State == sandbox.Paused && st.box.Head == done.Snapshot && !once.Done(ctx) {
				return st.wake(ctx, waking{reason: "rewound", ResumeRequest: ResumeRequest{FilesOnly: req.FilesOnly}})
			}
			return nil
		} else if _, err := s.Store.Snapshot(ctx, st.box.Team, id); err == nil || once.Done(ctx) {
			return fault.New(fault.Conflict, "this rewind has been made, and another since").Next("see `paddock show`")
		}
		target, err := st.target(ctx, req, at)
		if err != nil {
			return err
		}
		return st.rewind(ctx, id, target, req.FilesOnly)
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
		return nil, fault.New(fault.Invalid, "a rewind needs a snapshot, a turn or a time ago, and only one").Next("see the snapshots with `paddock snapshot ls`")
	}
	if req.Snapshot != "" {
		snap, err = st.Snapshots.Find(ctx, st.box.Team, req.Snapshot)
	} else {
		snap, err = st.Snapshots.At(ctx, st.box, at)
	}
	if err == nil && snap.Lineage != st.box.Lineage {
		err = fault.New(fault.Invalid, "the snapshot %s is not of this sandbox or its kin", snap.ID).Next("start from it with `paddock create --from %s`", snap.ID)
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
	switch was := snap.Shape; {
	case !snap.HasMemory() || filesOnly:
	case snap.Isolation != box.Isolation:
		return fault.New(fault.Invalid, "the memory of the checkpoint %s runs only under %s, and the sandbox's isolation is %s", snap.ID, snap.Isolation, box.Isolation).
			Next("take its files alone with --files-only")
	case !sameLayout(snap, box):
		return fault.New(fault.Invalid, "the processes of the checkpoint %s need volumes where it had them, and nowhere else: %q", snap.ID, snap.Layout).
			Next("give each with --volume, or take its files alone with --files-only")
	case was != box.Shape:
		return fault.New(fault.Invalid, "the checkpoint %s fits only its own size: %g CPUs, %s of memory, %s of disk and %d processes",
			snap.ID, was.CPUs, sandbox.Bytes(was.Memory), sandbox.Bytes(was.Disk), was.Processes).Next("keep to that, or take its files alone with --files-only")
	}
	return nil
}

// rewind is a pause that leaves the target as the head, and then a resume. So a crash in between loses nothing.
func (st *step) rewind(ctx context.Context, id string, target *sandbox.Snapshot, filesOnly bool) (err error) {
	// The past is made ready while the present is being saved.
	var p *prepared
	preparing, cancel := context.WithCancel(ctx)
	before := new(*st.box)
	await := sync.OnceValue(func() (err error) {
		if len(volumes.Writable(before)) == 0 { // else the present must let go of them first
			p, err = st.prepare(preparing, before, target, filesOnly)
		}
		return err
	})
	go await() //nolint:errcheck // it is asked again
	turn := func(box *sandbox.Sandbox) (*audit.Event, error) {
		if err := await(); err != nil {
			return nil, err
		}
		box.Undo, box.Head, box.Timeline, box.State, box.Failure = box.Head, target.ID, box.Epoch+1, sandbox.Paused, nil
		memory := target.HasMemory() && !filesOnly && (p == nil || p.memory)
		box.Rewind = &sandbox.Rewind{Request: id, Snapshot: target.ID, From: target.CreatedAt, At: store.Now(), Memory: memory}
		return event(ctx, box, audit.SandboxRewind, audit.Details{"snapshot": target.ID, "undo": box.Undo, "memory": memory}), nil
	}
	defer st.freeze(ctx)()
	if st.box.State == sandbox.Running {
		err = st.stop(ctx, nil, taking{id: id, reason: sandbox.ForRewind, memory: true, rewoundTo: target.ID, also: turn})
	} else {
		err = st.write(ctx, store.Write{}, turn)
	}
	if cancel(); err == nil {
		return st.wake(ctx, waking{reason: "rewound", ready: p, ResumeRequest: ResumeRequest{FilesOnly: filesOnly}})
	}
	if await() == nil && p != nil {
		st.Fleet.Discard(p.runner)
	}
	if errors.Is(err, store.ErrNotFound) {
		return snapshots.ErrNotFound(target.ID)
	}
	return err
}
