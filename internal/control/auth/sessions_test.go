package auth_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/auth"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
)

const origin = "http://localhost:7420"

func TestASignInLinkWorksOnceWithinTenMinutes(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		plane := controltest.New(t)
		ctx := t.Context()
		used, err := plane.Auth.CreateSignInLink(ctx, plane.Caller)
		require.NoError(t, err)
		unused, err := plane.Auth.CreateSignInLink(ctx, plane.Caller)
		require.NoError(t, err)

		key, err := plane.Auth.RedeemSignInLink(ctx, used.Token)
		require.NoError(t, err)
		require.Equal(t, plane.Caller.ID, key.ID)
		_, err = plane.Auth.RedeemSignInLink(ctx, used.Token)
		controltest.RequireCode(t, errdefs.Unauthenticated, err)

		plane.Stop()
		time.Sleep(11 * time.Minute)
		plane.Start()
		_, err = plane.Auth.RedeemSignInLink(ctx, unused.Token)
		controltest.RequireCode(t, errdefs.Unauthenticated, err)
	})
}

func TestASessionNeedsItsTokenAndItsCookie(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	ctx := t.Context()
	session, err := plane.Auth.SignIn(ctx, plane.Caller, origin)
	require.NoError(t, err)

	key, gotOrigin, err := plane.Auth.AuthenticateSession(ctx, session.Token, []string{"planted", session.Cookie})
	require.NoError(t, err)
	require.Equal(t, plane.Caller.ID, key.ID)
	require.Equal(t, origin, gotOrigin)

	_, _, err = plane.Auth.AuthenticateSession(ctx, session.Token, nil)
	controltest.RequireCode(t, errdefs.Unauthenticated, err)
	_, _, err = plane.Auth.AuthenticateSession(ctx, auth.SessionPrefix, []string{session.Cookie})
	controltest.RequireCode(t, errdefs.Unauthenticated, err)
	_, err = plane.Auth.RedeemSignInLink(ctx, session.Token)
	controltest.RequireCode(t, errdefs.Unauthenticated, err)

	// The session cannot extend itself.
	_, err = plane.Auth.SignIn(ctx, key, origin)
	controltest.RequireCode(t, errdefs.Forbidden, err)
	_, err = plane.Auth.CreateSignInLink(ctx, key)
	controltest.RequireCode(t, errdefs.Forbidden, err)
}

func TestASessionIsLimitedByItsKey(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	ctx := t.Context()
	_, err := plane.Auth.SignIn(ctx, plane.NewKey(apikey.Exec), origin)
	controltest.RequireCode(t, errdefs.Forbidden, err)

	key, _, err := plane.Auth.CreateKey(ctx, plane.Caller, auth.KeyRequest{TTL: time.Hour})
	require.NoError(t, err)
	session, err := plane.Auth.SignIn(ctx, key, origin)
	require.NoError(t, err)
	require.Equal(t, key.ExpiresAt, session.ExpiresAt)

	require.NoError(t, plane.Auth.RevokeKey(ctx, plane.Caller, key.ID))
	_, _, err = plane.Auth.AuthenticateSession(ctx, session.Token, []string{session.Cookie})
	require.ErrorContains(t, err, "has been revoked")
}

func TestSigningOutCancelsTheSessionsRequests(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		plane := controltest.New(t)
		ctx := t.Context()
		controltest.RequireCode(t, errdefs.Invalid, plane.Auth.SignOut(ctx, plane.Caller))

		session, err := plane.Auth.SignIn(ctx, plane.Caller, origin)
		require.NoError(t, err)
		key, _, err := plane.Auth.AuthenticateSession(ctx, session.Token, []string{session.Cookie})
		require.NoError(t, err)
		stream, cancel := plane.Auth.WhileValid(ctx, key)
		defer cancel()

		require.NoError(t, plane.Auth.SignOut(ctx, key))
		require.NoError(t, plane.Auth.SignOut(ctx, key), "a repeat succeeds")
		time.Sleep(3 * time.Second)
		require.ErrorContains(t, context.Cause(stream), "the session has ended")
	})
}
