package controltest

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/auth"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// NewKey creates an API key in the default team. It has only the given scopes, or else the default scopes.
func (p *Plane) NewKey(scopes ...apikey.Scope) *apikey.Key {
	p.t.Helper()
	key, _, err := p.Auth.CreateKey(p.t.Context(), p.Caller, auth.KeyRequest{Scopes: scopes})
	require.NoError(p.t, err)
	return key
}

// NewTeamAdmin returns a new API key in the team with a name, and creates that team if need be. The key has every scope
// but the operator's.
func (p *Plane) NewTeamAdmin(team string) *apikey.Key {
	p.t.Helper()
	_, err := p.Auth.CreateTeam(p.t.Context(), p.Caller, team)
	require.NoError(p.t, err)
	scopes := []apikey.Scope{apikey.Read, apikey.Exec, apikey.Manage, apikey.Admin}
	key, _, err := p.Auth.CreateKey(p.t.Context(), p.Caller, auth.KeyRequest{Team: team, Scopes: scopes})
	require.NoError(p.t, err)
	return key
}

// AuditEvents returns the default team's audit events of one type, oldest first.
func (p *Plane) AuditEvents(eventType audit.Type) []audit.Event {
	p.t.Helper()
	const limit = 1000
	lines, err := p.Log.List(p.t.Context(), p.Caller, auditlog.Query{Types: []string{string(eventType)}}, limit)
	require.NoError(p.t, err)
	events := make([]audit.Event, len(lines))
	for i, line := range lines {
		require.NoError(p.t, json.Unmarshal(line.JSON, &events[i]))
	}
	return events
}

// Attempt makes a request of the default team under an idempotency key, and returns the request's error. A second call
// with the same key is a retry.
func (p *Plane) Attempt(idempotencyKey string, request func(context.Context) error) error {
	p.t.Helper()
	var requestErr error
	err := p.Idempotency.Do(p.t.Context(), p.Caller.Team, idempotencyKey, nil, func(ctx context.Context) bool {
		requestErr = request(ctx)
		return requestErr == nil
	})
	require.NoError(p.t, err)
	return requestErr
}

// RequireCode fails the test unless err has an error code.
func RequireCode(t testing.TB, want errdefs.Code, err error) {
	t.Helper()
	require.Error(t, err)
	require.Equal(t, want, errdefs.From(err).Code, err.Error())
}
