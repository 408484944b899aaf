package auth

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

const hintSize = 10

// KeyRequest describes a new key. Every field is optional.
type KeyRequest struct {
	// Team is the caller's own unless the caller is an operator.
	Team   string
	Name   string
	Scopes []apikey.Scope
	TTL    time.Duration
	// Ceiling, unless nil, is all that the key's sandboxes may reach.
	Ceiling []string
	// Isolation, unless empty, is the kind of wall that it requires.
	Isolation sandbox.Isolation
}

// CreateKey returns a new key and its secret, which can never be read again. A
// key cannot make one that may do more, reach more, require less or last longer than itself.
func (s *Service) CreateKey(ctx context.Context, caller *apikey.Key, req KeyRequest) (*apikey.Key, string, error) {
	team, err := s.administered(ctx, caller, req.Team)
	if err == nil {
		err = s.Quotas.RequireNoQuota(ctx, caller)
	}
	if err != nil {
		return nil, "", err
	}
	if req.Name != "" {
		if err := sandbox.ValidateName("key", req.Name); err != nil {
			return nil, "", err
		}
	}
	if err := req.Isolation.ValidateRequirement(); err != nil {
		return nil, "", err
	}
	if len(req.Scopes) == 0 {
		req.Scopes = apikey.DefaultScopes
	}
	for _, scope := range req.Scopes {
		if !slices.Contains(apikey.AllScopes, scope) {
			return nil, "", errdefs.New(errdefs.Invalid, "%q is not a scope", scope).WithHint("choose from %v", apikey.AllScopes)
		}
		if err := caller.Require(scope); err != nil {
			return nil, "", err
		}
	}
	secret := apikey.NewSecret()
	key := newKey(idempotency.ID(ctx, ids.Key), team, req.Name, secret, req.Scopes)
	key.Isolation = cmp.Or(caller.Isolation, req.Isolation)
	if req.TTL > 0 {
		key.ExpiresAt = key.CreatedAt.Add(req.TTL)
	}
	if !caller.ExpiresAt.IsZero() && (key.ExpiresAt.IsZero() || key.ExpiresAt.After(caller.ExpiresAt)) {
		key.ExpiresAt = caller.ExpiresAt
	}
	key.Ceilings = slices.Clone(caller.Ceilings)
	if req.Ceiling != nil {
		rules, err := netpolicy.ParseAll("ceiling", req.Ceiling)
		if err != nil {
			return nil, "", err
		} else if len(key.Ceilings) >= maxCeilings {
			return nil, "", errdefs.New(errdefs.Invalid, "the key would have over %d ceilings, with those that it inherits", maxCeilings).WithHint("make it with a key nearer the first")
		}
		key.Ceilings = append(key.Ceilings, netpolicy.Ceiling{Owner: key.ID, Rules: rules})
	}
	err = s.insertKey(ctx, key)
	if errors.Is(err, database.ErrExists) {
		err = errdefs.New(errdefs.IdempotencyConflict, "this request already made the key %s, whose secret is not kept", key.ID).
			WithHint("revoke that key, and make another")
	}
	return key, secret, err
}

// maxCeilings bounds a line of keys, each of which has a copy of every ceiling above it.
const maxCeilings = 16

func (s *Service) insertKey(ctx context.Context, key *apikey.Key) error {
	details := audit.Details{"name": key.Name, "scopes": key.Scopes, "ceilings": key.Ceilings}
	if key.Isolation != "" {
		details["require_isolation"] = key.Isolation
	}
	return s.DB.InsertKey(ctx, key, audit.New(ctx, key.Team, audit.KeyCreate, key.ID, details))
}

func newKey(id, team, name, secret string, scopes []apikey.Scope) *apikey.Key {
	hash, _ := apikey.Hash(secret)
	ordered := slices.DeleteFunc(slices.Clone(apikey.AllScopes), func(s apikey.Scope) bool { return !slices.Contains(scopes, s) })
	return &apikey.Key{ID: id, Team: team, Name: name, Hash: hash, Hint: secret[:hintSize], Scopes: ordered, CreatedAt: database.Now()}
}

// ListKeys lists the keys of a team, by default the caller's.
func (s *Service) ListKeys(ctx context.Context, caller *apikey.Key, team string, page database.Page) ([]*apikey.Key, error) {
	id, err := s.administered(ctx, caller, team)
	if err != nil {
		return nil, err
	}
	return s.DB.Keys(ctx, id, page)
}

// RevokeKey ends a key for good.
func (s *Service) RevokeKey(ctx context.Context, caller *apikey.Key, id string) error {
	if err := caller.Require(apikey.Admin); err != nil {
		return err
	}
	notOperator := caller.Require(apikey.Operator)
	key, err := s.DB.Key(ctx, id)
	switch {
	case errors.Is(err, database.ErrNotFound), err == nil && key.Team != caller.Team && notOperator != nil:
		return errdefs.New(errdefs.NotFound, "there is no key %.40q", id).WithHint("give the ID that `paddock key ls` shows")
	case err != nil:
		return err
	case key.Require(apikey.Operator) == nil && notOperator != nil:
		return notOperator
	}
	if err := s.DB.RevokeKey(ctx, id, database.Now(), audit.New(ctx, key.Team, audit.KeyRevoke, id, nil)); err != nil {
		return err
	}
	if s.OnRevoke != nil {
		s.OnRevoke(ctx)
	}
	return nil
}

// administered returns the ID of a team whose keys the caller may manage.
func (s *Service) administered(ctx context.Context, caller *apikey.Key, ref string) (string, error) {
	if err := caller.Require(apikey.Admin); err != nil || ref == "" {
		return caller.Team, err
	}
	team, err := s.team(ctx, ref)
	if err == nil && team.ID == caller.Team {
		return team.ID, nil
	}
	// Checked before the lookup's own error, which would tell which teams exist.
	if err := caller.Require(apikey.Operator); err != nil {
		return "", err
	}
	if err != nil {
		return "", err
	}
	return team.ID, nil
}

// Bootstrap makes secret a key with every scope in the default team. It is for
// the server's own host, where owning the home folder is proof enough.
func (s *Service) Bootstrap(ctx context.Context, name, secret string) error {
	team := &apikey.Team{ID: ids.New(ids.Team), Name: defaultTeam, CreatedAt: database.Now()}
	err := s.DB.InsertTeam(ctx, team, audit.New(ctx, team.ID, audit.TeamCreate, team.Name, nil))
	if errors.Is(err, database.ErrExists) {
		team, err = s.DB.Team(ctx, defaultTeam)
	}
	if err != nil {
		return err
	}
	return s.insertKey(ctx, newKey(ids.New(ids.Key), team.ID, name, secret, apikey.AllScopes))
}
