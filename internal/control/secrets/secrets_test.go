package secrets_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/auth"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/secrets"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/storage/database"
)

var apiToken = secrets.Request{Name: "TOKEN", Value: "first-value", Scope: []string{"api.test"}}

func set(t *testing.T, plane *controltest.Plane, req secrets.Request) *database.Secret {
	t.Helper()
	secret, err := plane.Secrets.Set(t.Context(), plane.Caller, req)
	require.NoError(t, err)
	return secret
}

func TestReplacingAValueKeepsTheScopeAndHeader(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	first := set(t, plane, secrets.Request{Name: "TOKEN", Value: "first", Scope: apiToken.Scope, Header: new("X-Token")})
	set(t, plane, secrets.Request{Name: "TOKEN", Value: "\ufeff second\n"})

	stored, err := plane.Secrets.Get(t.Context(), plane.Caller, "TOKEN")
	require.NoError(t, err)
	require.Equal(t, first.ID, stored.ID)
	require.EqualValues(t, 2, stored.Version)
	require.Equal(t, apiToken.Scope, netpolicy.Strings(stored.Scope))
	require.Equal(t, "X-Token", stored.Header)
	value, err := plane.Secrets.Reveal(t.Context(), stored)
	require.NoError(t, err)
	require.Equal(t, "second", value)
}

func TestARecordWithAnEditedScopeCannotBeDecrypted(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	secret := set(t, plane, apiToken)
	var err error
	secret.Scope, err = netpolicy.ParseAll("scope", []string{"elsewhere.test"})
	require.NoError(t, err)

	_, err = plane.Secrets.Reveal(t.Context(), secret)
	require.Error(t, err)
}

func TestInvalidSecrets(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	scope := apiToken.Scope
	for message, req := range map[string]secrets.Request{
		"under 4 bytes":      {Name: "A", Value: " xyz ", Scope: scope},
		"is over 16":         {Name: "A", Value: strings.Repeat("x", 16<<10+1), Scope: scope},
		"several lines":      {Name: "A", Value: "hunter2\nhunter3", Scope: scope},
		"two words":          {Name: "two words", Value: "hunter2", Scope: scope},
		"needs a scope":      {Name: "A", Value: "hunter2"},
		"scope[1]: a secret": {Name: "A", Value: "hunter2", Scope: []string{"api.test", "*"}},
	} {
		_, err := plane.Secrets.Set(t.Context(), plane.Caller, req)
		require.ErrorContains(t, err, message)
		require.NotContains(t, err.Error(), req.Value)
	}

	stored, err := plane.Secrets.List(t.Context(), plane.Caller, database.Page{Limit: 10})
	require.NoError(t, err)
	require.Empty(t, stored)
}

func TestWhoMayTouchASecret(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	ctx := t.Context()
	secret := set(t, plane, apiToken)

	reader := plane.NewKey(apikey.Read)
	_, err := plane.Secrets.Set(ctx, reader, apiToken)
	controltest.RequireCode(t, errdefs.Forbidden, err)
	controltest.RequireCode(t, errdefs.Forbidden, plane.Secrets.Delete(ctx, reader, secret.ID))
	_, err = plane.Secrets.Get(ctx, plane.NewKey(apikey.Exec), secret.ID)
	controltest.RequireCode(t, errdefs.Forbidden, err)
	controltest.RequireCode(t, errdefs.SecretNotFound, plane.Secrets.Delete(ctx, plane.NewTeamAdmin("other"), secret.ID))

	// A key with a ceiling may replace the value, but not the scope.
	limited, _, err := plane.Auth.CreateKey(ctx, plane.Caller, auth.KeyRequest{Ceiling: []string{"*"}})
	require.NoError(t, err)
	_, err = plane.Secrets.Set(ctx, limited, apiToken)
	require.NoError(t, err)
	_, err = plane.Secrets.Set(ctx, limited, secrets.Request{Name: "TOKEN", Value: "other", Scope: []string{"b.test"}})
	controltest.RequireCode(t, errdefs.Forbidden, err)
}

func TestARunningGatewayFollowsASecret(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	set(t, plane, apiToken)
	box := plane.Create(lifecycle.Request{Network: network.Change{Grant: []string{"TOKEN"}}})
	gateway := func() string { return string(plane.Runner(box.ID).Egress()) }
	require.Contains(t, gateway(), "first-value")

	set(t, plane, secrets.Request{Name: "TOKEN", Value: "second-value"})
	require.NotContains(t, gateway(), "first-value")
	require.Contains(t, gateway(), "second-value")

	deleteSecret := func(ctx context.Context) error { return plane.Secrets.Delete(ctx, plane.Caller, "TOKEN") }
	require.NoError(t, plane.Attempt("k", deleteSecret))
	require.NotContains(t, gateway(), "second-value")
	require.NoError(t, plane.Attempt("k", deleteSecret))

	set(t, plane, apiToken)
	require.NotContains(t, gateway(), "first-value", "a new secret with the old name is not granted")
}

func TestEveryRequestWritesExactlyOneVersion(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	write := func(ctx context.Context) error {
		_, err := plane.Secrets.Set(ctx, plane.Caller, apiToken)
		return err
	}

	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() { assert.NoError(t, write(t.Context())) })
	}
	writers.Wait()
	require.NoError(t, plane.Attempt("k", write))
	require.NoError(t, plane.Attempt("k", write))

	secret, err := plane.Secrets.Get(t.Context(), plane.Caller, "TOKEN")
	require.NoError(t, err)
	require.EqualValues(t, 9, secret.Version)
}

func TestUnscopedSecrets(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	ctx := t.Context()
	details := database.SecretDetails{Labels: map[string]string{"env": "test"}, Guarded: true}
	create := secrets.UnscopedRequest{Name: "loose", Value: "first", SecretDetails: details}
	update := secrets.UnscopedRequest{Name: "loose", Value: "second", Exists: true}

	_, err := plane.Secrets.SetUnscoped(ctx, plane.Caller, update)
	controltest.RequireCode(t, errdefs.SecretNotFound, err)
	_, err = plane.Secrets.SetUnscoped(ctx, plane.Caller, create)
	require.NoError(t, err)
	_, err = plane.Secrets.SetUnscoped(ctx, plane.Caller, create)
	controltest.RequireCode(t, errdefs.Conflict, err)

	updated, err := plane.Secrets.SetUnscoped(ctx, plane.Caller, update)
	require.NoError(t, err)
	require.Equal(t, details, updated.SecretDetails)
	require.Empty(t, set(t, plane, secrets.Request{Name: "loose", Value: "third"}).Scope)

	set(t, plane, apiToken)
	update.Name = apiToken.Name
	scoped, err := plane.Secrets.SetUnscoped(ctx, plane.Caller, update)
	require.NoError(t, err)
	require.Equal(t, apiToken.Scope, netpolicy.Strings(scoped.Scope))
}
