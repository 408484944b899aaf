package auth

import (
	"context"
	"errors"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// WithUncheckedErrors wraps a store so that a failed lookup of a credential is an *audit.UncheckedError. The edge that
// refuses the call can then record who made it.
func WithUncheckedErrors(db Store) Store { return credentialStore{db} }

type credentialStore struct{ Store }

func (s credentialStore) KeyByHash(ctx context.Context, hash string) (*apikey.Key, error) {
	key, err := s.Store.KeyByHash(ctx, hash)
	return key, unchecked(audit.Credential{KeyHash: hash}, err)
}

func (s credentialStore) Key(ctx context.Context, id string) (*apikey.Key, error) {
	key, err := s.Store.Key(ctx, id)
	return key, unchecked(audit.Credential{KeyID: id}, err)
}

func (s credentialStore) Session(ctx context.Context, hash string) (*database.Session, error) {
	session, err := s.Store.Session(ctx, hash)
	return session, unchecked(audit.Credential{SessionHash: hash}, err)
}

// DeleteSession is part of the check of a sign-in link, which works only once.
func (s credentialStore) DeleteSession(ctx context.Context, hash string, events ...*audit.Event) error {
	return unchecked(audit.Credential{SessionHash: hash}, s.Store.DeleteSession(ctx, hash, events...))
}

func unchecked(credential audit.Credential, err error) error {
	if err == nil || errors.Is(err, database.ErrNotFound) {
		return err
	}
	return &audit.UncheckedError{Credential: credential, Err: err}
}
