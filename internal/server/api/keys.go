package api

import (
	"context"
	"net/http"
	"time"

	"github.com/paddock-run/paddock/internal/control/auth"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (s *server) addKeyRoutes() {
	handle(s, s.getIdentity,
		newRoute("GET /v1/me", "get-identity", "Get the caller's API key and team"))
	handle(s, s.createKey,
		newRoute("POST /v1/keys", "create-key", "Create an API key").
			withStatus(http.StatusCreated))
	handle(s, s.listKeys,
		newRoute("GET /v1/keys", "list-keys", "List a team's API keys"))
	handle(s, s.revokeKey,
		newRoute("DELETE /v1/keys/{key}", "revoke-key", "Revoke an API key, and abort its requests"))
}

func (s *server) getIdentity(ctx context.Context, _ *none) (*response[paddock.Identity], error) {
	team, err := s.Auth.CallerTeam(ctx, caller(ctx))
	if err != nil {
		return nil, err
	}
	return respondWith(paddock.Identity{Team: s.teamInfo(team), Key: keyInfo(caller(ctx))}, nil)
}

type createKeyInput struct{ Body *paddock.KeyRequest }

func (s *server) createKey(ctx context.Context, in *createKeyInput) (*response[paddock.Key], error) {
	body := valueOrZero(in.Body)
	req := auth.KeyRequest{
		Team:      body.Team,
		Name:      body.Name,
		TTL:       time.Duration(body.TTL),
		Ceiling:   body.Ceiling,
		Isolation: sandbox.Isolation(body.RequireIsolation),
	}
	for _, scope := range body.Scopes {
		req.Scopes = append(req.Scopes, apikey.Scope(scope))
	}

	key, secret, err := s.Auth.CreateKey(ctx, caller(ctx), req)
	if err != nil {
		return nil, err
	}
	info := keyInfo(key)
	info.Secret = secret
	return respondWith(info, nil)
}

type listKeysInput struct {
	Paging
	TeamQuery
}

func (s *server) listKeys(ctx context.Context, in *listKeysInput) (*pageResponse[paddock.Key], error) {
	fetch := func(page database.Page) ([]*apikey.Key, error) {
		return s.Auth.ListKeys(ctx, caller(ctx), in.Team, page)
	}
	sortKey := func(key *apikey.Key) (time.Time, string) { return key.CreatedAt, key.ID }
	return respondPage(in.Paging, fetch, sortKey, keyInfo)
}

type revokeKeyInput struct {
	Key string `path:"key" doc:"The API key's ID"`
}

func (s *server) revokeKey(ctx context.Context, in *revokeKeyInput) (*none, error) {
	return nil, s.Auth.RevokeKey(ctx, caller(ctx), in.Key)
}

func keyInfo(key *apikey.Key) paddock.Key {
	info := paddock.Key{
		ID:               key.ID,
		Team:             key.Team,
		Name:             key.Name,
		Hint:             key.Hint,
		Ceilings:         convertAll(key.Ceilings, ceilingInfo),
		RequireIsolation: string(key.Isolation),
		CreatedAt:        key.CreatedAt,
		ExpiresAt:        optionalTime(key.ExpiresAt),
		RevokedAt:        optionalTime(key.RevokedAt),
	}
	for _, scope := range key.Scopes {
		info.Scopes = append(info.Scopes, string(scope))
	}
	return info
}
