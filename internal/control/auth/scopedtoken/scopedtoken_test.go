package scopedtoken_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/auth/scopedtoken"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// Clients keep their tokens across an upgrade of the server.
func TestTheDerivationNeverChanges(t *testing.T) {
	t.Parallel()
	tokens := &scopedtoken.Service{SigningKey: []byte("key")}
	require.Equal(t, "holder-346746db6e18e5c600bab05bd497b73df00a833b", tokens.Token(scopedtoken.Guest, "box", "holder"))
}

func TestATokenServesOnePurposeAndSubjectWhileItsKeyWorks(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	ctx := t.Context()
	tokens := plane.ScopedTokens
	key := plane.NewKey()
	token := tokens.Token(scopedtoken.Volume, "a", key.ID)

	found, err := tokens.Check(ctx, scopedtoken.Volume, "a", token)
	require.NoError(t, err)
	require.Equal(t, key.ID, found.ID)

	_, err = tokens.Check(ctx, scopedtoken.Upload, "a", token)
	controltest.RequireCode(t, errdefs.Unauthenticated, err)
	_, err = tokens.Check(ctx, scopedtoken.Volume, "b", token)
	controltest.RequireCode(t, errdefs.Unauthenticated, err)
	otherHolder := plane.Caller.ID + token[len(key.ID):]
	_, err = tokens.Check(ctx, scopedtoken.Volume, "a", otherHolder)
	controltest.RequireCode(t, errdefs.Unauthenticated, err)

	require.NoError(t, plane.Auth.RevokeKey(ctx, plane.Caller, key.ID))
	_, err = tokens.Check(ctx, scopedtoken.Volume, "a", token)
	require.ErrorContains(t, err, "has been revoked")
}

func TestFindSigner(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	ctx := t.Context()
	tokens := plane.ScopedTokens
	key := plane.NewKey()
	running := plane.Create(lifecycle.Request{})
	paused := plane.Create(lifecycle.Request{})
	_, err := plane.Lifecycle.Pause(ctx, plane.Target(paused.ID))
	require.NoError(t, err)

	for _, id := range []string{running.ID, paused.ID} {
		hasSigned := func(token string) bool { return token == tokens.Token(scopedtoken.Guest, id, key.ID) }
		require.False(t, tokens.HasGrants(ctx, id))
		require.NoError(t, tokens.RecordGrant(ctx, plane.Caller, id))
		require.True(t, tokens.HasGrants(ctx, id))

		for _, searched := range []string{id, ""} {
			_, _, err := tokens.FindSigner(ctx, searched, hasSigned)
			controltest.RequireCode(t, errdefs.Unauthenticated, err)
		}

		require.NoError(t, tokens.RecordGrant(ctx, key, id))
		for _, searched := range []string{id, ""} {
			sandboxID, signer, err := tokens.FindSigner(ctx, searched, hasSigned)
			require.NoError(t, err)
			require.Equal(t, id, sandboxID)
			require.Equal(t, key.ID, signer.ID)
		}
	}
}
