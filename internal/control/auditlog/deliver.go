package auditlog

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog/backlog"
	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
)

const (
	// retryInterval is the time between two attempts to reach a database that is unavailable.
	retryInterval = time.Second
	// handOverTimeout bounds the time that a stopping replica gives the others to take its backlog.
	handOverTimeout = 5 * time.Second
)

// OpenBacklog keeps the backlog in a file, and loads what an earlier server left there. Without this call, the
// backlog is in memory only. Call it before any event is recorded.
func (s *Service) OpenBacklog(path string) error {
	opened, err := backlog.Open(path)
	if err != nil {
		return err
	}
	s.backlog = opened
	s.handOver = cluster.HandleAction(s.replicas, "audit-backlog", s.takeOver)
	s.wakeDelivery()
	return nil
}

// DeliverBacklog moves the backlog into the log whenever it has entries, until ctx ends. Every replica runs it.
func (s *Service) DeliverBacklog(ctx context.Context) {
	failing := false
	for {
		// While the database is failing, new entries must not make it be tried more often.
		wake := s.backlogGrown
		var retry <-chan time.Time
		if failing {
			wake = nil
			retry = time.After(retryInterval)
		}

		var waiter chan<- struct{}
		select {
		case <-wake:
		case <-retry:
		case waiter = <-s.deliveryRequests:
		case <-ctx.Done():
			return
		}

		err := s.deliverOnce(ctx)
		if waiter != nil {
			close(waiter)
		}
		if err != nil && !failing {
			slog.Error("cannot write to the audit log; its events are kept until that works again", "error", err)
		}
		failing = err != nil
		if failing {
			s.backlog.Sync()
		}
	}
}

func (s *Service) wakeDelivery() {
	select {
	case s.backlogGrown <- struct{}{}:
	default:
	}
}

// awaitDelivery returns after one attempt to deliver the backlog, or when ctx ends.
func (s *Service) awaitDelivery(ctx context.Context) {
	if s.backlog.Empty() {
		return
	}
	done := make(chan struct{})
	select {
	case s.deliveryRequests <- done:
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// Close leaves the backlog in its file for the next start. A replica's file goes with its pod, so a replica first
// tries the database once more, and then gives the backlog to another replica.
// DeliverBacklog must have returned.
func (s *Service) Close(ctx context.Context) error {
	s.closing.Store(true)
	s.replicas.HandOver(func() { s.handOverBacklog(ctx) })
	return s.backlog.Close()
}

func (s *Service) handOverBacklog(ctx context.Context) {
	if s.deliverOnce(ctx) == nil {
		return
	}

	ctx, cancel := context.WithTimeout(ctx, handOverTimeout)
	defer cancel()
	err := s.backlog.Deliver(func(entries []backlog.Entry) error { return s.handOver.OnAnyPeer(ctx, entries) })
	if err != nil {
		slog.Error("no other replica took the audit events that wait for the database", "error", err)
	}
}

// takeOver accepts the backlog of a replica that is stopping.
func (s *Service) takeOver(_ context.Context, entries []backlog.Entry) error {
	s.enqueue(entries)
	// This is checked after the entries are queued. If Close has not begun yet, it will deliver them or hand them on.
	if s.closing.Load() {
		return errdefs.New(errdefs.Unavailable, "this replica is stopping too").WithHint("try another replica")
	}
	return nil
}

func (s *Service) deliverOnce(ctx context.Context) error {
	return s.backlog.Deliver(func(entries []backlog.Entry) error {
		events, err := s.attribute(ctx, entries)
		if err != nil {
			return err
		}
		if err := s.writeAllPossible(ctx, events); err != nil {
			return err
		}
		s.stalled.Store(false)
		return nil
	})
}

// writeAllPossible leaves out what can never be written, so that one team's damaged log does not hold up the others.
func (s *Service) writeAllPossible(ctx context.Context, events []*audit.Event) error {
	if len(events) == 0 {
		return nil
	}
	if err := s.write(ctx, events); !isPermanent(err) {
		return err
	}

	for _, e := range events {
		err := s.write(ctx, []*audit.Event{e})
		if errors.Is(err, keyring.ErrDamaged) {
			e.Attachment = audit.Attachment{}
			err = s.write(ctx, []*audit.Event{e})
		}
		if isPermanent(err) {
			slog.Error("cannot write to the audit log", "team", e.Team, "type", e.Type, "error", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func isPermanent(err error) bool {
	return errors.Is(err, database.ErrDamaged) || errors.Is(err, keyring.ErrDamaged) || errdefs.Is(err, errdefs.Invalid)
}
