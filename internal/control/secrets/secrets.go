// Package secrets stores credentials. A value can be written and used, and never read back.
package secrets

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/keyring"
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

// Limits on a secret.
const (
	MaxValue = 16 << 10
	maxScope = 64
)

// Store is what the service needs of the database.
type Store interface {
	SaveSecret(ctx context.Context, secret *database.Secret, events ...*audit.Event) error
	Secret(ctx context.Context, team, ref string) (*database.Secret, error)
	Secrets(ctx context.Context, team string, page database.Page) ([]*database.Secret, error)
	DeleteSecret(ctx context.Context, id string, events ...*audit.Event) error
}

// Sandboxes brings the gateways of a team's running sandboxes up to date.
type Sandboxes interface {
	Reconfigure(ctx context.Context, team string, which func(*sandbox.Sandbox) bool) error
}

// Service holds the use cases of secrets.
type Service struct {
	DB        Store
	Ring      *keyring.Ring
	Sandboxes Sandboxes
}

// Request sets a secret. One that exists keeps its scope and header where those are nil.
// Its value must always be given, so nobody can point a value that they do not know at a host of their own.
type Request struct {
	Name, Value string
	Scope       []string
	Header      *string
}

// UnscopedRequest sets a secret that need not have a scope. One that has a scope keeps it.
type UnscopedRequest struct {
	Name, Value string
	// Exists says whether there must be one of that name, or must not be.
	Exists bool
	// Labels are left as they are if nil, and Guarded is for a new one.
	database.SecretDetails
}

// label ties a value to where it may go, so that editing the database cannot send it elsewhere.
func label(secret *database.Secret) string {
	return fmt.Sprintf("%s %q %q", secret.ID, netpolicy.Strings(secret.Scope), secret.Header)
}

// Reveal returns a value, for a sandbox's gateway alone.
func (s *Service) Reveal(ctx context.Context, secret *database.Secret) (string, error) {
	return s.Decrypt(ctx, secret.Ciphertext, label(secret))
}

// Encrypt encrypts a team's text as it would a secret. Unseal must be given the same label.
func (s *Service) Encrypt(ctx context.Context, team, text, label string) ([]byte, error) {
	return s.Ring.Encrypt(ctx, team, keyring.Secrets, []byte(text), label)
}

// Decrypt decrypts.
func (s *Service) Decrypt(ctx context.Context, sealed []byte, label string) (string, error) {
	text, err := s.Ring.Decrypt(ctx, sealed, label)
	return string(text), err
}

// Set makes or rotates a secret. When it returns, no running sandbox will use the old value again.
func (s *Service) Set(ctx context.Context, caller *apikey.Key, req Request) (*database.Secret, error) {
	return s.set(ctx, caller, req, func(*database.Secret) error { return nil })
}

// SetUnscoped is Set for a secret that goes wherever a key that may manage sandboxes has a header send it.
func (s *Service) SetUnscoped(ctx context.Context, caller *apikey.Key, req UnscopedRequest) (*database.Secret, error) {
	return s.set(ctx, caller, Request{Name: req.Name, Value: req.Value}, func(secret *database.Secret) error {
		switch exists := secret.Version > 0; {
		case exists && !req.Exists:
			return errdefs.New(errdefs.Conflict, "a secret is named %q already", req.Name).WithHint("update it, or choose another name")
		case !exists && req.Exists:
			return errNotFound(req.Name)
		case !exists:
			secret.Scope = []netpolicy.Rule{}
			secret.Guarded = req.Guarded
		}
		if req.Labels != nil {
			secret.Labels = req.Labels
		}
		return sandbox.ValidateLabels(req.Labels)
	})
}

// set lets prepare change the record first, which has no version if it is new.
func (s *Service) set(ctx context.Context, caller *apikey.Key, req Request, prepare func(*database.Secret) error) (secret *database.Secret, err error) {
	if err := caller.Require(apikey.Manage); err != nil {
		return nil, err
	}
	if idempotency.AlreadyDone(ctx) {
		secret, err = s.find(ctx, caller.Team, req.Name)
	} else {
		for secret, err = s.save(ctx, caller, req, prepare); errors.Is(err, database.ErrStale) || errors.Is(err, database.ErrExists); {
			secret, err = s.save(ctx, caller, req, prepare)
		}
	}
	if err != nil {
		return nil, err
	}
	idempotency.Commit(ctx)
	return secret, s.Sandboxes.Reconfigure(ctx, caller.Team, func(box *sandbox.Sandbox) bool { return box.Network.UsesSecret(secret.ID) })
}

