package auditlog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Record adds events to the log, with their content if their team stores content.
// If Record fails, the caller must not do what the events announce.
func (s *Service) Record(ctx context.Context, events ...*audit.Event) error {
	err := s.write(ctx, events)
	if err == nil || errdefs.Is(err, errdefs.Unavailable) {
		return err // The error of an outage already says what is unavailable.
	}
	slog.Error("cannot write to the audit log", "error", err)
	return errdefs.New(errdefs.Unavailable, "the audit log cannot be written").
		WithHint("the operator should check the server's log and its disk")
}

// StoresContent reports whether it is worth gathering content for a team's events. It returns true if the team's
// setting cannot be read, because the setting is read again before anything is stored.
func (s *Service) StoresContent(ctx context.Context, team string) bool {
	enabled, err := s.contentEnabled(ctx, team)
	return enabled || err != nil
}

func (s *Service) contentEnabled(ctx context.Context, teamID string) (bool, error) {
	team, err := s.db.Team(ctx, teamID)
	if errors.Is(err, database.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return team.AuditContent, nil
}

func (s *Service) write(ctx context.Context, events []*audit.Event) error {
	for _, e := range events {
		if err := s.encryptContent(ctx, e); err != nil {
			return err
		}
	}
	return s.db.AppendEvents(ctx, events...)
}

// encryptContent encrypts an event's content, or drops the content if the team does not store any.
func (s *Service) encryptContent(ctx context.Context, e *audit.Event) error {
	if len(e.Content) == 0 {
		e.Attachment = audit.Attachment{}
		return nil
	}
	enabled, err := s.contentEnabled(ctx, e.Team)
	if err != nil {
		return err
	}
	if !enabled {
		e.Attachment = audit.Attachment{}
		return nil
	}

	attachment, err := e.DetachContent()
	if err != nil {
		return err
	}
	plaintext, err := json.Marshal(attachment)
	if err != nil {
		return fmt.Errorf("encode an event's content: %w", err)
	}
	e.EncryptedAttachment, err = s.ring.Encrypt(ctx, e.Team, keyring.AuditContent, plaintext, e.Team)
	if errdefs.Is(err, errdefs.KeyUnavailable) {
		return nil // The event keeps the content's hash, so the log shows the content as erased.
	}
	return err
}
