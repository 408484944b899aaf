package guestconn

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// This file tracks what a guest has been given to run. A code cell counts as a command here.

// endRetryInterval is the time between two attempts to read a command's record while the database is unavailable.
const endRetryInterval = time.Second

// MarkStart makes an event the start of a command, so that recording the event also creates the command's record.
// It gives the command a span of its own within the caller's trace.
func (c *Conn) MarkStart(e *audit.Event, id string) {
	e.DedupKey = id
	e.Details["epoch"] = c.Sandbox.Epoch
	e.ParentID = e.SpanID
	e.SpanID = fmt.Sprintf("%.8x", sha256.Sum256([]byte(id)))
}

// AlreadyStarted reports whether a retry must not give the guest a command again.
//
// The guest recognizes a repeated ID by itself, unless it has forgotten the command or has gone back to a snapshot from
// before it. What the command did outside the sandbox is not undone by that, so it must not run a second time.
func (s *Service) AlreadyStarted(ctx context.Context, guest *Conn, id string) (bool, error) {
	if idempotency.AlreadyDone(ctx) {
		return true, nil
	}
	if !idempotency.IsRetry(ctx) {
		return false, nil
	}

	command, err := s.db.Command(ctx, id)
	if errors.Is(err, database.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("look for an earlier start: %w", err)
	}
	return sandboxes.WentBackSince(guest.Sandbox, command.Epoch), nil
}

// AwaitsEnd reports whether the server started a command in this sandbox, and has not recorded its end.
func (s *Service) AwaitsEnd(ctx context.Context, guest *Conn, id string) bool {
	_, err := s.runningCommand(ctx, guest, id)
	return err == nil
}

// runningCommand fails with database.ErrNotFound unless the command awaits its end. The ID comes from the guest, which
// may name another sandbox's command: a fork has its parent's commands, and a hostile guest can name any.
func (s *Service) runningCommand(ctx context.Context, guest *Conn, id string) (*database.Command, error) {
	command, err := s.db.Command(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("read a command's record: %w", err)
	}
	if command.Sandbox != guest.Sandbox.ID || !command.EndedAt.IsZero() {
		return nil, database.ErrNotFound
	}
	return command, nil
}

// RecordEnd records, once, that a command has ended. It does nothing unless the command awaits its end.
//
// describe fills in the type, the outcome, the details and the content of the end event. If the database is
// unavailable, RecordEnd returns, and calls describe when the command's record can be read.
func (s *Service) RecordEnd(
	ctx context.Context, log *auditlog.Service, guest *Conn, id string,
	describe func(end *audit.Event, startedAt time.Time),
) {
	endedAt := time.Now()
	record := func() error {
		command, err := s.runningCommand(ctx, guest, id)
		if errors.Is(err, database.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}

		end := &audit.Event{
			Time:     endedAt,
			Team:     command.Team,
			Origin:   command.Origin,
			Sandbox:  command.Sandbox,
			Target:   command.Target,
			DedupKey: database.CommandEndKey(id),
		}
		describe(end, command.StartedAt)
		log.CatchUp(ctx, end.Team, end.Sandbox) // What the command did must come before its end in the log.
		log.RecordOrQueue(ctx, end)
		return nil
	}

	err := record()
	if err == nil {
		return
	}
	// These goroutines do not pile up, because no command or request can start while the database cannot be read.
	go func() {
		for errdefs.Is(err, errdefs.Unavailable) {
			time.Sleep(endRetryInterval)
			err = record()
		}
		if err != nil {
			slog.Error("cannot record the end of a command or cell", "id", id, "error", err)
		}
	}()
}
