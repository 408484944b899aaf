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
	// retryEvery is the pause between two tries of a database that is unavailable.
	retryEvery = time.Second
	// handOverTimeout bounds the time that a stopping replica gives the others to take its backlog.
	handOverTimeout = 5 * time.Second
)

// OpenBacklog keeps the backlog in a file, and takes up what an earlier server left there. Without it the backlog
// is in memory only. Call it before any event is recorded.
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
		// New entries must not make a failing database be tried more often.
		wake := s.backlogGrown
		var retry <-chan time.Time
		if failing {
			wake = nil
			retry = time.After(retryEvery)
		}
		var waiter chan<- struct{}
		select {
		case <-wake:
		case <-retry:
		case waiter = <-s.deliveryWanted:
		case <-ctx.Done():
			return
		}
		err := s.deliverBacklog(ctx)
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

// awaitDelivery returns after one try to deliver the backlog, or when ctx ends.
func (s *Service) awaitDelivery(ctx context.Context) {
	if s.backlog.Empty() {
		return
	}
	done := make(chan struct{})
	select {
	case s.deliveryWanted <- done:
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// Close leaves the backlog in its file for the next start. A replica's file goes with its pod, so a replica first
// tries the database once more, and then gives the backlog to another replica. Deliver must have returned.
func (s *Service) Close(ctx context.Context) error {
	s.closing.Store(true)
	if s.replicas.Clustered() && s.deliverBacklog(ctx) != nil {
		ctx, cancel := context.WithTimeout(ctx, handOverTimeout)
		defer cancel()
		err := s.backlog.Deliver(func(entries []backlog.Entry) error { return s.handOver.OnAnyPeer(ctx, entries) })
		if err != nil {
			slog.Error("no other replica took the audit events that wait for the database", "error", err)
		}
	}
	return s.backlog.Close()
}

// takeOver keeps the backlog of a replica that is stopping.
func (s *Service) takeOver(_ context.Context, entries []backlog.Entry) error {
	s.postpone(entries)
	// Checked afterwards: entries that came in time are delivered or handed on by Close.
	if s.closing.Load() {
		return errdefs.New(errdefs.Unavailable, "this replica is stopping too").WithHint("try another")
	}
	return nil
}

func (s *Service) deliverBacklog(ctx context.Context) error {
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
