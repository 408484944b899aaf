// Package secrets stores the credentials that gateways add to sandboxes' requests. It runs in the server.
//
// A caller can write a secret's value and have it used, but can never read it back. Only a sandbox's gateway gets the
// value, through package network.
package secrets

import (
	"context"
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Database is the part of the database that the service uses.
type Database interface {
	SaveSecret(ctx context.Context, secret *database.Secret, events ...*audit.Event) error
	Secret(ctx context.Context, team, ref string) (*database.Secret, error)
	Secrets(ctx context.Context, team string, page database.Page) ([]*database.Secret, error)
	DeleteSecret(ctx context.Context, id string, events ...*audit.Event) error
}

// Sandboxes applies a change in a team's secrets to the gateways of the team's running sandboxes.
type Sandboxes interface {
	Reconfigure(ctx context.Context, team string, affected func(*sandbox.Sandbox) bool) error
}

// Service holds the use cases of secrets.
type Service struct {
	DB        Database
	Ring      *keyring.Ring
	Sandboxes Sandboxes
}

// Get returns the record of the secret with an ID or a name.
func (s *Service) Get(ctx context.Context, caller *apikey.Key, ref string) (*database.Secret, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	return s.find(ctx, caller.Team, ref)
}

// List returns the records of the caller's team's secrets.
func (s *Service) List(ctx context.Context, caller *apikey.Key, page database.Page) ([]*database.Secret, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	return s.DB.Secrets(ctx, caller.Team, page)
}

// Delete deletes a secret, and so revokes it from every sandbox. By the time that Delete returns, the requests in
// progress that carry the secret have been cut off.
func (s *Service) Delete(ctx context.Context, caller *apikey.Key, ref string) error {
	if err := caller.Require(apikey.Manage); err != nil {
		return err
	}

	if !idempotency.AlreadyDone(ctx) {
		secret, err := s.find(ctx, caller.Team, ref)
		if err != nil {
			return err
		}
		event := audit.New(ctx, caller.Team, audit.SecretDelete, secret.Name, audit.Details{"secret_id": secret.ID})
		if err := s.DB.DeleteSecret(ctx, secret.ID, idempotency.CommitWith(ctx, event)); err != nil {
			return err
		}
		idempotency.Commit(ctx)
	}

	// A retry can no longer look up the secret's ID, so every sandbox that might use a secret is reconfigured.
	return s.Sandboxes.Reconfigure(ctx, caller.Team, func(box *sandbox.Sandbox) bool {
		return len(box.Network.Grants) > 0 || len(box.Network.Headers) > 0
	})
}

func (s *Service) find(ctx context.Context, team, ref string) (*database.Secret, error) {
	secret, err := s.DB.Secret(ctx, team, ref)
	if errors.Is(err, database.ErrNotFound) {
		return nil, errNotFound(ref)
	}
	return secret, err
}

func errNotFound(ref string) error {
	return errdefs.New(errdefs.SecretNotFound, "there is no secret %.80q", ref).
		WithHint("list the secrets with `paddock secret ls`")
}

// Reveal decrypts a secret's value. The value must go only to a sandbox's gateway.
func (s *Service) Reveal(ctx context.Context, secret *database.Secret) (string, error) {
	return s.Decrypt(ctx, secret.Ciphertext, encryptionLabel(secret))
}

// encryptionLabel binds a secret's ciphertext to its scope and header. Someone who edits those in the database then
// gets a failure to decrypt, and not the value sent to a host of their own. The label is part of the stored format.
func encryptionLabel(secret *database.Secret) string {
	return fmt.Sprintf("%s %q %q", secret.ID, netpolicy.Strings(secret.Scope), secret.Header)
}

// Encrypt encrypts any text with the key of a team's secrets. Decrypt must be given the same label.
func (s *Service) Encrypt(ctx context.Context, team, text, label string) ([]byte, error) {
	return s.Ring.Encrypt(ctx, team, keyring.Secrets, []byte(text), label)
}

// Decrypt reverses Encrypt.
func (s *Service) Decrypt(ctx context.Context, ciphertext []byte, label string) (string, error) {
	text, err := s.Ring.Decrypt(ctx, ciphertext, label)
	return string(text), err
}
