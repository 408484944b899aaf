package auth

import (
	"context"
	"errors"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// WithUncheckedErrors wraps a database so that a lookup of a credential fails with an *audit.UncheckedError, which
// names the credential. An edge that refuses a request during an outage can then still record who made the request.
func WithUncheckedErrors(db Database) Database { return uncheckedErrorDB{db} }

type uncheckedErrorDB struct{ Database }

func (db uncheckedErrorDB) KeyByHash(ctx context.Context, hash string) (*apikey.Key, error) {
	key, err := db.Database.KeyByHash(ctx, hash)
	return key, wrapUnchecked(audit.Credential{KeyHash: hash}, err)
}

func (db uncheckedErrorDB) Key(ctx context.Context, id string) (*apikey.Key, error) {
	key, err := db.Database.Key(ctx, id)
	return key, wrapUnchecked(audit.Credential{KeyID: id}, err)
}

func (db uncheckedErrorDB) Session(ctx context.Context, hash string) (*database.Session, error) {
	session, err := db.Database.Session(ctx, hash)
	return session, wrapUnchecked(audit.Credential{SessionHash: hash}, err)
}

// DeleteSession counts as a lookup, because a sign-in link is checked by deleting it.
func (db uncheckedErrorDB) DeleteSession(ctx context.Context, hash string, events ...*audit.Event) error {
	err := db.Database.DeleteSession(ctx, hash, events...)
	return wrapUnchecked(audit.Credential{SessionHash: hash}, err)
}

// wrapUnchecked leaves ErrNotFound alone: in that case the credential has been checked, and is wrong.
func wrapUnchecked(credential audit.Credential, err error) error {
	if err == nil || errors.Is(err, database.ErrNotFound) {
		return err
	}
	return &audit.UncheckedError{Credential: credential, Err: err}
}
