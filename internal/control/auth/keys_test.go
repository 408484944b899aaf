package auth_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/auth"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
)

func TestAKeyWorksUntilItExpiresOrIsRevoked(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		plane := controltest.New(t)
		ctx := t.Context()
		expiring, expiringSecret, err := plane.Auth.CreateKey(ctx, plane.Caller, auth.KeyRequest{TTL: time.Second})
		require.NoError(t, err)
		revoked, revokedSecret, err := plane.Auth.CreateKey(ctx, plane.Caller, auth.KeyRequest{})
		require.NoError(t, err)

		found, err := plane.Auth.Authenticate(ctx, expiringSecret)
		require.NoError(t, err)
		require.Equal(t, expiring.ID, found.ID)
		require.Equal(t, apikey.DefaultScopes, found.Scopes)

		require.NoError(t, plane.Auth.RevokeKey(ctx, plane.Caller, revoked.ID))
		time.Sleep(2 * time.Second)
		for secret, reason := range map[string]string{
			"":                 "no API key",
			"hunter2":          "malformed",
			apikey.NewSecret(): "does not know",
			expiringSecret:     "has expired",
			revokedSecret:      "has been revoked",
		} {
			_, err := plane.Auth.Authenticate(ctx, secret)
			controltest.RequireCode(t, errdefs.Unauthenticated, err)
			require.ErrorContains(t, err, reason)
		}
	})
}

func TestANewKeyIsNoMorePowerfulThanItsCreator(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	ctx := t.Context()
	parent, _, err := plane.Auth.CreateKey(ctx, plane.Caller, auth.KeyRequest{
		Scopes:    []apikey.Scope{apikey.Admin, apikey.Read},
		TTL:       time.Hour,
		Ceiling:   []string{"a.test"},
		Isolation: "microvm",
	})
	require.NoError(t, err)

	_, _, err = plane.Auth.CreateKey(ctx, parent, auth.KeyRequest{Scopes: []apikey.Scope{apikey.Exec}})
	controltest.RequireCode(t, errdefs.Forbidden, err)

	for _, ttl := range []time.Duration{0, 2 * time.Hour} {
		request := auth.KeyRequest{Scopes: []apikey.Scope{apikey.Read}, TTL: ttl, Ceiling: []string{"*"}}
		child, _, err := plane.Auth.CreateKey(ctx, parent, request)
		require.NoError(t, err)
		require.Equal(t, parent.ExpiresAt, child.ExpiresAt)
		require.Equal(t, parent.Isolation, child.Isolation)
		require.Len(t, child.Ceilings, 2)
		require.Equal(t, parent.Ceilings[0], child.Ceilings[0])
	}
}

func TestInvalidKeyRequests(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	for _, request := range []auth.KeyRequest{
		{Name: "two words"},
		{Scopes: []apikey.Scope{"root"}},
		{Isolation: "chroot"},
		{Ceiling: []string{"a b c"}},
	} {
		_, _, err := plane.Auth.CreateKey(t.Context(), plane.Caller, request)
		controltest.RequireCode(t, errdefs.Invalid, err)
	}
}

func TestAChainOfKeysHasAtMost16Ceilings(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	request := auth.KeyRequest{Scopes: []apikey.Scope{apikey.Admin}, Ceiling: []string{"a.test"}}
	key := plane.Caller
	var err error
	for range 16 {
		key, _, err = plane.Auth.CreateKey(t.Context(), key, request)
		require.NoError(t, err)
	}
	_, _, err = plane.Auth.CreateKey(t.Context(), key, request)
	require.ErrorContains(t, err, "more than 16 ceilings")
}

func TestARetryDoesNotCreateASecondKey(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	create := func(ctx context.Context) error {
		_, _, err := plane.Auth.CreateKey(ctx, plane.Caller, auth.KeyRequest{})
		return err
	}
	require.NoError(t, plane.Attempt("k", create))
	controltest.RequireCode(t, errdefs.IdempotencyConflict, plane.Attempt("k", create))

	keys, err := plane.Auth.ListKeys(t.Context(), plane.Caller, "", database.Page{Limit: 10})
	require.NoError(t, err)
	require.Len(t, keys, 2, "the plane's own key, and the new key")
}

func TestWhoMayRevokeAKey(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	ctx := t.Context()
	admin := plane.NewKey(apikey.Admin)
	user := plane.NewKey()
	outsider := plane.NewTeamAdmin("other")
	revocations := 0
	plane.Auth.OnRevoke = func(context.Context) { revocations++ }

	controltest.RequireCode(t, errdefs.Forbidden, plane.Auth.RevokeKey(ctx, user, user.ID))
	controltest.RequireCode(t, errdefs.Forbidden, plane.Auth.RevokeKey(ctx, admin, plane.Caller.ID))
	controltest.RequireCode(t, errdefs.NotFound, plane.Auth.RevokeKey(ctx, outsider, plane.Caller.ID))
	controltest.RequireCode(t, errdefs.NotFound, plane.Auth.RevokeKey(ctx, admin, "absent"))
	require.Zero(t, revocations)

	require.NoError(t, plane.Auth.RevokeKey(ctx, admin, user.ID))
	require.NoError(t, plane.Auth.RevokeKey(ctx, plane.Caller, outsider.ID))
	require.Equal(t, 2, revocations)
}

func TestRevokingAKeyCancelsItsRequests(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		plane := controltest.New(t)
		key := plane.NewKey()
		ctx, cancel := plane.Auth.WhileValid(t.Context(), key)
		defer cancel()
		time.Sleep(5 * time.Second)
		require.NoError(t, ctx.Err())

		require.NoError(t, plane.Auth.RevokeKey(t.Context(), plane.Caller, key.ID))
		time.Sleep(2 * time.Second)
		require.ErrorContains(t, context.Cause(ctx), "has been revoked")
	})
}

// brokenKeyLookups is a database in which no API key can be looked up.
type brokenKeyLookups struct{ auth.Database }

func (brokenKeyLookups) Key(context.Context, string) (*apikey.Key, error) {
	return nil, controltest.ErrInjected
}

func TestAnOutageNamesTheCredentialAndCancelsNothing(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		service := &auth.Service{DB: auth.WithUncheckedErrors(brokenKeyLookups{})}
		_, err := service.ValidKey(t.Context(), "some-id")
		unchecked, ok := errors.AsType[*audit.UncheckedError](err)
		require.True(t, ok, err)
		require.Equal(t, audit.Credential{KeyID: "some-id"}, unchecked.Credential)

		ctx, cancel := service.WhileValid(t.Context(), &apikey.Key{ID: "some-id"})
		defer cancel()
		time.Sleep(time.Minute)
		require.NoError(t, ctx.Err())
	})
}
