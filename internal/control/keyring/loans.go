package keyring

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/storage/database"
)

// strikes is how many checks in a row a key must fail, so that a service's hiccup stops nobody.
const strikes = 3

// loan is a team's key that an outside key has opened. It is kept only while that key goes on doing so.
type loan struct {
	// key has no secret before the first opening, and after a revocation.
	key      key
	failures int
	err      error
	// lent ends with a revocation.
	lent context.Context //nolint:containedctx // see above
	end  context.CancelCauseFunc
}

// loanOf is called with the lock held.
func (r *Ring) loanOf(team string) *loan {
	if r.loans[team] == nil {
		l := &loan{}
		l.lent, l.end = context.WithCancelCause(context.Background())
		r.loans[team] = l
	}
	return r.loans[team]
}

// lend starts a loan with a key that has just been made, so that the team's sandboxes can be saved however soon it is revoked.
func (r *Ring) lend(team string, k key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	l := r.loanOf(team)
	l.key = k
	l.failures = 0
	l.err = nil
}

func (r *Ring) borrow(ctx context.Context, record *database.WrappedKey) (key, error) {
	r.mu.Lock()
	l := *r.loanOf(record.Owner)
	r.mu.Unlock()
	switch {
	case l.key.id == record.ID && l.key.secret != nil:
		return l.key, nil
	case l.key.id == record.ID:
		return key{}, l.err // the next check tries again, and no call waits for that
	}
	k, _, err := r.renew(ctx, record)
	return k, err
}

func (r *Ring) renew(ctx context.Context, record *database.WrappedKey) (k key, failures int, err error) {
	secret, err := openOutside(ctx, record)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil && r.loanOf(record.Owner).lent.Err() != nil {
		delete(r.loans, record.Owner)
	}
	l := r.loanOf(record.Owner)
	l.err = err
	if err == nil || l.key.id != record.ID {
		l.key = key{id: record.ID, secret: secret}
		l.failures = 0
	}
	if err != nil {
		l.failures++
	}
	return l.key, l.failures, err
}

// CheckKey fails with fault.KeyUnavailable if a team's key is revoked, or is being given up.
func (r *Ring) CheckKey(team string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l := r.loans[team]; l != nil && l.err != nil && (l.failures >= strikes || l.key.secret == nil) {
		return l.err
	}
	return nil
}

// UntilRevoked returns a context that ends if a team's key is revoked, for work that holds a data key.
func (r *Ring) UntilRevoked(ctx context.Context, team string) (context.Context, func()) {
	r.mu.Lock()
	lent := r.loanOf(team).lent
	r.mu.Unlock()
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(lent, func() { cancel(context.Cause(lent)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// Watch checks the outside keys at an interval, until ctx ends. At each check
// that finds one revoked it calls stop, and only then forgets the team's key.
func (r *Ring) Watch(ctx context.Context, interval time.Duration, stop func(ctx context.Context, team string, cause error)) {
	// Each team by itself, so that no slow service or slow stop delays another's.
	var busy sync.Map
	var checks sync.WaitGroup
	defer checks.Wait()
	checks.Go(func() { r.keepSealing(ctx, interval) })
	for ticker := time.NewTicker(interval); ; {
		records, err := r.store.WrappedKeys(ctx, string(teamKey))
		if err != nil {
			slog.Error("cannot list the teams' keys", "error", err)
		}
		for _, record := range records {
			if _, taken := busy.LoadOrStore(record.Owner, nil); !taken {
				checks.Go(func() {
					defer busy.Delete(record.Owner)
					r.check(ctx, record, stop)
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

func (r *Ring) check(ctx context.Context, record *database.WrappedKey, stop func(context.Context, string, error)) {
	if !isOutside(record) {
		r.lend(record.Owner, key{}) // the team may have gone back to the master key
		return
	}
	_, failures, err := r.renew(ctx, record)
	if failures > 0 && failures <= strikes {
		slog.Warn("a team's key cannot be used", "team", record.Owner, "checks", failures, "error", err)
	}
	if _, readErr := r.store.WrappedKey(ctx, record.ID); failures < strikes || errors.Is(readErr, database.ErrNotFound) {
		return
	}
	stop(ctx, record.Owner, err)
	r.mu.Lock()
	defer r.mu.Unlock()
	if l := r.loanOf(record.Owner); l.key.id == record.ID && l.err != nil {
		l.key.secret = nil
		delete(r.recordKeys, record.Owner)
		l.end(err)
	}
}
