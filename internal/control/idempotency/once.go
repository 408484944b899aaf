// Package idempotency makes a mutation safe to retry under an idempotency key.
//
// Replies are not stored, since they hold users' output. Instead a retry gets
// the IDs of the first try, so a use case that makes something finds it already
// made, and one that changes something asks Done.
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

const maxKey = 255

// Database is what a ledger needs of the database.
type Database interface {
	BeginIdempotentRequest(ctx context.Context, a *database.IdempotentRequest) error
	FinishIdempotentRequest(ctx context.Context, team, key string, decisive bool) error
}

// KeyStore records attempts.
type KeyStore struct {
	DB Database
	// FingerprintKey hides the requests behind their fingerprints, since one may hold a password.
	FingerprintKey []byte

	Replicas *cluster.Group
}

type attempt struct {
	database.IdempotentRequest
	commit   func()
	repeated bool
	// asked says that the work goes by Done, and would not find itself made.
	asked atomic.Bool
}

type contextKey struct{}

// Do runs fn under a team's key. digest stands for the request, and fn
// reports whether it succeeded. Tries under one key run one after another.
func (l *KeyStore) Do(ctx context.Context, team, key string, digest []byte, fn func(context.Context) bool) error {
	if len(key) > maxKey {
		return errdefs.New(errdefs.Invalid, "the idempotency key has %d bytes", len(key)).WithHint("use at most %d, such as a UUID", maxKey)
	}
	release, err := l.Replicas.Lock(ctx, fmt.Sprintf("request %x", sha256.Sum256([]byte(team+key))))
	if err != nil {
		return err
	}
	defer release()
	mac := hmac.New(sha256.New, l.FingerprintKey)
	mac.Write(digest)
	fingerprint := hex.EncodeToString(mac.Sum(nil))
	a := &attempt{IdempotentRequest: database.IdempotentRequest{Team: team, Key: key, Fingerprint: fingerprint, Seed: rand.Text(), CreatedAt: database.Now()}}
	seed := a.Seed
	if err := l.DB.BeginIdempotentRequest(ctx, &a.IdempotentRequest); err != nil {
		return err
	}
	a.repeated = a.Seed != seed
	if a.Fingerprint != fingerprint {
		return errdefs.New(errdefs.IdempotencyConflict, "the idempotency key has been used for a different request").
			WithHint("send a new key with each new request")
	}
	a.commit = sync.OnceFunc(func() {
		defer release()
		if err := l.DB.FinishIdempotentRequest(ctx, team, key, a.asked.Load()); err != nil {
			slog.Error("cannot record a finished request", "error", err)
		}
	})
	if fn(context.WithValue(ctx, contextKey{}, a)) {
		a.commit()
	}
	return nil
}

// ID returns an ID for the thing that the call makes: the same on every try.
func ID(ctx context.Context, kind ids.Kind) string {
	if a, ok := ctx.Value(contextKey{}).(*attempt); ok {
		return ids.Derive(kind, a.Seed)
	}
	return ids.New(kind)
}

// AlreadyDone reports whether an earlier try has done the work.
func AlreadyDone(ctx context.Context) bool {
	a, ok := ctx.Value(contextKey{}).(*attempt)
	if ok {
		a.asked.Store(true)
	}
	return ok && a.Done
}

// IsRetry reports whether there has been an earlier try. One that is not Done may have done the work all the same, and died before it could say so.
func IsRetry(ctx context.Context) bool {
	a, ok := ctx.Value(contextKey{}).(*attempt)
	return ok && a.repeated
}

// CommitWith has the write of an event record the work as done, so that no crash comes between the two. It returns the event.
// A use case that is only a part of another's work must be called Under a seed.
func CommitWith(ctx context.Context, e *audit.Event) *audit.Event {
	if a, ok := ctx.Value(contextKey{}).(*attempt); ok && a.Key != "" && e != nil {
		e.CompletesRequest = &audit.IdempotentRequest{Team: a.Team, Key: a.Key}
	}
	return e
}

// Commit records the work as done, for a call that then goes on to wait.
func Commit(ctx context.Context) {
	if a, ok := ctx.Value(contextKey{}).(*attempt); ok {
		a.commit()
	}
}

// WithSeed returns a context in which ID gives what a seed stands for. It is for the server's own work, which keeps its own record of what is done.
func WithSeed(ctx context.Context, seed string) context.Context {
	return context.WithValue(ctx, contextKey{}, &attempt{IdempotentRequest: database.IdempotentRequest{Seed: seed}, commit: func() {}})
}
