package sandboxes

import (
	"cmp"
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/audit"
	"github.com/paddock-run/paddock/internal/control/once"
	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/ident"
	"github.com/paddock-run/paddock/internal/keys"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/store"
)

// ResumeRequest describes a resume. Every field is optional.
type ResumeRequest struct {
	// TTL sets the lifetime, counted from now. Zero removes it.
	TTL       *time.Duration
	FilesOnly bool
	// AtLeast keeps the TTL from shortening the lifetime of a sandbox that runs.
	AtLeast bool
}

// Resume returns a running sandbox. One that has failed goes back to its newest snapshot. If it fails, the sandbox is as it was.
func (s *Service) Resume(ctx context.Context, t Target, req ResumeRequest) (*sandbox.Sandbox, error) {
	defer s.deadlineChanged()
	return s.request(ctx, t, keys.Manage, func(ctx context.Context, st *step) error {
		switch {
		case once.Done(ctx):
			return nil
		case st.box.State == sandbox.Failed && st.box.Ephemeral:
			return errFailed(st.box)
		case st.box.State != sandbox.Running:
			return st.wake(ctx, waking{ResumeRequest: req, reason: "requested"})
		case req.TTL == nil, req.AtLeast && !st.box.Expired(time.Now().Add(*req.TTL)):
			return nil
		}
		return st.write(ctx, store.Write{}, func(box *sandbox.Sandbox) (*audit.Event, error) {
			err := Change{TTL: req.TTL}.apply(box)
			return event(ctx, box, audit.SandboxUpdate, audit.Details{"expires_at": optional(box.ExpiresAt)}), err
		})
	})
}

// run makes sure that the sandbox is running, as any call to it does.
func (st *step) run(ctx context.Context) error {
	switch st.box.State {
	case sandbox.Failed:
		return errFailed(st.box)
	case sandbox.Paused:
		if st.box.Resting() && st.box.Lease.Manual {
			return fault.New(fault.SandboxPaused, "the sandbox is paused, and was made not to wake by itself").Next("wake it with `paddock resume`")
		}
		return st.wake(ctx, waking{reason: "called"})
	default:
		return nil
	}
}

// waking describes the start of a sandbox that is paused or has failed.
type waking struct {
	ResumeRequest

	reason string
	// ready, if set, has been prepared from the head.
	ready *prepared
}

// wake is the one way back to running: for a resume, a rewind and a recovery alike.
func (st *step) wake(ctx context.Context, w waking) error {
	defer st.deadlineChanged()
	began, p := time.Now(), w.ready
	err := cmp.Or(st.release(), st.Keys.Usable(st.box.Team), st.Store.CheckQuotas(ctx, st.box, 1)) // there are never two runners
	if f := st.box.Failure; err == nil && f != nil && f.Reason != sandbox.Crashed {                // it was stopped, and not seen to have died
		err = st.Fleet.Fence(ctx, st.box.Runner)
	}
	var head *sandbox.Snapshot
	if err == nil && p == nil {
		if head, err = st.head(ctx); err == nil && head == nil {
			err = st.mayStart(ctx, st.box)
		}
	}
	if head != nil {
		if p, err = st.prepare(ctx, st.box, head, w.FilesOnly); err != nil {
			return err
		}
	}
	runner := ident.New(ident.Runner)
	if p != nil {
		runner = p.runner
	}
	if err == nil {
		err = st.admit(ctx, st.box.Team, func() error {
			err := st.write(ctx, store.Write{Limit: st.MaxSandboxes}, func(box *sandbox.Sandbox) (*audit.Event, error) {
				box.Runner, box.Keeper = runner, st.Replicas.ID
				return w.begin(ctx, box, p)
			})
			if st.doubt(err, st.box); err == nil {
				st.keep(ctx, *st.box, func(ctx context.Context, k *keeper) error { return k.resume(ctx, began) })
			}
			return err
		})
	}
	if err != nil {
		st.Fleet.Discard(runner)
		return err
	}
	if err := st.steady(ctx); err != nil || st.box.State == sandbox.Running {
		return err
	}
	return errFailed(st.box)
}

// begin takes a record into its next epoch.
func (w waking) begin(ctx context.Context, box *sandbox.Sandbox, p *prepared) (*audit.Event, error) {
	box.Renew(store.Now())
	if err := cmp.Or(become(box, sandbox.Starting), Change{TTL: w.TTL}.apply(box)); err != nil {
		return nil, err
	}
	if box.Epoch, box.Claimed = box.Epoch+1, false; p == nil || !p.memory {
		box.Timeline = box.Epoch
	}
	if box.OnExpire == sandbox.ExpirePause && box.Expired(store.Now()) {
		box.ExpiresAt = time.Time{}
	}
	details := audit.Details{"reason": w.reason, "epoch": box.Epoch, "snapshot": box.Head, "memory": p != nil && p.memory}
	if w.reason == "rewound" {
		box.Rewind.Memory = p != nil && p.memory
	}
	r := p.recovery(box)
	if r == nil {
		return event(ctx, box, audit.SandboxResume, details), nil
	}
	if w.reason != "requested" && box.Recovery != nil && time.Since(box.Recovery.At) < calm {
		r.InARow = box.Recovery.InARow + 1
	}
	box.Recovery, box.Failure, details["reason"], details["lost"] = r, nil, r.Reason, r.Lost()
	return event(ctx, box, audit.SandboxRecover, details), nil
}

// resume finishes the start of a sandbox whose record names a prepared runner, or one to start from its template.
func (k *keeper) resume(ctx context.Context, began time.Time) error {
	if k.began = began; k.box.Head != "" {
		if err := k.claim(ctx); err != nil {
			if ctx.Err() == nil { // it may be only the answer that was lost, and its processes run
				_ = k.service.Fleet.Fence(ctx, k.box.Runner)
			}
			return err
		}
		return k.markRunning(ctx)
	}
	t, err := k.service.templateOf(&k.box)
	if err != nil {
		return err
	}
	return k.start(ctx, t, false)
}