func (s *Service) save(ctx context.Context, caller *apikey.Key, req Request, prepare func(*database.Secret) error) (*database.Secret, error) {
	team := caller.Team
	value, err := checkValue(req.Value)
	if err == nil {
		err = sandbox.ValidateName("secret", req.Name)
	}
	if err != nil {
		return nil, err
	}
	secret, err := s.DB.Secret(ctx, team, req.Name)
	if errors.Is(err, database.ErrNotFound) {
		secret = &database.Secret{ID: ids.New(ids.Secret), Team: team, Name: req.Name, CreatedAt: database.Now()}
	} else if err != nil {
		return nil, err
	}
	if err := prepare(secret); err != nil {
		return nil, err
	}
	if req.Scope != nil || secret.Scope == nil {
		scope, err := parseScope(req.Scope)
		if err != nil {
			return nil, err
		}
		// A scope is a rule in every sandbox that holds the secret, under this key's ceiling or not.
		if len(caller.Ceilings) > 0 && secret.Scope != nil && !slices.Equal(netpolicy.Strings(scope), netpolicy.Strings(secret.Scope)) {
			return nil, errdefs.New(errdefs.Forbidden, "an API key with a ceiling cannot change a secret's scope").WithHint("store it under another name")
		}
		secret.Scope = scope
	}
	if req.Header != nil {
		if secret.Header, err = inject.ParseHeader(*req.Header); err != nil {
			return nil, err
		}
	}
	secret.Version = secret.Version + 1
	secret.UpdatedAt = database.Now()
	if secret.Ciphertext, err = s.Encrypt(ctx, team, value, label(secret)); err != nil {
		return nil, err
	}
	return secret, s.DB.SaveSecret(ctx, secret, idempotency.CommitWith(ctx, audit.New(ctx, team, audit.SecretSet, secret.Name,
		audit.Details{"secret_id": secret.ID, "scope": netpolicy.Strings(secret.Scope), "header": secret.Header, "version": secret.Version})))
}

// checkValue drops the space around a value, which no header could carry. Its errors never quote it.
func checkValue(value string) (string, error) {
	value = strings.TrimSpace(strings.TrimPrefix(value, "\ufeff"))
	switch {
	case len(value) < mask.MinSecretLength:
		return "", errdefs.New(errdefs.Invalid, "the secret's value is empty, or under %d bytes", mask.MinSecretLength).WithHint("check that it was passed whole")
	case len(value) > MaxValue:
		return "", errdefs.New(errdefs.TooLarge, "the secret's value is over %s", sandbox.FormatBytes(MaxValue)).WithHint("check that it is the right file")
	case !httpguts.ValidHeaderFieldValue(value):
		return "", errdefs.New(errdefs.Invalid, "the secret's value has several lines or a control character, so no header could carry it").
			WithHint("give the token alone; key files cannot be brokered")
	}
	return value, nil
}

func parseScope(texts []string) ([]netpolicy.Rule, error) {
	if len(texts) == 0 || len(texts) > maxScope {
		return nil, errdefs.New(errdefs.Invalid, "a secret needs a scope of 1 to %d rules", maxScope).WithHint("say where it may be sent, as in --scope api.example.com")
	}
	rules, err := netpolicy.ParseAll("scope", texts)
	if i := slices.IndexFunc(rules, func(r netpolicy.Rule) bool { return !r.HasExplicitHosts() }); i >= 0 {
		return nil, netpolicy.ErrorAtIndex("scope", i, errdefs.New(errdefs.Invalid, "a secret cannot be sent to %s", rules[i]).
			WithHint("name its hosts, as in api.example.com or *.example.com; tunnels, addresses and presets never get one"))
	}
	return rules, err
}

func (s *Service) find(ctx context.Context, team, ref string) (*database.Secret, error) {
	secret, err := s.DB.Secret(ctx, team, ref)
	if errors.Is(err, database.ErrNotFound) {
		return nil, errNotFound(ref)
	}
	return secret, err
}

func errNotFound(ref string) error {
	return errdefs.New(errdefs.SecretNotFound, "there is no secret %.80q", ref).WithHint("list them with `paddock secret ls`")
}

// Get describes a secret.
func (s *Service) Get(ctx context.Context, caller *apikey.Key, ref string) (*database.Secret, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	return s.find(ctx, caller.Team, ref)
}

// List describes the team's secrets.
func (s *Service) List(ctx context.Context, caller *apikey.Key, page database.Page) ([]*database.Secret, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	return s.DB.Secrets(ctx, caller.Team, page)
}

// Delete revokes a secret from every sandbox. When it returns, the requests that carry it have been cut off.
func (s *Service) Delete(ctx context.Context, caller *apikey.Key, ref string) error {
	if err := caller.Require(apikey.Manage); err != nil {
		return err
	}
	if !idempotency.AlreadyDone(ctx) {
		secret, err := s.find(ctx, caller.Team, ref)
		if err == nil {
			err = s.DB.DeleteSecret(ctx, secret.ID, idempotency.CommitWith(ctx, audit.New(ctx, caller.Team, audit.SecretDelete, secret.Name, audit.Details{"secret_id": secret.ID})))
		}
		if err != nil {
			return err
		}
		idempotency.Commit(ctx)
	}
	// A retry no longer knows the ID, so every sandbox that has a secret is looked at.
	return s.Sandboxes.Reconfigure(ctx, caller.Team, func(box *sandbox.Sandbox) bool { return len(box.Network.Grants)+len(box.Network.Headers) > 0 })
}
