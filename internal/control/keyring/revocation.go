package keyring

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/sys/keylock"
)

// failuresToRevoke is how many checks in a row an external key must fail to count as revoked. It is more than one so
// that a brief outage of a key service stops no sandboxes.
const failuresToRevoke = 3

// teamState caches a team key that an external key has unwrapped, for as long as the external key keeps working.
// Ring.mu guards it.
type teamState struct {
	// key has no secret until it has first been unwrapped, and again after a revocation.
	key key
	// failures counts the consecutive failures to unwrap the key, and lastErr is the latest.
	failures int
	lastErr  error

	// access is canceled when the external key is revoked.
	access context.Context //nolint:containedctx // It is the key's lifetime, and not a request's.
	revoke context.CancelCauseFunc
}

// stateOf must be called with r.mu held.
func (r *Ring) stateOf(team string) *teamState {
	state := r.teams[team]
	if state == nil {
		state = &teamState{}
		state.access, state.revoke = context.WithCancelCause(context.Background())
		r.teams[team] = state
	}
	return state
}

// resetTeamKey caches a team's key, and forgets the failures of the previous key.
func (r *Ring) resetTeamKey(team string, k key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	state := r.stateOf(team)
	state.key = k
	state.failures = 0
	state.lastErr = nil
}

// cachedTeamKey unwraps a team key with its external key only the first time.
func (r *Ring) cachedTeamKey(ctx context.Context, wrapped *database.WrappedKey) (key, error) {
	r.mu.Lock()
	state := *r.stateOf(wrapped.Owner)
	r.mu.Unlock()

	if state.key.id != wrapped.ID {
		k, _, err := r.refreshTeamKey(ctx, wrapped)
		return k, err
	}
	if state.key.secret == nil {
		// Watch tries the external key again, so no request has to wait for a service that is down.
		return key{}, state.lastErr
	}
	return state.key, nil
}

// refreshTeamKey unwraps a team key with its external key, and records the outcome. A failure leaves a cached secret in
// place, which is still needed to save the team's sandboxes.
func (r *Ring) refreshTeamKey(ctx context.Context, wrapped *database.WrappedKey) (k key, failures int, err error) {
	secret, err := unwrapExternally(ctx, wrapped)

	r.mu.Lock()
	defer r.mu.Unlock()
	wasRevoked := r.stateOf(wrapped.Owner).access.Err() != nil
	if wasRevoked && err == nil {
		delete(r.teams, wrapped.Owner) // Access has been restored, which takes a new context.
	}

	state := r.stateOf(wrapped.Owner)
	state.lastErr = err
	if err == nil || state.key.id != wrapped.ID {
		state.key = key{id: wrapped.ID, secret: secret}
		state.failures = 0
	}
	if err != nil {
		state.failures++
	}
	return state.key, state.failures, err
}

// CheckKey fails with errdefs.KeyUnavailable if a team's external key has been revoked. It already fails while the
// team's sandboxes are being stopped for that reason.
func (r *Ring) CheckKey(team string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	state := r.teams[team]
	if state != nil && (state.failures >= failuresToRevoke || state.key.secret == nil) {
		return state.lastErr
	}
	return nil
}

// UntilRevoked returns a context that is canceled if a team's external key is revoked. It is for long work that has a
// data key in hand, and so would not otherwise notice.
func (r *Ring) UntilRevoked(ctx context.Context, team string) (context.Context, func()) {
	r.mu.Lock()
	access := r.stateOf(team).access
	r.mu.Unlock()

	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(access, func() { cancel(context.Cause(access)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// Watch checks every team's external key at an interval, until ctx is canceled. Each check that finds a key revoked
// calls onRevoked, which can still use the team's key to save the team's sandboxes. Only then is that key forgotten.
//
// Watch also finishes encrypting the records that an earlier release stored in plain text.
func (r *Ring) Watch(
	ctx context.Context, interval time.Duration, onRevoked func(ctx context.Context, team string, cause error),
) {
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { r.finishEncryptingPlaintext(ctx, interval) })

	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	// Each team is checked in its own goroutine, so that a slow key service or a slow onRevoked delays no other team.
	var checking keylock.Map
	for {
		teamKeys, err := r.db.WrappedKeys(ctx, string(teamKey))
		if err != nil {
			slog.Error("cannot list the teams' keys", "error", err)
		}
		for _, wrapped := range teamKeys {
			if unlock, ok := checking.TryLock(wrapped.Owner); ok {
				workers.Go(func() {
					defer unlock()
					r.checkTeamKey(ctx, wrapped, onRevoked)
				})
			}
		}

		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (r *Ring) checkTeamKey(
	ctx context.Context, wrapped *database.WrappedKey, onRevoked func(context.Context, string, error),
) {
	team := wrapped.Owner
	if !isExternallyWrapped(wrapped) {
		r.resetTeamKey(team, key{}) // The team may have gone back to the master key.
		return
	}

	_, failures, cause := r.refreshTeamKey(ctx, wrapped)
	if failures > 0 && failures <= failuresToRevoke {
		slog.Warn("a team's key cannot be used", "team", team, "checks", failures, "error", cause)
	}
	if failures < failuresToRevoke {
		return
	}
	if _, err := r.db.WrappedKey(ctx, wrapped.ID); errors.Is(err, database.ErrNotFound) {
		return // The team has replaced this key meanwhile.
	}

	onRevoked(ctx, team, cause)

	r.mu.Lock()
	defer r.mu.Unlock()
	// The key may have been replaced or restored during onRevoked.
	if state := r.stateOf(team); state.key.id == wrapped.ID && state.lastErr != nil {
		state.key.secret = nil
		delete(r.recordKeys, team)
		state.revoke(cause)
	}
}
