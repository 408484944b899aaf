// Package auth manages teams and API keys, and tells who is calling.
package auth

import (
	"context"
	"errors"
	"time"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/kms"
)

// recheck is how soon a call that is under way notices that its key has ended.
const recheck = 2 * time.Second

// Store is what the service needs of the database.
type Store interface {
	InsertTeam(ctx context.Context, t *apikey.Team, events ...*audit.Event) error
	UpdateTeam(ctx context.Context, id string, change func(*apikey.Settings), events ...*audit.Event) error
	Team(ctx context.Context, ref string) (*apikey.Team, error)
	Teams(ctx context.Context, page database.Page) ([]*apikey.Team, error)
	DeleteTeam(ctx context.Context, id string, events ...*audit.Event) error
	InsertKey(ctx context.Context, k *apikey.Key, events ...*audit.Event) error
	Key(ctx context.Context, id string) (*apikey.Key, error)
	KeyByHash(ctx context.Context, hash string) (*apikey.Key, error)
	Keys(ctx context.Context, team string, page database.Page) ([]*apikey.Key, error)
	RevokeKey(ctx context.Context, id string, at time.Time, events ...*audit.Event) error
	InsertSession(ctx context.Context, session *database.Session, events ...*audit.Event) error
	Session(ctx context.Context, hash string) (*database.Session, error)
	DeleteSession(ctx context.Context, hash string, events ...*audit.Event) error
}

// Sandboxes brings the gateways of a team's running sandboxes up to date.
type Sandboxes interface {
	Reconfigure(ctx context.Context, team string, which func(*sandbox.Sandbox) bool) error
}

// Keys seals teams' data.
type Keys interface {
	Rotate(ctx context.Context, team string, above kms.Key, e *audit.Event) error
	CheckKey(team string) error
}

// Quotas knows which keys have one.
type Quotas interface {
	RequireNoQuota(ctx context.Context, caller *apikey.Key) error
}

// Service holds the use cases of teams and keys.
type Service struct {
	DB        Store
	Sandboxes Sandboxes
	Keyring   Keys
	Quotas    Quotas
	// Revoked, if set, is called after any key has been revoked.
	OnRevoke func(context.Context)
}

// Authenticate returns the key of a secret.
func (s *Service) Authenticate(ctx context.Context, secret string) (*apikey.Key, error) {
	hash, ok := apikey.Hash(secret)
	switch {
	case secret == "":
		return nil, refuse("the request has no API key")
	case !ok:
		return nil, refuse("the API key is not pdk_ and 40 hexadecimal digits")
	}
	return valid(s.DB.KeyByHash(ctx, hash))
}

// ValidKey returns a key by its ID, for a call whose token was issued to that key.
func (s *Service) ValidKey(ctx context.Context, id string) (*apikey.Key, error) {
	return valid(s.DB.Key(ctx, id))
}

func refuse(why string) error {
	return errdefs.New(errdefs.Unauthenticated, "%s", why).
		WithHint("send a key as `Authorization: Bearer pdk_…`; `paddock env` on the server's host prints one")
}

func valid(key *apikey.Key, err error) (*apikey.Key, error) {
	switch {
	case errors.Is(err, database.ErrNotFound):
		return nil, refuse("this server does not know the API key")
	case err != nil:
		return nil, err
	case !key.RevokedAt.IsZero():
		return nil, refuse("the API key has been revoked")
	case !key.ExpiresAt.IsZero() && time.Now().After(key.ExpiresAt):
		return nil, refuse("the API key has expired")
	}
	return key, nil
}

// WhileValid returns a context that ends when a key or its session stops working, so that
// revoking it also ends its streams and terminals.
func (s *Service) WhileValid(ctx context.Context, key *apikey.Key) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(recheck, func() {
		for ticker := time.NewTicker(recheck); ; {
			if err := s.stillValid(ctx, key); errdefs.Is(err, errdefs.Unauthenticated) {
				cancel(err)
			}
			select {
			case <-ticker.C:
			case <-ctx.Done():
				return
			}
		}
	})
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

func (s *Service) stillValid(ctx context.Context, key *apikey.Key) (err error) {
	if key.Session != "" {
		_, _, err = s.session(ctx, key.Session)
	} else {
		_, err = s.ValidKey(ctx, key.ID)
	}
	return err
}
