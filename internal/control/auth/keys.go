package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

const (
	// hintLength is how many leading characters of a secret are stored, so that a user can recognize the key.
	hintLength = 10
	// maxCeilings limits a chain of keys that create each other, since each key copies all its ancestors' ceilings.
	maxCeilings = 16
)

// KeyRequest describes a new API key. Every field is optional.
type KeyRequest struct {
	// Team defaults to the caller's team. Only an operator may name another.
	Team   string
	Name   string
	Scopes []apikey.Scope
	TTL    time.Duration
	// Ceiling is the most that the key's sandboxes may reach. Nil adds no limit, and an empty list allows nothing.
	Ceiling []string
	// Isolation, if set, restricts the key to sandboxes with that isolation.
	Isolation sandbox.Isolation
}

// CreateKey returns a new API key and its secret, which can never be read again.
//
// The new key is never more powerful than the caller. It can have only the caller's scopes, inherits the caller's
// ceilings and required isolation, and expires no later than the caller does.
func (s *Service) CreateKey(ctx context.Context, caller *apikey.Key, req KeyRequest) (*apikey.Key, string, error) {
	team, err := s.administeredTeam(ctx, caller, req.Team)
	if err != nil {
		return nil, "", err
	}
	if err := s.Quotas.RequireNoQuota(ctx, caller); err != nil {
		return nil, "", err
	}
	if len(req.Scopes) == 0 {
		req.Scopes = apikey.DefaultScopes
	}
	if err := req.validate(caller); err != nil {
		return nil, "", err
	}

	secret := apikey.NewSecret()
	key := newKey(idempotency.ID(ctx, ids.Key), team, req.Name, secret, req.Scopes)
	key.Isolation = cmp.Or(caller.Isolation, req.Isolation)
	if req.TTL > 0 {
		key.ExpiresAt = key.CreatedAt.Add(req.TTL)
	}
	key.ExpiresAt = limitExpiry(key.ExpiresAt, caller)
	key.Ceilings, err = req.ceilings(caller, key.ID)
	if err != nil {
		return nil, "", err
	}

	err = s.insertKey(ctx, key)
	if errors.Is(err, database.ErrExists) {
		return nil, "", errdefs.New(errdefs.IdempotencyConflict,
			"this request already created the key %s, and its secret cannot be shown again", key.ID).
			WithHint("revoke that key, and create another")
	}
	if err != nil {
		return nil, "", err
	}
	return key, secret, nil
}

func (r KeyRequest) validate(caller *apikey.Key) error {
	if r.Name != "" {
		if err := sandbox.ValidateName("key", r.Name); err != nil {
			return err
		}
	}
	if err := r.Isolation.ValidateRequirement(); err != nil {
		return err
	}
	for _, scope := range r.Scopes {
		if !slices.Contains(apikey.AllScopes, scope) {
			return errdefs.New(errdefs.Invalid, "%q is not a scope", scope).WithHint("choose from %v", apikey.AllScopes)
		}
		if err := caller.Require(scope); err != nil {
			return err
		}
	}
	return nil
}

// ceilings returns the new key's ceilings: the caller's, followed by the ceiling in the request.
func (r KeyRequest) ceilings(caller *apikey.Key, keyID string) ([]netpolicy.Ceiling, error) {
	inherited := slices.Clone(caller.Ceilings)
	if r.Ceiling == nil {
		return inherited, nil
	}

	rules, err := netpolicy.ParseAll("ceiling", r.Ceiling)
	if err != nil {
		return nil, err
	}
	if len(inherited) >= maxCeilings {
		return nil, errdefs.New(errdefs.Invalid,
			"the key would have more than %d ceilings, counting the ceilings that it inherits", maxCeilings).
			WithHint("create it with a key that has fewer ceilings")
	}
	return append(inherited, netpolicy.Ceiling{Owner: keyID, Rules: rules}), nil
}

// limitExpiry brings an expiry forward, if need be, so that a credential does not outlive the key that issues it. The
// zero time means never.
func limitExpiry(expiry time.Time, issuer *apikey.Key) time.Time {
	if issuer.ExpiresAt.IsZero() {
		return expiry
	}
	if expiry.IsZero() || expiry.After(issuer.ExpiresAt) {
		return issuer.ExpiresAt
	}
	return expiry
}

// newKey returns the record for a well-formed secret. It puts the scopes in their standard order, without repeats.
func newKey(id, team, name, secret string, scopes []apikey.Scope) *apikey.Key {
	hash, _ := apikey.Hash(secret)
	ordered := slices.DeleteFunc(slices.Clone(apikey.AllScopes), func(scope apikey.Scope) bool {
		return !slices.Contains(scopes, scope)
	})
	return &apikey.Key{
		ID:        id,
		Team:      team,
		Name:      name,
		Hash:      hash,
		Hint:      secret[:hintLength],
		Scopes:    ordered,
		CreatedAt: database.Now(),
	}
}

func (s *Service) insertKey(ctx context.Context, key *apikey.Key) error {
	details := audit.Details{"name": key.Name, "scopes": key.Scopes, "ceilings": key.Ceilings}
	if key.Isolation != "" {
		details["require_isolation"] = key.Isolation
	}
	return s.DB.InsertKey(ctx, key, audit.New(ctx, key.Team, audit.KeyCreate, key.ID, details))
}

// ListKeys lists the API keys of a team, which defaults to the caller's.
func (s *Service) ListKeys(
	ctx context.Context, caller *apikey.Key, teamRef string, page database.Page,
) ([]*apikey.Key, error) {
	team, err := s.administeredTeam(ctx, caller, teamRef)
	if err != nil {
		return nil, err
	}
	return s.DB.Keys(ctx, team, page)
}

// RevokeKey disables an API key permanently. Only an operator may revoke another team's key, or an operator's key.
func (s *Service) RevokeKey(ctx context.Context, caller *apikey.Key, id string) error {
	if err := caller.Require(apikey.Admin); err != nil {
		return err
	}

	key, err := s.DB.Key(ctx, id)
	if errors.Is(err, database.ErrNotFound) {
		return errKeyNotFound(id)
	}
	if err != nil {
		return err
	}
	if key.Team != caller.Team && !caller.Has(apikey.Operator) {
		// Any other answer would reveal that the key exists.
		return errKeyNotFound(id)
	}
	if key.Has(apikey.Operator) {
		if err := caller.Require(apikey.Operator); err != nil {
			return err
		}
	}

	event := audit.New(ctx, key.Team, audit.KeyRevoke, id, nil)
	if err := s.DB.RevokeKey(ctx, id, database.Now(), event); err != nil {
		return err
	}
	if s.OnRevoke != nil {
		s.OnRevoke(ctx)
	}
	return nil
}

func errKeyNotFound(id string) error {
	return errdefs.New(errdefs.NotFound, "there is no key %.40q", id).WithHint("give the ID that `paddock key ls` shows")
}

// Bootstrap registers a secret as an API key with every scope in the default team, and creates that team if need be.
// It checks no caller, because only the server itself calls it: access to the server's home directory is proof enough.
func (s *Service) Bootstrap(ctx context.Context, name, secret string) error {
	team, err := s.ensureTeam(ctx, defaultTeam)
	if err != nil {
		return fmt.Errorf("create the default team: %w", err)
	}
	return s.insertKey(ctx, newKey(ids.New(ids.Key), team.ID, name, secret, apikey.AllScopes))
}
