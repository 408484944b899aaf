package secrets

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/host/gateway/inject"
	"github.com/paddock-run/paddock/internal/host/gateway/mask"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

const (
	maxValueSize  = 16 << 10
	maxScopeRules = 64

	byteOrderMark = "\ufeff"
)

// Request creates or replaces a secret.
type Request struct {
	Name string
	// Value is always required. Otherwise a caller who does not know the value could point it at a host of their own.
	Value string
	// Scope and Header, if nil, leave an existing secret's scope and header as they are. A new secret needs a scope.
	Scope  []string
	Header *string
}

// UnscopedRequest creates a secret that has no scope, or replaces a secret's value and leaves its scope alone.
type UnscopedRequest struct {
	Name  string
	Value string
	// Exists says whether a secret with the name must exist already, or must not.
	Exists bool
	// Nil Labels leave the secret's labels as they are. Guarded applies only to a new secret.
	database.SecretDetails
}

// An editFunc applies a request to a secret's record, all but the value. A new secret's record has the version 0.
type editFunc func(secret *database.Secret) error

// Set creates or replaces a secret. Once it has returned, no running sandbox uses the old value again.
func (s *Service) Set(ctx context.Context, caller *apikey.Key, req Request) (*database.Secret, error) {
	return s.set(ctx, caller, req.Name, req.Value, func(secret *database.Secret) error {
		return req.apply(caller, secret)
	})
}

func (r Request) apply(caller *apikey.Key, secret *database.Secret) error {
	isNew := secret.Scope == nil
	if r.Scope != nil || isNew {
		scope, err := parseScope(r.Scope)
		if err != nil {
			return err
		}
		// A scope acts as an allow rule in every sandbox that has the secret, even outside this key's ceiling.
		changed := !isNew && !slices.Equal(netpolicy.Strings(scope), netpolicy.Strings(secret.Scope))
		if changed && len(caller.Ceilings) > 0 {
			return errdefs.New(errdefs.Forbidden, "an API key with a ceiling cannot change a secret's scope").
				WithHint("store the secret under another name")
		}
		secret.Scope = scope
	}

	if r.Header != nil {
		header, err := inject.ParseHeader(*r.Header)
		if err != nil {
			return err
		}
		secret.Header = header
	}
	return nil
}

// SetUnscoped is like Set, but a new secret gets no scope, as E2B's API expects. Any key that may manage sandboxes can
// send such a secret to any host, by naming the secret in a header rule.
func (s *Service) SetUnscoped(ctx context.Context, caller *apikey.Key, req UnscopedRequest) (*database.Secret, error) {
	return s.set(ctx, caller, req.Name, req.Value, req.apply)
}

func (r UnscopedRequest) apply(secret *database.Secret) error {
	exists := secret.Version > 0
	if exists && !r.Exists {
		return errdefs.New(errdefs.Conflict, "a secret named %q already exists", r.Name).
			WithHint("update that secret, or choose another name")
	}
	if !exists && r.Exists {
		return errNotFound(r.Name)
	}

	if !exists {
		secret.Scope = []netpolicy.Rule{}
		secret.Guarded = r.Guarded
	}
	if r.Labels != nil {
		secret.Labels = r.Labels
	}
	return sandbox.ValidateLabels(r.Labels)
}

// set stores a secret, and then reconfigures the sandboxes that use it.
func (s *Service) set(
	ctx context.Context, caller *apikey.Key, name, value string, edit editFunc,
) (*database.Secret, error) {
	if err := caller.Require(apikey.Manage); err != nil {
		return nil, err
	}
	secret, err := s.save(ctx, caller.Team, name, value, edit)
	if err != nil {
		return nil, err
	}
	idempotency.Commit(ctx)

	usesSecret := func(box *sandbox.Sandbox) bool { return box.Network.UsesSecret(secret.ID) }
	if err := s.Sandboxes.Reconfigure(ctx, caller.Team, usesSecret); err != nil {
		return nil, err
	}
	return secret, nil
}

// save writes the next version of a secret, unless an earlier attempt at the request has done so.
func (s *Service) save(ctx context.Context, team, name, value string, edit editFunc) (*database.Secret, error) {
	if idempotency.AlreadyDone(ctx) {
		return s.find(ctx, team, name)
	}
	value, err := normalizeValue(value)
	if err != nil {
		return nil, err
	}
	if err := sandbox.ValidateName("secret", name); err != nil {
		return nil, err
	}

	for {
		secret, err := s.trySave(ctx, team, name, value, edit)
		lostRace := errors.Is(err, database.ErrStale) || errors.Is(err, database.ErrExists)
		if !lostRace {
			return secret, err
		}
	}
}

// trySave fails with ErrStale or ErrExists if another request writes the secret at the same time.
func (s *Service) trySave(ctx context.Context, team, name, value string, edit editFunc) (*database.Secret, error) {
	secret, err := s.DB.Secret(ctx, team, name)
	if errors.Is(err, database.ErrNotFound) {
		secret = &database.Secret{ID: ids.New(ids.Secret), Team: team, Name: name, CreatedAt: database.Now()}
	} else if err != nil {
		return nil, err
	}

	if err := edit(secret); err != nil {
		return nil, err
	}
	secret.Version++
	secret.UpdatedAt = database.Now()
	secret.Ciphertext, err = s.Encrypt(ctx, team, value, encryptionLabel(secret))
	if err != nil {
		return nil, err
	}

	event := audit.New(ctx, team, audit.SecretSet, secret.Name, audit.Details{
		"secret_id": secret.ID,
		"scope":     netpolicy.Strings(secret.Scope),
		"header":    secret.Header,
		"version":   secret.Version,
	})
	if err := s.DB.SaveSecret(ctx, secret, idempotency.CommitWith(ctx, event)); err != nil {
		return nil, err
	}
	return secret, nil
}

// normalizeValue validates a value, and trims the white space around it, which no HTTP header could carry. Its errors
// must never quote the value.
func normalizeValue(value string) (string, error) {
	value = strings.TrimSpace(strings.TrimPrefix(value, byteOrderMark))
	if len(value) < mask.MinSecretLength {
		return "", errdefs.New(errdefs.Invalid, "the secret's value is empty, or under %d bytes", mask.MinSecretLength).
			WithHint("check that you passed the whole value")
	}
	if len(value) > maxValueSize {
		return "", errdefs.New(errdefs.TooLarge, "the secret's value is over %s", sandbox.FormatBytes(maxValueSize)).
			WithHint("check that you passed the right file")
	}
	if !httpguts.ValidHeaderFieldValue(value) {
		return "", errdefs.New(errdefs.Invalid,
			"the secret's value has several lines or a control character, so it cannot be sent in an HTTP header").
			WithHint("give only the token; a key file cannot be used as a secret")
	}
	return value, nil
}

func parseScope(texts []string) ([]netpolicy.Rule, error) {
	if len(texts) == 0 || len(texts) > maxScopeRules {
		return nil, errdefs.New(errdefs.Invalid, "a secret needs a scope of 1 to %d rules", maxScopeRules).
			WithHint("say where the secret may be sent, as in --scope api.example.com")
	}
	rules, err := netpolicy.ParseAll("scope", texts)
	if err != nil {
		return nil, err
	}

	for i, rule := range rules {
		if !rule.HasExplicitHosts() {
			err := errdefs.New(errdefs.Invalid, "a secret cannot be sent to %s", rule).
				WithHint("name hosts, as in api.example.com or *.example.com; a scope cannot have tunnels, addresses or presets")
			return nil, netpolicy.ErrorAtIndex("scope", i, err)
		}
	}
	return rules, nil
}
