package ports_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/auth/scopedtoken"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/ports"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// fixture is a plane with one sandbox, whose port 8080 answers every request with 418.
type fixture struct {
	*controltest.Plane

	t       *testing.T
	target  sandboxes.Target
	address ports.Address
}

func newFixture(t *testing.T, req lifecycle.Request) *fixture {
	t.Helper()
	plane := controltest.New(t)
	box := plane.Create(req)
	plane.Guest(box.ID).Serve(8080, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusTeapot)
	}))
	return &fixture{Plane: plane, t: t, target: plane.Target(box.ID), address: ports.Address{Sandbox: box.ID, Port: 8080}}
}

func (f *fixture) expose(public *bool) ports.ExposedPort {
	f.t.Helper()
	port, err := f.Ports.Expose(f.t.Context(), f.target, f.address.Port, public)
	require.NoError(f.t, err)
	return port
}

// admit starts a visit, which lasts until the test ends.
func (f *fixture) admit(token string) (context.Context, *ports.Visit) {
	f.t.Helper()
	ctx, visit, err := f.Ports.Admit(f.t.Context(), f.address, ports.Visitor{Token: token, Target: "GET /"})
	require.NoError(f.t, err)
	f.t.Cleanup(visit.End)
	return ctx, visit
}

func (f *fixture) requireRefused(token string, code errdefs.Code) {
	f.t.Helper()
	_, _, err := f.Ports.Admit(f.t.Context(), f.address, ports.Visitor{Token: token, Target: "GET /"})
	controltest.RequireCode(f.t, code, err)
}

func requireTeapot(t *testing.T, conn net.Conn) {
	t.Helper()
	defer conn.Close()
	_, err := io.WriteString(conn, "GET / HTTP/1.1\r\nHost: guest\r\n\r\n")
	require.NoError(t, err)
	res, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	require.Equal(t, http.StatusTeapot, res.StatusCode)
}

func TestParseHost(t *testing.T) {
	t.Parallel()
	const id = "sbabcdefghijklmnopqr"
	for _, host := range []string{"80-" + id, "80-" + id + ":7420", "80-SBABCDEFGHIJKLMNOPQR.example.test"} {
		address, ok := ports.ParseHost(host)
		require.True(t, ok, host)
		require.Equal(t, ports.Address{Sandbox: id, Port: 80}, address)
	}
	for _, host := range []string{"localhost", id, "80-" + id + "x.test", "www.80-" + id, "123456-" + id} {
		_, ok := ports.ParseHost(host)
		require.False(t, ok, host)
	}
}

func TestAPrivatePortNeedsItsOwnToken(t *testing.T) {
	t.Parallel()
	f := newFixture(t, lifecycle.Request{})
	f.requireRefused("", errdefs.NotFound)
	port := f.expose(nil)
	require.Equal(t, port, f.expose(nil))
	link, err := url.Parse(port.URL)
	require.NoError(t, err)
	require.Equal(t, f.address.String()+".localhost", link.Host)
	require.Equal(t, port.Token, link.Query().Get(ports.TokenParameter))

	other, err := f.Ports.Expose(t.Context(), f.target, 9090, nil)
	require.NoError(t, err)
	f.requireRefused("", errdefs.Unauthenticated)
	f.requireRefused(other.Token, errdefs.Unauthenticated)
	f.requireRefused(f.ScopedTokens.Token(scopedtoken.Visits, f.address.Sandbox, f.Caller.ID), errdefs.Unauthenticated)

	ctx, visit := f.admit(port.Token)
	conn, err := visit.Dial(ctx)
	require.NoError(t, err)
	requireTeapot(t, conn)
}

func TestClosingAPortCutsOffVisitorsAndVoidsTheToken(t *testing.T) {
	t.Parallel()
	f := newFixture(t, lifecycle.Request{})
	old := f.expose(nil)
	visit, _ := f.admit(old.Token)

	require.NoError(t, f.Ports.Close(t.Context(), f.target, f.address.Port))
	require.Error(t, visit.Err())
	f.requireRefused(old.Token, errdefs.NotFound)
	controltest.RequireCode(t, errdefs.NotFound, f.Ports.Close(t.Context(), f.target, f.address.Port))

	reopened := f.expose(nil)
	f.requireRefused(old.Token, errdefs.Unauthenticated)
	listed, err := f.Ports.List(t.Context(), f.target)
	require.NoError(t, err)
	require.Equal(t, []ports.ExposedPort{reopened}, listed)
}

func TestMakingAPortPrivateCutsOffOnlyPublicVisits(t *testing.T) {
	t.Parallel()
	f := newFixture(t, lifecycle.Request{})
	withToken, _ := f.admit(f.expose(nil).Token)
	require.Empty(t, f.expose(new(true)).Token)
	require.True(t, f.expose(nil).Public)
	anonymous, _ := f.admit("")

	f.expose(new(false))
	require.Error(t, anonymous.Err())
	require.NoError(t, withToken.Err())
}

