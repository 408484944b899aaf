package idempotency_test

import (
	"context"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/storage/database"
)

func newKeyStore(t *testing.T) (*idempotency.KeyStore, *database.DB) {
	t.Helper()
	db, err := database.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "db"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return &idempotency.KeyStore{DB: db, FingerprintKey: []byte("key"), Replicas: &cluster.Group{}}, db
}

// view is what a handler can learn about its attempt.
type view struct {
	id          string
	retry, done bool
}

func observe(ctx context.Context) view {
	return view{id: idempotency.ID(ctx, ids.Sandbox), retry: idempotency.IsRetry(ctx), done: idempotency.AlreadyDone(ctx)}
}

func try(t *testing.T, store *idempotency.KeyStore, team, key string, succeed bool) (seen view) {
	t.Helper()
	require.NoError(t, store.Do(t.Context(), team, key, []byte("request"), func(ctx context.Context) bool {
		seen = observe(ctx)
		return succeed
	}))
	return seen
}

func TestARetrySeesTheEarlierAttempts(t *testing.T) {
	t.Parallel()
	store, _ := newKeyStore(t)

	first := try(t, store, "a", "key", false)
	require.Equal(t, view{id: first.id}, first)
	require.Equal(t, view{id: first.id, retry: true}, try(t, store, "a", "key", true))
	require.Equal(t, view{id: first.id, retry: true, done: true}, try(t, store, "a", "key", true))

	otherTeam := try(t, store, "b", "key", true)
	require.NotEqual(t, first.id, otherTeam.id)
	require.False(t, otherTeam.retry)

	unexpected := func(context.Context) bool {
		t.Error("the handler ran")
		return true
	}
	err := store.Do(t.Context(), "a", "key", []byte("another request"), unexpected)
	require.True(t, errdefs.Is(err, errdefs.IdempotencyConflict), err)
	err = store.Do(t.Context(), "a", strings.Repeat("k", 256), nil, unexpected)
	require.True(t, errdefs.Is(err, errdefs.Invalid), err)
}

func TestARetryWaitsUntilTheWorkIsCommitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, _ := newKeyStore(t)
		var retried atomic.Bool
		retry := func() {
			assert.NoError(t, store.Do(t.Context(), "a", "key", nil, func(ctx context.Context) bool {
				assert.True(t, idempotency.AlreadyDone(ctx))
				retried.Store(true)
				return true
			}))
		}

		require.NoError(t, store.Do(t.Context(), "a", "key", nil, func(ctx context.Context) bool {
			go retry()
			synctest.Wait()
			require.False(t, retried.Load())

			idempotency.Commit(ctx)
			synctest.Wait()
			require.True(t, retried.Load())
			return false
		}))
	})
}

func TestAnEventCommitsItsRequest(t *testing.T) {
	t.Parallel()
	store, db := newKeyStore(t)
	writeEventAndFail := func(key string, derive func(context.Context) context.Context) {
		require.NoError(t, store.Do(t.Context(), "a", key, []byte("request"), func(ctx context.Context) bool {
			e := idempotency.CommitWith(derive(ctx), audit.New(ctx, "a", audit.TeamUpdate, "", nil))
			require.NoError(t, db.AppendEvents(ctx, e))
			return false
		}))
	}

	writeEventAndFail("whole", func(ctx context.Context) context.Context { return ctx })
	require.True(t, try(t, store, "a", "whole", true).done)

	writeEventAndFail("part", func(ctx context.Context) context.Context { return idempotency.WithSeed(ctx, "seed") })
	require.False(t, try(t, store, "a", "part", true).done)
}

func TestIDsWithoutAKey(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	require.NotEqual(t, observe(ctx).id, observe(ctx).id)
	require.False(t, observe(ctx).done)
	require.Equal(t, observe(idempotency.WithSeed(ctx, "a")), observe(idempotency.WithSeed(ctx, "a")))
	require.NotEqual(t, observe(idempotency.WithSeed(ctx, "a")), observe(idempotency.WithSeed(ctx, "b")))
}
