// Package idempotency makes a request that changes something safe to retry under an idempotency key. It runs in the
// server.
//
// Replies are not stored, because they hold users' output. Instead, the handler runs again. A handler that creates
// something takes its ID from [ID], which is the same on every attempt, and so finds the thing already there.
// A handler that changes something asks [AlreadyDone] first.
package idempotency

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/storage/database"
)

const maxKeyLength = 255

// Database is what a key store needs of the database.
type Database interface {
	BeginIdempotentRequest(ctx context.Context, r *database.IdempotentRequest) error
	FinishIdempotentRequest(ctx context.Context, team, key string, durable bool) error
}

// KeyStore records the idempotency keys that have been used.
type KeyStore struct {
	DB Database
	// FingerprintKey keys the hash by which a request is recognized. A request may hold a password, which a plain hash
	// would let a reader of the database guess.
	FingerprintKey []byte
	Replicas       *cluster.Group
}

// attempt is one run of a handler. It travels in the context.
type attempt struct {
	request database.IdempotentRequest
	isRetry bool
	// commit records the work as done, and lets the next attempt begin. Only its first call has any effect.
	commit func()
	// reliesOnDone says that the handler has called AlreadyDone. A retry then has no other way to see that the work was
	// done, so that record must reach the disk.
	reliesOnDone atomic.Bool
}

type contextKey struct{}

func attemptOf(ctx context.Context) (*attempt, bool) {
	a, ok := ctx.Value(contextKey{}).(*attempt)
	return a, ok
}

// Do runs a handler under a team's idempotency key. digest identifies the request's content, and the handler reports
// whether it succeeded. Attempts under one key run one at a time, across all replicas.
func (s *KeyStore) Do(ctx context.Context, team, key string, digest []byte, handler func(context.Context) bool) error {
	if len(key) > maxKeyLength {
		return errdefs.New(errdefs.Invalid, "the idempotency key is %d bytes long", len(key)).
			WithHint("use at most %d bytes, such as a UUID", maxKeyLength)
	}
	unlock, err := s.Replicas.Lock(ctx, fmt.Sprintf("request %x", sha256.Sum256([]byte(team+key))))
	if err != nil {
		return err
	}
	defer unlock()

	a, err := s.begin(ctx, team, key, digest)
	if err != nil {
		return err
	}
	a.commit = sync.OnceFunc(func() {
		defer unlock()
		if err := s.DB.FinishIdempotentRequest(ctx, team, key, a.reliesOnDone.Load()); err != nil {
			slog.Error("cannot record a finished request", "error", err)
		}
	})

	if handler(context.WithValue(ctx, contextKey{}, a)) {
		a.commit()
	}
	return nil
}

func (s *KeyStore) begin(ctx context.Context, team, key string, digest []byte) (*attempt, error) {
	mac := hmac.New(sha256.New, s.FingerprintKey)
	mac.Write(digest)
	fingerprint := hex.EncodeToString(mac.Sum(nil))
	seed := rand.Text()

	// The database overwrites the request with the stored record if the key has been used before.
	request := database.IdempotentRequest{
		Team:        team,
		Key:         key,
		Fingerprint: fingerprint,
		Seed:        seed,
		CreatedAt:   database.Now(),
	}
	if err := s.DB.BeginIdempotentRequest(ctx, &request); err != nil {
		return nil, fmt.Errorf("record the idempotency key: %w", err)
	}
	if request.Fingerprint != fingerprint {
		return nil, errdefs.New(errdefs.IdempotencyConflict, "the idempotency key has been used for a different request").
			WithHint("send a new key with each new request")
	}
	return &attempt{request: request, isRetry: request.Seed != seed}, nil
}

// ID returns the ID for the thing of a kind that the request creates. It is the same on every attempt, and is random if
// the request has no idempotency key.
func ID(ctx context.Context, kind ids.Kind) string {
	if a, ok := attemptOf(ctx); ok {
		return ids.Derive(kind, a.request.Seed)
	}
	return ids.New(kind)
}

// AlreadyDone reports whether an earlier attempt has recorded the work as done.
func AlreadyDone(ctx context.Context) bool {
	a, ok := attemptOf(ctx)
	if !ok {
		return false
	}
	a.reliesOnDone.Store(true)
	return a.request.Done
}

// IsRetry reports whether there has been an earlier attempt. That attempt may have done the work even if AlreadyDone is
// false, since the server may have died before it could record that.
func IsRetry(ctx context.Context) bool {
	a, ok := attemptOf(ctx)
	return ok && a.isRetry
}

// CommitWith makes the transaction that writes an event also record the work as done, so that no crash can come between
// the two. It returns the event.
//
// A handler that is called as only one part of a larger request must be given a context from WithSeed, or its event
// would mark the whole request as done.
func CommitWith(ctx context.Context, e *audit.Event) *audit.Event {
	if a, ok := attemptOf(ctx); ok && a.request.Key != "" && e != nil {
		e.CompletesRequest = &audit.IdempotentRequest{Team: a.request.Team, Key: a.request.Key}
	}
	return e
}

// Commit records the work as done before the handler returns. It is for a handler that goes on to wait for something,
// and lets a retry wait alongside it.
func Commit(ctx context.Context) {
	if a, ok := attemptOf(ctx); ok {
		a.commit()
	}
}

// WithSeed returns a context in which ID derives its results from a seed, and nothing is recorded. It is for the
// server's own work, which keeps track of its progress itself.
func WithSeed(ctx context.Context, seed string) context.Context {
	a := &attempt{request: database.IdempotentRequest{Seed: seed}, commit: func() {}}
	return context.WithValue(ctx, contextKey{}, a)
}
