package gpus

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/control/files"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// returnTimeout bounds the copying of the outputs, for which the device is still held.
const returnTimeout = 10 * time.Minute

// holder takes one lease a stage further. It holds nothing that the record and the sandboxes do not.
type holder struct {
	*Service

	lease *Lease
	req   *paddock.GPURequest
	// sibling is not woken, since it would wake with no device.
	parent, sibling sandboxes.Target
}

func (s *Service) work(ctx context.Context, lease *Lease) (err error) {
	h := &holder{Service: s, lease: lease}
	h.parent, h.sibling = sandboxes.Target{Caller: lease.Caller(), Ref: lease.Sandbox}, sandboxes.Target{Caller: lease.Caller(), Ref: Sibling(lease), Since: 1}
	if h.req, err = jobs.Request[*paddock.GPURequest](ctx, s.Book.Desk, &lease.Job); err != nil {
		return err
	}
	switch p := &lease.Progress; {
	case p.Device == "" && p.Outcome == "":
		return h.queue(ctx)
	case p.Device != "" && !p.Ran:
		return h.run(ctx)
	case p.Device != "" && !p.Returned:
		return h.giveBack(ctx)
	}
	return h.release(ctx)
}

func (h *holder) update(ctx context.Context, change func(*step) error) error {
	_, err := h.Book.Update(ctx, h.lease.Team, h.lease.ID, change)
	return err
}

// queue takes a free device if no earlier lease waits for one, and else waits until that may have changed.
func (h *holder) queue(ctx context.Context) error {
	changed, stop := h.Book.Watch(Kind, h.lease.ID, h.lease.Sandbox)
	defer stop()
	if _, err := h.Sandboxes.Get(ctx, h.parent.Caller, h.parent.Ref); jobs.Lost(err) {
		return h.update(ctx, deciding(paddock.LeaseFailed, errdefs.From(err).Message))
	} else if len(h.Devices) == 0 {
		return h.update(ctx, deciding(paddock.LeaseFailed, "the server no longer has a GPU to lend"))
	}
	unended, err := h.Book.Store.Jobs(ctx, database.JobFilter{Kind: Kind, Active: true}, database.Page{})
	if err != nil {
		return err
	}
	free := slices.DeleteFunc(slices.Clone(h.Devices), func(device string) bool {
		return slices.ContainsFunc(unended, func(j *database.Job) bool { return j.Claim == Kind+" "+device })
	})
	waiting := slices.DeleteFunc(unended, func(j *database.Job) bool { return j.Claim != "" })
	place := slices.IndexFunc(waiting, func(j *database.Job) bool { return j.ID == h.lease.ID })
	if place < 0 || place >= len(free) {
		jobs.Sleep(ctx, time.Second, changed)
		return nil
	}
	// The store lets no two jobs have one claim.
	err = h.update(ctx, func(st *step) error {
		p := &st.Progress
		if p.Outcome != "" {
			return jobs.ErrUnchanged
		}
		p.Device = free[place]
		p.StartedAt = database.Now()
		st.Claim = Kind + " " + free[place]
		st.Record(st.Event(audit.GPUAttach, audit.Details{"device": p.Device, "sibling": h.sibling.Ref, "waited": audit.Seconds(time.Since(st.CreatedAt))}))
		return nil
	})
	if errors.Is(err, database.ErrExists) {
		return nil
	}
	return err
}

// giveBack copies the outputs however the command ended. If one is there and cannot come back, the sibling is kept.
func (h *holder) giveBack(ctx context.Context) error {
	var missing []string
	kept := false
	limit := time.Now().Add(returnTimeout)
	for _, name := range h.req.Outputs {
		at := files.RelativeTo(h.req.Cwd, name, h.req.User)
		found := false
		_, err := guestapi.Within(ctx, time.Until(limit), func(ctx context.Context) (any, error) {
			return nil, h.Files.ReadContent(ctx, h.sibling, at, func(p files.Content) error {
				found = true
				return h.Files.WriteContent(ctx, h.parent, at, p)
			})
		})
		if ctx.Err() != nil {
			return err
		} else if err != nil {
			missing = append(missing, name+": "+errdefs.From(err).Message)
			kept = kept || found || !errdefs.Is(err, errdefs.FileNotFound, errdefs.SandboxNotFound, errdefs.SandboxFailed)
		}
	}
	return h.update(ctx, func(st *step) error {
		st.Progress.Returned = true
		st.Progress.Missing = missing
		st.Progress.Kept = kept
		return nil
	})
}

// release ends the lease only when the sibling's runner has ended, so that the next one has the device to itself.
func (h *holder) release(ctx context.Context) error {
	kept := h.lease.Progress.Kept && h.Lifecycle.Retire(ctx, h.sibling) == nil
	if ctx.Err() != nil {
		return ctx.Err()
	} else if !kept {
		if err := h.Lifecycle.EnsureDeleted(ctx, h.sibling.Caller, h.sibling.Ref); err != nil {
			return err
		}
	}
	used, err := h.Store.SandboxUsage(ctx, h.sibling.Ref)
	if err != nil {
		return err
	}
	return h.update(ctx, func(st *step) error {
		p := &st.Progress
		p.Kept = kept
		p.Used = used
		p.Outcome = cmp.Or(p.Outcome, paddock.LeaseCompleted)
		st.End()
		e := st.Event(audit.GPURelease, audit.Details{"device": p.Device, "state": p.Outcome, "exit_code": p.ExitCode, "gpu_seconds": used.GPU, "cost": used.Cost})
		e.Outcome = audit.OK
		if p.Outcome != paddock.LeaseCompleted {
			e.Outcome = audit.Failed
		}
		st.Record(e)
		return nil
	})
}
