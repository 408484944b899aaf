package auditlog

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog/backlog"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// attribute turns entries of the backlog into events that each have a team. It drops an entry whose credential is
// invalid, and copies an entry that has neither a team nor a credential to every team.
func (s *Service) attribute(ctx context.Context, entries []backlog.Entry) ([]*audit.Event, error) {
	var events []*audit.Event
	for _, entry := range entries {
		e := eventOf(entry)
		if entry.Credential != (audit.Credential{}) {
			err := s.identify(ctx, entry.Credential, e)
			if errors.Is(err, database.ErrNotFound) {
				continue // A request with no valid key belongs in no team's log.
			}
			if err != nil {
				return nil, fmt.Errorf("identify the caller of a request: %w", err)
			}
		}

		if e.Team == "" {
			copies, err := s.forEveryTeam(ctx, e)
			if err != nil {
				return nil, err
			}
			events = append(events, copies...)
			continue
		}

		if entry.HadContent && len(e.Content) == 0 && s.StoresContent(ctx, e.Team) {
			markContentLost(e)
		}
		events = append(events, e)
	}
	return events, nil
}

func markContentLost(e *audit.Event) {
	if e.Details == nil {
		e.Details = audit.Details{}
	}
	e.Details["content_lost"] = true
}

// identify sets the event's team and actor. It fails with database.ErrNotFound if the credential was not valid.
func (s *Service) identify(ctx context.Context, credential audit.Credential, e *audit.Event) error {
	if credential.Sandbox != "" {
		sb, err := s.db.SandboxInAnyTeam(ctx, credential.Sandbox)
		if err != nil {
			return err
		}
		e.Team = sb.Team
		e.Sandbox = sb.ID
		return nil
	}

	key, err := s.keyOf(ctx, credential)
	if err != nil {
		return err
	}
	endedBefore := func(end time.Time) bool { return !end.IsZero() && end.Before(e.Time) }
	// A gap event has the time of the last request that it counts. The key may have been valid for earlier requests.
	if e.Type != audit.Gap && (endedBefore(key.RevokedAt) || endedBefore(key.ExpiresAt)) {
		return database.ErrNotFound
	}
	e.Team = key.Team
	e.Actor = key.ID
	return nil
}

func (s *Service) keyOf(ctx context.Context, credential audit.Credential) (*apikey.Key, error) {
	switch {
	case credential.KeyHash != "":
		return s.db.KeyByHash(ctx, credential.KeyHash)
	case credential.SessionHash != "":
		session, err := s.db.Session(ctx, credential.SessionHash)
		if err != nil {
			return nil, err
		}
		return s.db.Key(ctx, session.Key)
	default:
		return s.db.Key(ctx, credential.KeyID)
	}
}

// forEveryTeam copies a gap event that could concern any team.
func (s *Service) forEveryTeam(ctx context.Context, gap *audit.Event) ([]*audit.Event, error) {
	teams, err := s.db.Teams(ctx, database.Page{Limit: math.MaxInt32})
	if err != nil {
		return nil, fmt.Errorf("list the teams: %w", err)
	}
	copies := make([]*audit.Event, len(teams))
	for i, team := range teams {
		e := *gap
		e.Team = team.ID
		e.DedupKey += ":" + team.ID
		copies[i] = &e
	}
	return copies, nil
}
