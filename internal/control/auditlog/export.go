package auditlog

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Export calls write with each line of an export of a team's whole log, including the line's newline.
func (s *Service) Export(ctx context.Context, caller *apikey.Key, teamRef string, write func([]byte) error) error {
	team, err := s.resolveTeam(ctx, caller, teamRef)
	if err != nil {
		return err
	}
	_, err = s.export(ctx, team, write)
	return err
}

// export returns the signed checkpoint that the export ends with.
func (s *Service) export(ctx context.Context, team string, write func([]byte) error) (string, error) {
	s.CatchUp(ctx, team, "")
	signed, size, err := s.sign(ctx, team)
	if err != nil {
		return "", err
	}

	err = s.forEachStored(ctx, team, database.EventFilter{Through: size}, func(e *database.StoredEvent) error {
		line, err := s.lineOf(ctx, team, e)
		if err != nil {
			return err
		}
		return write(append(slices.Clip(line.JSON), '\n'))
	})
	if err != nil {
		return "", err
	}

	trailer, err := json.Marshal(audit.NewTrailer(signed, s.PublicKey))
	if err != nil {
		return "", fmt.Errorf("encode the export's trailer: %w", err)
	}
	return signed, write(append(trailer, '\n'))
}