func TestScopesAndLimits(t *testing.T) {
	t.Parallel()
	f := newFixture(t, lifecycle.Request{})
	ctx := t.Context()
	reader := sandboxes.Target{Caller: f.NewKey(apikey.Read), Ref: f.target.Ref}
	executor := sandboxes.Target{Caller: f.NewKey(apikey.Read, apikey.Exec), Ref: f.target.Ref}

	_, err := f.Ports.List(ctx, reader)
	controltest.RequireCode(t, errdefs.Forbidden, err)
	_, err = f.Ports.Connect(ctx, reader, 8080)
	controltest.RequireCode(t, errdefs.Forbidden, err)
	_, err = f.Ports.Expose(ctx, executor, 8080, new(true))
	controltest.RequireCode(t, errdefs.Forbidden, err)

	// Port 1 is the guest agent's.
	_, err = f.Ports.Expose(ctx, executor, 1, nil)
	controltest.RequireCode(t, errdefs.Invalid, err)
	_, err = f.Ports.Connect(ctx, executor, 1)
	controltest.RequireCode(t, errdefs.Invalid, err)

	for i := range uint16(sandbox.MaxPorts) {
		_, err := f.Ports.Expose(ctx, executor, 9000+i, nil)
		require.NoError(t, err)
	}
	_, err = f.Ports.Expose(ctx, executor, 8080, nil)
	controltest.RequireCode(t, errdefs.LimitReached, err)
}

func TestConnectReachesAnUnexposedPortAndIsRecorded(t *testing.T) {
	t.Parallel()
	f := newFixture(t, lifecycle.Request{})
	conn, err := f.Ports.Connect(t.Context(), f.target, 8080)
	require.NoError(t, err)
	requireTeapot(t, conn)

	events := f.AuditEvents(audit.PortRequest)
	require.Len(t, events, 1)
	require.Equal(t, "tcp://:8080", events[0].Target)
}

func TestAnIngressOpensEveryPortToScopedTokens(t *testing.T) {
	t.Parallel()
	f := newFixture(t, lifecycle.Request{Ingress: &sandbox.Ingress{Host: "localhost:${PORT}", TLS: []uint16{8080}}})
	tokenOf := func(key *apikey.Key) string {
		return f.ScopedTokens.Token(scopedtoken.Visits, f.address.Sandbox, key.ID)
	}

	f.requireRefused("", errdefs.Unauthenticated)
	f.requireRefused(tokenOf(f.NewKey(apikey.Read)), errdefs.Unauthenticated)
	_, visit := f.admit(tokenOf(f.Caller))
	require.Equal(t, "localhost:8080", visit.Host)
	require.True(t, visit.TLS)

	f.address.Port = 1
	f.requireRefused(tokenOf(f.Caller), errdefs.NotFound)
}

func TestAVisitorCannotTellAnUnknownSandboxFromAClosedPort(t *testing.T) {
	t.Parallel()
	f := newFixture(t, lifecycle.Request{})
	ctx := t.Context()
	_, _, closedErr := f.Ports.Admit(ctx, f.address, ports.Visitor{})
	_, _, unknownErr := f.Ports.Admit(ctx, ports.Address{Sandbox: ids.New(ids.Sandbox), Port: 8080}, ports.Visitor{})
	require.Equal(t, closedErr, unknownErr)

	f.expose(new(true))
	require.NoError(t, f.Lifecycle.Delete(ctx, f.Caller, f.target.Ref))
	_, _, deletedErr := f.Ports.Admit(ctx, f.address, ports.Visitor{})
	require.Equal(t, closedErr, deletedErr)
}

func TestVisitsAreRateLimited(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, lifecycle.Request{})
		f.Ports.VisitRate = 1
		token := f.expose(nil).Token

		// Refusals use up none of the allowance, and those within one second make one event.
		for range 3 {
			f.requireRefused("wrong", errdefs.Unauthenticated)
		}
		events := f.AuditEvents(audit.PortRequest)
		require.Len(t, events, 1)
		require.Equal(t, audit.Denied, events[0].Outcome)

		for range netpolicy.BurstSeconds {
			f.admit(token)
		}
		f.requireRefused(token, errdefs.LimitReached)
		time.Sleep(time.Second)
		f.admit(token)
	})
}

func TestAVisitKeepsTheSandboxAwake(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, lifecycle.Request{Idle: new(time.Minute)})
		runsAfterIdling := func() bool {
			time.Sleep(2 * time.Minute)
			running, err := f.Ports.IsRunning(t.Context(), f.address.Sandbox)
			require.NoError(t, err)
			return running
		}

		_, visit, err := f.Ports.Admit(t.Context(), f.address, ports.Visitor{Token: f.expose(nil).Token})
		require.NoError(t, err)
		require.True(t, runsAfterIdling())
		visit.End()
		require.False(t, runsAfterIdling())
	})
}
