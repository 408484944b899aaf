package auditlog

import (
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

// Verify checks a team's stored log as `paddock audit verify` checks an export: against the server's public key, and
// against an earlier checkpoint if one is given. A log that fails the check gives a verdict, and not an error.
func (s *Service) Verify(
	ctx context.Context, caller *apikey.Key, teamRef, earlierCheckpoint string,
) (*paddock.AuditVerdict, error) {
	team, err := s.resolveTeam(ctx, caller, teamRef)
	if err != nil {
		return nil, err
	}
	select {
	case s.verifySlot <- struct{}{}:
		defer func() { <-s.verifySlot }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}

	trust := audit.Trust{Key: s.PublicKey}
	if earlierCheckpoint != "" {
		trust.Earlier = []string{earlierCheckpoint}
	}
	verdict := &paddock.AuditVerdict{Key: s.PublicKey}

	reader, writer := io.Pipe()
	verified := make(chan error)
	go func() {
		report, err := audit.Verify(reader, trust)
		verdict.Events = report.Events
		_ = reader.Close() // This stops the export if the verifier has given up early.
		verified <- err
	}()
	signed, exportErr := s.export(ctx, team, func(line []byte) error {
		_, err := writer.Write(line)
		return err
	})
	_ = writer.Close()
	verifyErr := <-verified

	// A failed export also makes the verifier fail, so the export's error comes first.
	switch {
	case errdefs.Is(exportErr, errdefs.Conflict):
		verdict.Error = errdefs.From(exportErr).Message
	case errors.Is(exportErr, database.ErrDamaged), errors.Is(exportErr, keyring.ErrDamaged):
		verdict.Error = exportErr.Error()
	case exportErr != nil && !errors.Is(exportErr, io.ErrClosedPipe):
		return nil, exportErr
	case verifyErr != nil:
		verdict.Error = verifyErr.Error()
	case exportErr != nil:
		verdict.Error = exportErr.Error()
	default:
		verdict.Verified = true
		verdict.Checkpoint = signed
	}
	return verdict, nil
}
