package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

const (
	// memory is how long idempotency keys and tombstones are kept.
	memory = 24 * time.Hour
	// expiryRetry is the wait after an expiry that failed, or that a legal hold kept from deleting.
	expiryRetry = 30 * time.Second
)

func (s *Service) deadlineChanged() { s.peers.deadline(cluster.AllSubjects) }

// expire sleeps until the next lifetime ends.
func (s *Service) expire(ctx context.Context) {
	var tidied time.Time
	slots := make(chan struct{}, atOnce)
	for ctx.Err() == nil {
		sleep, err := s.expireDue(ctx, slots)
		if err == nil && time.Since(tidied) > time.Hour {
			tidied = time.Now()
			err = s.Store.Prune(ctx, time.Now().Add(-memory))
		}
		if err != nil {
			sleep = time.Second
			if s.Replicas.HeartbeatFresh() { // else the outage has been told of
				slog.Error("cannot expire sandboxes", "error", err)
			}
		}
		select {
		case <-time.After(sleep):
		case <-s.deadlines:
		case <-ctx.Done():
		}
	}
}

// expireDue gives each its own goroutine, so that a slow pause holds up no other deadline.
func (s *Service) expireDue(ctx context.Context, slots chan struct{}) (sleep time.Duration, err error) {
	// Timers stand still while a host is suspended, and deadlines do not.
	const longest = 30 * time.Second
	inHand := 0
	for range s.expiring.Range {
		inHand++
	}
	boxes, err := s.Store.ExpiringSandboxes(ctx, inHand+atOnce)
	for _, box := range boxes {
		if wait := time.Until(box.ExpiresAt); wait > 0 {
			return min(wait, longest), nil
		}
		if _, taken := s.expiring.LoadOrStore(box.ID, nil); taken {
			continue
		}
		s.working.Go(func() {
			if err := s.expireOne(ctx, box, slots); err != nil && !errors.Is(err, errUnchanged) && !errdefs.Is(err, errdefs.SandboxNotFound) && ctx.Err() == nil {
				if !errdefs.Is(err, errdefs.LegalHold) {
					slog.Warn("cannot expire a sandbox", "sandbox", box.ID, "error", err)
				}
				select {
				case <-time.After(expiryRetry):
				case <-ctx.Done():
				}
			}
			s.expiring.Delete(box.ID)
			s.deadlineChanged()
		})
	}
	if len(boxes) == inHand+atOnce {
		return 0, nil
	}
	return longest, err
}

func (s *Service) expireOne(ctx context.Context, box *sandbox.Sandbox, slots chan struct{}) (err error) {
	// Judged on the version that is written, so an extension that came first wins.
	due := func(box *sandbox.Sandbox) bool { return box.Expired(database.Now()) }
	if box.ExpiryAction() == sandbox.ExpireDelete {
		doomed := func(box *sandbox.Sandbox) bool { return due(box) && box.ExpiryAction() == sandbox.ExpireDelete }
		if err = s.delete(ctx, box, deletion(ctx, "expired", doomed)); !errdefs.Is(err, errdefs.LegalHold) {
			return err
		}
	}
	// It never pauses itself in the middle of a turn or a lease, which have deadlines of their own.
	engaged, engagedErr := s.Store.HasActiveJob(ctx, box.ID)
	if engagedErr != nil {
		return fmt.Errorf("asking whether a turn or a lease is under way: %w", engagedErr)
	}
	if engaged && box.State == sandbox.Running {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
		return err
	}
	// Each pause has a copy of its memory on the disk meanwhile, so they queue. But not for ever, behind guests that stall theirs.
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-time.After(time.Minute):
	case <-ctx.Done():
	}
	_, pauseErr := s.exclusively(ctx, box, func(ctx context.Context, st *step) error {
		if st.box.State == sandbox.Running {
			return st.report(ctx, st.pause(ctx, pausing{reason: "expired", due: due, filesOnly: st.box.Renewal != nil && st.box.Renewal.FilesOnly}))
		}
		return st.write(ctx, database.ChangeSet{}, func(box *sandbox.Sandbox) (*audit.Event, error) {
			if !due(box) || box.ExpiryAction() != sandbox.ExpirePause {
				return nil, errUnchanged
			}
			box.ExpiresAt = time.Time{}
			return event(ctx, box, audit.SandboxUpdate, audit.Details{"expires_at": nil, "reason": "expired"}), nil
		})
	})
	return cmp.Or(err, pauseErr)
}
