package sandboxes

import (
	"context"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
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
	return s.request(ctx, t, apikey.Manage, func(ctx context.Context, st *step) error {
		switch {
		case idempotency.AlreadyDone(ctx):
			return nil
		case st.box.State == sandbox.Failed && st.box.Ephemeral:
			return errFailed(st.box)
		case st.box.State != sandbox.Running:
			return st.wake(ctx, waking{ResumeRequest: req, reason: "requested"})
		case req.TTL == nil, req.AtLeast && !st.box.Expired(time.Now().Add(*req.TTL)):
			return nil
		}
		return st.write(ctx, database.ChangeSet{}, func(box *sandbox.Sandbox) (*audit.Event, error) {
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
		if st.box.BetweenTerms() && st.box.Renewal.Manual {
			return errdefs.New(errdefs.SandboxPaused, "the sandbox is paused, and was made not to wake by itself").WithHint("wake it with `paddock resume`")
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
	// rewind, if set, has the snapshot to start from, in place of the head.
	rewind *rewinding
	// ready, if set, has been prepared from that snapshot.
	ready *prepared
}

// wake is the one way back to running: for a resume, a rewind and a recovery alike.
func (st *step) wake(ctx context.Context, w waking) error {
	defer st.deadlineChanged()
	began := time.Now()
	p, err := st.prepareToWake(ctx, w)
	if err != nil {
		if w.ready != nil {
			st.Fleet.Discard(w.ready.runner)
		}
		return err
	}
	if err := st.recordWake(ctx, w, p, began); err != nil {
		if p != nil {
			st.discard(err, p.runner)
		}
		return err
	}
	if err := st.steady(ctx); err != nil {
		return err
	}
	switch {
	case st.box.State == sandbox.Running:
		return nil
	case st.box.State == sandbox.Paused && w.reason != "died":
		// The runner died at its claim. The sandbox would come back by itself, so a failure would not be the truth.
		return st.wake(ctx, waking{reason: "died", ResumeRequest: ResumeRequest{FilesOnly: w.FilesOnly}})
	}
	return errFailed(st.box)
}

// prepareToWake ends the sandbox's last runner, and returns the next. That is nil for a start from the template.
func (st *step) prepareToWake(ctx context.Context, w waking) (*prepared, error) {
	if err := st.release(); err != nil { // there are never two runners
		return nil, err
	}
	if err := st.Keys.CheckKey(st.box.Team); err != nil {
		return nil, err
	}
	if !st.box.Saved {
		if err := st.Store.CheckQuotas(ctx, st.box, 1); err != nil {
			return nil, err
		}
	}
	if failure := st.box.Failure; failure != nil && failure.Reason != sandbox.Crashed {
		// It was stopped, and not seen to have died.
		if err := st.Fleet.Fence(ctx, st.box.Runner); err != nil {
			return nil, fmt.Errorf("stopping the sandbox's last runner: %w", err)
		}
	}
	if w.ready != nil {
		return w.ready, nil
	}
	from, err := st.head(ctx)
	if err != nil {
		return nil, err
	}
	if w.rewind != nil {
		from = w.rewind.target
	}
	if from == nil {
		return nil, st.mayStart(ctx, st.box)
	}
	return st.prepare(ctx, st.box, from, w.FilesOnly)
}

// recordWake writes the record that gives the sandbox its next runner, and hands the sandbox to a keeper.
func (st *step) recordWake(ctx context.Context, w waking, p *prepared, began time.Time) error {
	runner := ids.New(ids.Runner)
	if p != nil {
		runner = p.runner
	}
	write := database.ChangeSet{MaxLive: st.MaxSandboxes, Rewound: w.rewind != nil}
	if st.box.Saved {
		write.MaxLive = 0 // it has kept its place, and takes no more than it had
	}
	return st.admit(ctx, st.box.Team, func() error {
		err := st.writeAll(ctx, write, func(box *sandbox.Sandbox) ([]*audit.Event, error) {
			box.Runner = runner
			box.OwnerReplica = st.Replicas.ID
			return w.begin(ctx, box, p)
		})
		if err != nil {
			st.doubt(err, st.box)
			return err
		}
		st.keep(ctx, *st.box, func(ctx context.Context, k *keeper) error { return k.resume(ctx, began) })
		return nil
	})
}

// begin takes a record into its next epoch, and returns the events that say so.
func (w waking) begin(ctx context.Context, box *sandbox.Sandbox, p *prepared) ([]*audit.Event, error) {
	box.BeginTerm(database.Now())
	if err := become(box, sandbox.Starting); err != nil {
		return nil, err
	}
	if err := (Change{TTL: w.TTL}).apply(box); err != nil {
		return nil, err
	}
	memory := p != nil && p.memory
	box.Epoch++
	box.Claimed = false
	box.Saved = false
	if !memory {
		box.Timeline = box.Epoch
	}
	if box.OnExpire == sandbox.ExpirePause && box.Expired(database.Now()) {
		box.ExpiresAt = time.Time{}
	}
	var events []*audit.Event
	if w.rewind != nil {
		events = append(events, w.rewind.apply(ctx, box, memory))
	}
	details := audit.Details{"reason": w.reason, "epoch": box.Epoch, "snapshot": box.Head, "memory": memory}
	recovery := p.recovery(box)
	if recovery == nil {
		return append(events, event(ctx, box, audit.SandboxResume, details)), nil
	}
	if w.reason != "requested" && box.Recovery != nil && time.Since(box.Recovery.At) < calm {
		recovery.InARow = box.Recovery.InARow + 1
	}
	box.Recovery = recovery
	box.Failure = nil
	details["reason"] = recovery.Reason
	details["lost"] = recovery.Lost()
	return append(events, event(ctx, box, audit.SandboxRecover, details)), nil
}

// resume finishes the start of a sandbox whose record names a prepared runner, or one to start from its template.
func (k *keeper) resume(ctx context.Context, began time.Time) error {
	k.began = began
	if k.box.Head != "" {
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
