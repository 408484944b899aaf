package auth

import (
	"context"
	"errors"
	"time"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// recheckInterval is how soon a request that is in progress notices that its credential has stopped working.
const recheckInterval = 2 * time.Second

// Authenticate returns the API key that a secret belongs to. It fails if that key has expired or been revoked.
func (s *Service) Authenticate(ctx context.Context, secret string) (*apikey.Key, error) {
	if secret == "" {
		return nil, errUnauthenticated("the request has no API key")
	}
	hash, wellFormed := apikey.Hash(secret)
	if !wellFormed {
		return nil, errUnauthenticated("the API key is malformed: it must be pdk_ and 40 hexadecimal digits")
	}
	return requireValid(s.DB.KeyByHash(ctx, hash))
}

// ValidKey returns the API key with an ID, unless that key has expired or been revoked. An ID is no secret, so the
// caller must have other proof that it acts for the key, such as a scoped token or a stored job.
func (s *Service) ValidKey(ctx context.Context, id string) (*apikey.Key, error) {
	return requireValid(s.DB.Key(ctx, id))
}

// requireValid takes the result of looking up a key, and refuses a key that is unknown, revoked or expired.
func requireValid(key *apikey.Key, err error) (*apikey.Key, error) {
	if errors.Is(err, database.ErrNotFound) {
		return nil, errUnauthenticated("this server does not know the API key")
	}
	if err != nil {
		return nil, err
	}

	if !key.RevokedAt.IsZero() {
		return nil, errUnauthenticated("the API key has been revoked")
	}
	if !key.ExpiresAt.IsZero() && time.Now().After(key.ExpiresAt) {
		return nil, errUnauthenticated("the API key has expired")
	}
	return key, nil
}

func errUnauthenticated(reason string) error {
	return errdefs.New(errdefs.Unauthenticated, "%s", reason).
		WithHint("send a key as `Authorization: Bearer pdk_…`; `paddock env` on the server's host prints a key")
}

// WhileValid returns a context that is canceled when a key, or the session that it came from, stops working. This is
// how revoking a key also closes the key's streams and terminals. The context's cause gives the reason.
func (s *Service) WhileValid(ctx context.Context, key *apikey.Key) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	// Most requests finish before the first check is due, and so never start a goroutine.
	timer := time.AfterFunc(recheckInterval, func() { cancel(s.awaitInvalid(ctx, key)) })
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// awaitInvalid polls a credential until it stops working, and returns the reason. It returns nil if ctx is canceled
// first. Other errors are ignored, so that an outage of the database does not cut off every stream.
func (s *Service) awaitInvalid(ctx context.Context, key *apikey.Key) error {
	ticker := time.NewTicker(recheckInterval)
	defer ticker.Stop()
	for {
		if err := s.recheck(ctx, key); errdefs.Is(err, errdefs.Unauthenticated) {
			return err
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *Service) recheck(ctx context.Context, key *apikey.Key) error {
	if key.Session != "" {
		_, _, err := s.findSession(ctx, key.Session)
		return err
	}
	_, err := s.ValidKey(ctx, key.ID)
	return err
}
