package runner

import (
	"context"
	"encoding/json"
	"net"
	"net/netip"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/host/gateway/ca"
	"github.com/paddock-run/paddock/internal/host/gateway/egress"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

var otherOwners = []*runnerpb.Owner{{Sandbox: "other", Epoch: 2}, {Sandbox: "sandbox", Epoch: 1}, nil}

func TestClaimBeforeStartDoesNotTakeTheRunner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		_, err := f.Claim(t.Context(), &runnerpb.ClaimRequest{Owner: otherOwners[0]})
		requireCode(t, errdefs.Unavailable, err)
		f.startAndClaim()
	})
}

func TestClaimGivesTheGuestItsIdentity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newClaimedFixture(t)
		req := &runnerpb.ClaimRequest{Owner: owner, Hostname: "name", Env: map[string]string{"B": "own"}, Notice: "hello"}
		res, err := f.Claim(t.Context(), req)
		require.NoError(t, err, "the owner may repeat its claim")
		require.Equal(t, "gvisor", res.GetWall())

		settings := f.fake.current().settings
		require.Equal(t, "name", settings.GetHostname())
		require.Equal(t, "hello", settings.GetNotice())
		require.Equal(t, map[string]string{"A": "template", "B": "own"}, settings.GetEnv())
		require.False(t, settings.GetResumed())
	})
}

func TestCallsForAnotherSandboxOrEpochAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newClaimedFixture(t)
		ctx := t.Context()
		requireConflict := func(_ any, err error) {
			t.Helper()
			requireCode(t, errdefs.Conflict, err)
		}

		for _, other := range otherOwners {
			requireConflict(f.Claim(ctx, &runnerpb.ClaimRequest{Owner: other}))
			requireConflict(f.Reconfigure(ctx, &runnerpb.ReconfigureRequest{Owner: other}))
			requireConflict(f.Events(ctx, &runnerpb.EventsRequest{Owner: other}))
			requireConflict(f.Usage(ctx, &runnerpb.UsageRequest{Owner: other}))
			requireConflict(f.Activity(ctx, &runnerpb.ActivityRequest{Owner: other}))
			requireConflict(f.Capture(ctx, &runnerpb.CaptureRequest{Owner: other}))
			requireConflict(f.Thaw(ctx, &runnerpb.ThawRequest{Owner: other}))
			requireConflict(f.UnpinVolumes(ctx, &runnerpb.UnpinVolumesRequest{Owner: other}))
		}
		require.Empty(t, f.takeCalls())
	})
}

func TestOnlyTheOwnerGetsATunnelToTheGuest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := serveInMemory(newClaimedFixture(t).handler())
		defer server.Close()
		client := NewClient(func(ctx context.Context) (net.Conn, error) { return server.Dial(ctx, 0) })

		guest := client.Guest(owner)
		defer guest.Close()
		_, err := guest.Handshake(t.Context())
		require.NoError(t, err)

		for _, other := range otherOwners[:2] {
			_, err := client.Guest(other).Handshake(t.Context())
			requireCode(t, errdefs.Conflict, err)
		}
	})
}

func TestReconfigureSendsTheEnvironmentUntilTheGuestHasIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newClaimedFixture(t)
		_, err := f.Claim(t.Context(), &runnerpb.ClaimRequest{Owner: owner, Hostname: "name", Notice: "only once"})
		require.NoError(t, err)
		f.takeCalls()
		reconfigure := func() []string {
			_, err := f.Reconfigure(t.Context(), &runnerpb.ReconfigureRequest{Owner: owner, Env: map[string]string{"A": "new"}})
			require.NoError(t, err)
			return f.takeCalls()
		}

		f.fake.on("configure", f.fake.hang)
		require.Equal(t, []string{"configure"}, reconfigure())
		f.fake.on("configure", nil)
		require.Equal(t, []string{"configure"}, reconfigure())
		require.Empty(t, reconfigure())

		settings := f.fake.current().settings
		require.Equal(t, map[string]string{"A": "new", "B": "template"}, settings.GetEnv())
		require.Equal(t, "name", settings.GetHostname())
		require.Empty(t, settings.GetNotice())
	})
}

func TestGatewayIsReconfiguredEvenIfTheGuestHangs(t *testing.T) {
	root, err := ca.NewRoot()
	require.NoError(t, err)
	denyAll, err := json.Marshal(egress.Config{Authority: string(root), Budget: netpolicy.DefaultBudget})
	require.NoError(t, err)

	synctest.Test(t, func(t *testing.T) {
		f := newClaimedFixture(t)
		f.fake.on("configure", f.fake.hang)
		req := &runnerpb.ReconfigureRequest{Owner: owner, Egress: denyAll, Env: map[string]string{"A": "new"}}
		_, err := f.Reconfigure(t.Context(), req)
		require.NoError(t, err)

		// A gateway that had no configuration would also refuse this flow, but without an audit event.
		require.Nil(t, f.egress.HandleUDP(netip.MustParseAddrPort("203.0.113.9:53")))
		events, err := f.Events(t.Context(), &runnerpb.EventsRequest{Owner: owner})
		require.NoError(t, err)
		require.Contains(t, string(events.GetLines()), `"default deny"`)
		require.EqualValues(t, len(events.GetLines()), events.GetNext())
		synctest.Wait()
	})
}

func TestUnknownNetworkSettingIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newClaimedFixture(t)
		_, err := f.Reconfigure(t.Context(), &runnerpb.ReconfigureRequest{Owner: owner, Egress: []byte(`{"later":1}`)})
		requireCode(t, errdefs.Conflict, err)
	})
}
