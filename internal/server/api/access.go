package api

import (
	"context"
	"net/http"
	"time"

	"github.com/paddock-run/paddock/internal/control/auth"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

type (
	createKeyInput struct{ Body *paddock.KeyRequest }
	listKeysInput  struct {
		Paging

		Team string `query:"team" doc:"An ID or name. The default is the caller's."`
	}
	keyInput struct {
		Key string `path:"key" doc:"The key's ID"`
	}
	createTeamInput struct{ Body paddock.TeamRequest }
	// InTeam is the path of a call about one team.
	InTeam struct {
		Team string `path:"team" doc:"An ID or name"`
	}
	updateTeamInput struct {
		InTeam

		Body paddock.TeamChange
	}
)

func (s *server) accessRoutes() {
	handle(s, operation("GET /v1/me", "get-identity", "Show the caller's key and team"),
		func(ctx context.Context, _ *struct{}) (*reply[paddock.Identity], error) {
			return answer(func(t *apikey.Team) paddock.Identity {
				return paddock.Identity{Team: s.teamInfo(t), Key: keyInfo(caller(ctx))}
			})(s.Access.CallerTeam(ctx, caller(ctx)))
		})

	createKey := operation("POST /v1/keys", "create-key", "Make an API key")
	createKey.DefaultStatus = http.StatusCreated
	handle(s, createKey, s.createKey)
	handle(s, operation("GET /v1/keys", "list-keys", "List a team's keys"),
		func(ctx context.Context, in *listKeysInput) (*reply[paddock.Page[paddock.Key]], error) {
			return pageOf(in.Paging,
				func(page database.Page) ([]*apikey.Key, error) {
					return s.Access.ListKeys(ctx, caller(ctx), in.Team, page)
				},
				func(k *apikey.Key) (time.Time, string) { return k.CreatedAt, k.ID },
				keyInfo)
		})
	handle(s, operation("DELETE /v1/keys/{key}", "revoke-key", "Revoke a key, and end its calls"),
		func(ctx context.Context, in *keyInput) (*struct{}, error) {
			return nil, s.Access.RevokeKey(ctx, caller(ctx), in.Key)
		})

	createTeam := operation("POST /v1/teams", "create-team", "Make a team")
	createTeam.DefaultStatus = http.StatusCreated
	handle(s, createTeam, func(ctx context.Context, in *createTeamInput) (*reply[paddock.Team], error) {
		return answer(s.teamInfo)(s.Access.CreateTeam(ctx, caller(ctx), in.Body.Name))
	})
	handle(s, operation("GET /v1/teams", "list-teams", "List the teams"),
		func(ctx context.Context, in *Paging) (*reply[paddock.Page[paddock.Team]], error) {
			return pageOf(*in,
				func(page database.Page) ([]*apikey.Team, error) { return s.Access.ListTeams(ctx, caller(ctx), page) },
				func(t *apikey.Team) (time.Time, string) { return t.CreatedAt, t.ID },
				s.teamInfo)
		})
	handle(s, operation("PATCH /v1/teams/{team}", "update-team", "Change a team's ceiling, audit content, retention, legal hold, key or required isolation"),
		func(ctx context.Context, in *updateTeamInput) (*reply[paddock.Team], error) {
			c := in.Body
			return answer(s.teamInfo)(s.Access.UpdateTeam(ctx, caller(ctx), in.Team, auth.TeamChange{
				Ceiling: c.Ceiling, NoCeiling: c.NoCeiling, AuditContent: c.AuditContent,
				Retention: (*time.Duration)(c.Retention), LegalHold: c.LegalHold, Key: c.Key, RotateKey: c.RotateKey,
				Isolation: (*sandbox.Isolation)(c.RequireIsolation),
			}))
		})
	handle(s, operation("DELETE /v1/teams/{team}", "delete-team", "Delete a team that has no sandboxes, with its keys"),
		func(ctx context.Context, in *InTeam) (*struct{}, error) {
			return nil, s.Access.DeleteTeam(ctx, caller(ctx), in.Team)
		})
}

func (s *server) createKey(ctx context.Context, in *createKeyInput) (*reply[paddock.Key], error) {
	given := body(in.Body)
	req := auth.KeyRequest{Team: given.Team, Name: given.Name, TTL: time.Duration(given.TTL), Ceiling: given.Ceiling, Isolation: sandbox.Isolation(given.RequireIsolation)}
	for _, scope := range given.Scopes {
		req.Scopes = append(req.Scopes, apikey.Scope(scope))
	}
	key, secret, err := s.Access.CreateKey(ctx, caller(ctx), req)
	if err != nil {
		return nil, err
	}
	info := keyInfo(key)
	info.Secret = secret
	return &reply[paddock.Key]{Body: info}, nil
}

func (s *server) teamInfo(t *apikey.Team) paddock.Team {
	info := paddock.Team{
		ID: t.ID, Name: t.Name, CreatedAt: t.CreatedAt, AuditContent: t.AuditContent,
		Retention: paddock.Duration(t.Retention), LegalHold: t.LegalHold, Key: t.Key, RequireIsolation: string(t.Isolation),
	}
	if err := s.Access.Keyring.CheckKey(t.ID); err != nil {
		info.KeyError = errdefs.From(err).Message
	}
	if t.Ceiling != nil {
		info.Ceiling = netpolicy.Strings(t.Ceiling)
	}
	return info
}

func keyInfo(k *apikey.Key) paddock.Key {
	info := paddock.Key{
		ID: k.ID, Team: k.Team, Name: k.Name, Hint: k.Hint, Ceilings: each(k.Ceilings, ceilingInfo), RequireIsolation: string(k.Isolation),
		CreatedAt: k.CreatedAt, ExpiresAt: optionalTime(k.ExpiresAt), RevokedAt: optionalTime(k.RevokedAt),
	}
	for _, scope := range k.Scopes {
		info.Scopes = append(info.Scopes, string(scope))
	}
	return info
}
