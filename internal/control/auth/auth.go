// Package auth manages teams, API keys and the dashboard's sessions, and finds out which API key a request comes from.
// It runs in the server.
//
// Every credential resolves to an API key. The other services take that key as their caller, and check its scopes.
package auth

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/kms"
)

// Database is the part of the database that the service uses.
type Database interface {
	InsertTeam(ctx context.Context, team *apikey.Team, events ...*audit.Event) error
	UpdateTeam(ctx context.Context, id string, change func(*apikey.Settings), events ...*audit.Event) error
	Team(ctx context.Context, ref string) (*apikey.Team, error)
	Teams(ctx context.Context, page database.Page) ([]*apikey.Team, error)
	DeleteTeam(ctx context.Context, id string, events ...*audit.Event) error

	InsertKey(ctx context.Context, key *apikey.Key, events ...*audit.Event) error
	Key(ctx context.Context, id string) (*apikey.Key, error)
	KeyByHash(ctx context.Context, hash string) (*apikey.Key, error)
	Keys(ctx context.Context, team string, page database.Page) ([]*apikey.Key, error)
	RevokeKey(ctx context.Context, id string, at time.Time, events ...*audit.Event) error

	InsertSession(ctx context.Context, session *database.Session, events ...*audit.Event) error
	Session(ctx context.Context, hash string) (*database.Session, error)
	DeleteSession(ctx context.Context, hash string, events ...*audit.Event) error
}

// Sandboxes applies a change in a team's settings to the gateways of the team's running sandboxes.
type Sandboxes interface {
	Reconfigure(ctx context.Context, team string, affected func(*sandbox.Sandbox) bool) error
}

// Keyring manages the keys that encrypt each team's data.
type Keyring interface {
	Rotate(ctx context.Context, team string, external kms.Key, event *audit.Event) error
	CheckKey(team string) error
}

// Quotas refuses an API key that has a quota, which the key could evade by creating another key.
type Quotas interface {
	RequireNoQuota(ctx context.Context, caller *apikey.Key) error
}

// Service holds the use cases of teams, API keys and sessions.
type Service struct {
	DB        Database
	Sandboxes Sandboxes
	Keyring   Keyring
	Quotas    Quotas
	// OnRevoke, if set, is called after any API key has been revoked.
	OnRevoke func(context.Context)
}
