package auth_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/auth"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/host/gateway/egress"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/kms"
)

func TestOnlyAnOperatorLearnsWhichTeamsExist(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	ctx := t.Context()
	admin := plane.NewTeamAdmin("blue")
	page := database.Page{Limit: 10}

	_, existingErr := plane.Auth.ListKeys(ctx, admin, "default", page)
	_, absentErr := plane.Auth.ListKeys(ctx, admin, "absent", page)
	controltest.RequireCode(t, errdefs.Forbidden, existingErr)
	require.Equal(t, existingErr, absentErr)
	_, err := plane.Auth.ListTeams(ctx, admin, page)
	controltest.RequireCode(t, errdefs.Forbidden, err)
	_, err = plane.Auth.CreateTeam(ctx, admin, "default")
	controltest.RequireCode(t, errdefs.Forbidden, err)

	keys, err := plane.Auth.ListKeys(ctx, admin, "blue", page)
	require.NoError(t, err)
	require.Len(t, keys, 1)
	_, err = plane.Auth.ListKeys(ctx, plane.Caller, "absent", page)
	controltest.RequireCode(t, errdefs.NotFound, err)
	teams, err := plane.Auth.ListTeams(ctx, plane.Caller, page)
	require.NoError(t, err)
	require.Len(t, teams, 2)
}

func TestDeletingATeam(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	ctx := t.Context()
	deleteTeam := func(name string) error { return plane.Auth.DeleteTeam(ctx, plane.Caller, name) }
	controltest.RequireCode(t, errdefs.Conflict, deleteTeam("default"))

	_, _, err := plane.Lifecycle.Create(ctx, plane.NewTeamAdmin("busy"), lifecycle.Request{})
	require.NoError(t, err)
	controltest.RequireCode(t, errdefs.Conflict, deleteTeam("busy"))

	_, err = plane.Auth.UpdateTeam(ctx, plane.NewTeamAdmin("held"), "", auth.TeamChange{LegalHold: new(true)})
	require.NoError(t, err)
	controltest.RequireCode(t, errdefs.LegalHold, deleteTeam("held"))

	admin := plane.NewTeamAdmin("empty")
	controltest.RequireCode(t, errdefs.Forbidden, plane.Auth.DeleteTeam(ctx, admin, "empty"))
	for range 2 {
		err := plane.Attempt("k", func(ctx context.Context) error {
			return plane.Auth.DeleteTeam(ctx, plane.Caller, "empty")
		})
		require.NoError(t, err)
	}
	_, err = plane.Auth.ValidKey(ctx, admin.ID)
	controltest.RequireCode(t, errdefs.Unauthenticated, err)
}

func TestAnAdminCanTightenSettingsButNotLoosenThem(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	ctx := t.Context()
	admin := plane.NewTeamAdmin("blue")
	_, err := plane.Auth.UpdateTeam(ctx, admin, "", auth.TeamChange{
		LegalHold: new(true),
		Isolation: new(sandbox.Isolation("microvm")),
		Retention: new(time.Hour),
	})
	require.NoError(t, err)

	for _, change := range []auth.TeamChange{
		{LegalHold: new(false)},
		{Isolation: new(sandbox.Isolation(""))},
		{Ceiling: []string{"*"}},
		{NoCeiling: true},
		{Key: new("")},
	} {
		_, err := plane.Auth.UpdateTeam(ctx, admin, "", change)
		controltest.RequireCode(t, errdefs.Forbidden, err)
	}

	_, err = plane.Auth.UpdateTeam(ctx, plane.Caller, "blue", auth.TeamChange{LegalHold: new(false)})
	require.NoError(t, err)
	team, err := plane.Auth.CallerTeam(ctx, admin)
	require.NoError(t, err)
	require.False(t, team.LegalHold)
	require.EqualValues(t, "microvm", team.Isolation)
	require.Equal(t, time.Hour, team.Retention)
}

func TestInvalidTeamChanges(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	for _, change := range []auth.TeamChange{
		{Ceiling: []string{"*"}, NoCeiling: true},
		{Ceiling: []string{"a b c"}},
		{Isolation: new(sandbox.Isolation("chroot"))},
		{Key: new("nonsense://key")},
	} {
		_, err := plane.Auth.UpdateTeam(t.Context(), plane.Caller, "", change)
		controltest.RequireCode(t, errdefs.Invalid, err)
	}
	require.Empty(t, plane.AuditEvents(audit.TeamUpdate))
}

func TestSettingsReachRunningGateways(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	box := plane.Create(lifecycle.Request{})
	gatewayAfter := func(change auth.TeamChange) (config egress.Config) {
		_, err := plane.Auth.UpdateTeam(t.Context(), plane.Caller, "", change)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(plane.Runner(box.ID).Egress(), &config))
		return config
	}

	ceilings := gatewayAfter(auth.TeamChange{Ceiling: []string{"a.test"}}).Policy.Ceilings
	require.Len(t, ceilings, 1)
	require.Equal(t, []string{"a.test"}, netpolicy.Strings(ceilings[0].Rules))
	require.Len(t, gatewayAfter(auth.TeamChange{Ceiling: []string{}}).Policy.Ceilings, 1, "an empty ceiling still binds")
	require.Empty(t, gatewayAfter(auth.TeamChange{NoCeiling: true}).Policy.Ceilings)
	require.True(t, gatewayAfter(auth.TeamChange{AuditContent: new(true)}).RecordContent)
}

func TestRotationKeepsTheExternalKey(t *testing.T) {
	t.Parallel()
	content, err := kms.Generate()
	require.NoError(t, err)
	keyFile := filepath.Join(t.TempDir(), "team.key")
	require.NoError(t, os.WriteFile(keyFile, []byte(content), 0o600))
	plane := controltest.New(t)

	before, err := plane.Auth.UpdateTeam(t.Context(), plane.Caller, "", auth.TeamChange{Key: &keyFile})
	require.NoError(t, err)
	require.Contains(t, before.Key, keyFile)
	after, err := plane.Auth.UpdateTeam(t.Context(), plane.Caller, "", auth.TeamChange{RotateKey: true})
	require.NoError(t, err)
	require.Equal(t, before.Key, after.Key)
	require.Len(t, plane.AuditEvents(audit.TeamUpdate), 2)
}
