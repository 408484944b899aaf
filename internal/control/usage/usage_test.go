package usage_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/control/auth"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/usage"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// newPricedPlane returns a plane on which a CPU costs 1 per second.
func newPricedPlane(t *testing.T) *controltest.Plane {
	t.Helper()
	prices, err := metering.ParsePrices([]string{"cpu=1/s"})
	require.NoError(t, err)
	return controltest.New(t, controltest.WithConfig(func(config *control.Config) { config.Prices = prices }))
}

// create starts a sandbox with one CPU, which a key pays for.
func create(t *testing.T, plane *controltest.Plane, payer *apikey.Key, name string) *sandbox.Sandbox {
	t.Helper()
	request := lifecycle.Request{Name: name, Resources: sandbox.Resources{CPUs: 1}}
	box, _, err := plane.Lifecycle.Create(t.Context(), payer, request)
	require.NoError(t, err)
	return box
}

func TestAReportCountsUpToThisMoment(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		plane := newPricedPlane(t)
		first := create(t, plane, plane.Caller, "first")
		time.Sleep(4 * time.Second)
		create(t, plane, plane.Caller, "second")
		create(t, plane, plane.NewTeamAdmin("other"), "third")
		time.Sleep(3 * time.Second)
		require.NoError(t, plane.Lifecycle.Delete(t.Context(), plane.Caller, first.ID))

		for _, c := range []struct {
			filter  database.UsageFilter
			groupBy []string
			rows    int
			cost    float64
		}{
			{database.UsageFilter{}, nil, 2, 7 + 3},
			{database.UsageFilter{Sandbox: "second"}, nil, 1, 3},
			{database.UsageFilter{Sandbox: first.ID}, nil, 1, 7},
			{database.UsageFilter{Team: "other"}, nil, 1, 3},
			{database.UsageFilter{Team: "*"}, []string{"team"}, 2, 7 + 3 + 3},
		} {
			report, err := plane.Usage.Report(t.Context(), plane.Caller, c.filter, c.groupBy)
			require.NoError(t, err)
			require.Len(t, report.Rows, c.rows, c.filter)
			require.InDelta(t, c.cost, report.Total.Cost, 0.1, c.filter)
		}
	})
}

func TestRefusedReports(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	outsider := plane.NewTeamAdmin("other")
	for _, c := range []struct {
		caller  *apikey.Key
		filter  database.UsageFilter
		groupBy []string
		code    errdefs.Code
	}{
		{plane.NewKey(apikey.Exec), database.UsageFilter{}, nil, errdefs.Forbidden},
		{outsider, database.UsageFilter{Team: "*"}, nil, errdefs.Forbidden},
		{outsider, database.UsageFilter{Team: plane.Caller.Team}, nil, errdefs.Forbidden},
		{outsider, database.UsageFilter{Team: "absent"}, nil, errdefs.Forbidden},
		{plane.Caller, database.UsageFilter{Team: "absent"}, nil, errdefs.NotFound},
		{plane.Caller, database.UsageFilter{Sandbox: "absent"}, nil, errdefs.SandboxNotFound},
		{plane.Caller, database.UsageFilter{}, []string{"colour"}, errdefs.Invalid},
	} {
		_, err := plane.Usage.Report(t.Context(), c.caller, c.filter, c.groupBy)
		controltest.RequireCode(t, c.code, err)
	}
}

func TestWhoMayChangeAQuota(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	admin := plane.NewKey(apikey.Admin)
	user := plane.NewKey()
	setQuota := func(caller *apikey.Key, ref string) error {
		_, err := plane.Usage.SetQuota(t.Context(), caller, ref, metering.Quota{Sandboxes: 5})
		return err
	}

	controltest.RequireCode(t, errdefs.Forbidden, setQuota(user, user.ID))
	controltest.RequireCode(t, errdefs.Forbidden, setQuota(admin, ""))
	controltest.RequireCode(t, errdefs.Forbidden, setQuota(admin, plane.Caller.ID))
	controltest.RequireCode(t, errdefs.NotFound, setQuota(plane.NewTeamAdmin("other"), user.ID))
	require.NoError(t, setQuota(admin, user.ID))
	require.NoError(t, setQuota(plane.Caller, "other"))

	// A key with a quota cannot escape that quota, unless the key is an operator's.
	require.NoError(t, setQuota(plane.Caller, admin.ID))
	require.ErrorContains(t, setQuota(admin, admin.ID), "has a quota")
	_, _, err := plane.Auth.CreateKey(t.Context(), admin, auth.KeyRequest{Scopes: admin.Scopes})
	require.ErrorContains(t, err, "has a quota")
	require.NoError(t, setQuota(plane.Caller, plane.Caller.ID))
	require.NoError(t, plane.Usage.RequireNoQuota(t.Context(), plane.Caller))
}

func TestAQuotaShowsWhatIsInUse(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	ctx := t.Context()
	create(t, plane, plane.Caller, "")
	for _, invalid := range []metering.Quota{{Sandboxes: -1}, {Spend: 10}} { // a spend cap needs prices
		_, err := plane.Usage.SetQuota(ctx, plane.Caller, "", invalid)
		require.Error(t, err)
	}

	status, err := plane.Usage.Quota(ctx, plane.Caller, "")
	require.NoError(t, err)
	require.Zero(t, status.Sandboxes)

	_, err = plane.Usage.SetQuota(ctx, plane.Caller, "", metering.Quota{Sandboxes: 3})
	require.NoError(t, err)
	status, err = plane.Usage.Quota(ctx, plane.NewKey(apikey.Read), "default")
	require.NoError(t, err)
	require.Equal(t, 3, status.Sandboxes)
	require.Equal(t, 1, status.Used.Sandboxes)
}

func TestASpendCapPausesOnlyItsOwnersSandboxes(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		plane := newPricedPlane(t)
		capped := plane.NewKey()
		_, err := plane.Usage.SetQuota(t.Context(), plane.Caller, capped.ID, metering.Quota{Spend: 10})
		require.NoError(t, err)
		create(t, plane, capped, "capped")
		create(t, plane, plane.Caller, "free")
		stateOf := func(name string) sandbox.State {
			box, err := plane.Sandboxes.Get(t.Context(), plane.Caller, name)
			require.NoError(t, err)
			return box.State
		}

		time.Sleep(9 * time.Second)
		require.Equal(t, sandbox.Running, stateOf("capped"))
		time.Sleep(3 * time.Second)
		require.Equal(t, sandbox.Paused, stateOf("capped"))
		require.Equal(t, sandbox.Running, stateOf("free"))

		events := plane.AuditEvents(audit.QuotaReach)
		require.Len(t, events, 1)
		require.Equal(t, capped.ID, events[0].Target)
	})
}

// flakyKeyLookups is a database in which every lookup of an API key but the first fails.
type flakyKeyLookups struct {
	usage.Database

	lookups int
}

func (db *flakyKeyLookups) Key(ctx context.Context, id string) (*apikey.Key, error) {
	db.lookups++
	if db.lookups > 1 {
		return nil, controltest.ErrInjected
	}
	return db.Database.Key(ctx, id)
}

func TestAFailedLookupDoesNotLetAnAdminLimitAnOperator(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	service := &usage.Service{DB: &flakyKeyLookups{Database: plane.DB}}

	_, err := service.SetQuota(t.Context(), plane.NewKey(apikey.Admin), plane.Caller.ID, metering.Quota{Sandboxes: 1})
	require.Error(t, err)
	require.Empty(t, plane.AuditEvents(audit.QuotaSet))
}
