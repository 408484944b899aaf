package auditlog

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// Verify checks a team's stored log as `paddock audit verify` checks an export: against the server's
// key, and against an earlier checkpoint if there is one. A log that fails is a result.
func (s *Service) Verify(ctx context.Context, caller *apikey.Key, ref, earlier string) (*paddock.AuditVerdict, error) {
	team, err := s.team(ctx, caller, ref)
	if err != nil {
		return nil, err
	}
	select {
	case s.verifying <- struct{}{}:
		defer func() { <-s.verifying }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	trust := audit.Trust{Key: s.PublicKey}
	if earlier != "" {
		trust.Earlier = []string{earlier}
	}
	export, pipe := io.Pipe()
	verdict := &paddock.AuditVerdict{Key: s.PublicKey}
	done := make(chan error)
	go func() {
		report, err := audit.Verify(export, trust)
		verdict.Events = report.Events
		_ = export.Close()
		done <- err
	}()
	signed, readErr := s.export(ctx, team, func(line []byte) error {
		_, err := pipe.Write(line)
		return err
	})
	_ = pipe.Close()
	switch flaw := <-done; {
	case errdefs.Is(readErr, errdefs.Conflict):
		verdict.Error = errdefs.From(readErr).Message
	case errors.Is(readErr, database.ErrDamaged) || errors.Is(readErr, keyring.ErrDamaged):
		verdict.Error = readErr.Error()
	case readErr != nil && !errors.Is(readErr, io.ErrClosedPipe):
		return nil, readErr
	case cmp.Or(flaw, readErr) != nil:
		verdict.Error = cmp.Or(flaw, readErr).Error()
	default:
		verdict.Verified = true
		verdict.Checkpoint = signed
	}
	return verdict, nil
}
