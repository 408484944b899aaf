package e2e

import (
	"database/sql"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// callsInOutage makes 50 failing calls with different paths, and returns the targets that their audit events must have.
func callsInOutage(t *testing.T, s *harness.Server, label string) []string {
	t.Helper()
	var routes []string
	for i := range 50 {
		route := fmt.Sprint("GET /v1/sandboxes/outage-", label, "-", i)
		require.GreaterOrEqual(t, callOn(t, s.Client.Endpoint(), route, "").StatusCode, http.StatusBadRequest)
		routes = append(routes, route)
	}
	return routes
}

// requireRecordedOnce checks that the audit log verifies, and that it has each wanted outage-* call exactly once.
func requireRecordedOnce(t *testing.T, s *harness.Server, wanted []string) {
	t.Helper()
	var recorded []string
	// A query flushes the pending events, but waits only briefly for the flush, so it may take several tries.
	for range 20 {
		recorded = nil
		for _, e := range events(t, s.Client, "", "api.request") {
			if strings.Contains(e.Target, "outage-") {
				require.NotEmpty(t, e.Actor)
				recorded = append(recorded, e.Target)
			}
		}
		if len(recorded) >= len(wanted) {
			break
		}
	}
	require.ElementsMatch(t, wanted, recorded)
	cli(t, s, "", "audit", "verify")
}

func openDatabase(t *testing.T, s *harness.Server) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(s.Home, "paddock.db")+"?_pragma=busy_timeout(60000)")
	require.NoError(t, err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func TestCallsAreRecordedOnceSQLiteCanBeWrittenAgain(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0")
	db := openDatabase(t, s)
	execute := func(statement string) {
		_, err := db.ExecContext(t.Context(), statement)
		require.NoError(t, err)
	}
	var wanted []string
	for _, signal := range []syscall.Signal{0, syscall.SIGTERM, syscall.SIGKILL} {
		execute(`CREATE TRIGGER outage BEFORE INSERT ON audit_events BEGIN SELECT RAISE(ABORT, 'outage'); END`)
		wanted = append(wanted, callsInOutage(t, s, fmt.Sprint(int(signal)))...)
		if signal != 0 {
			require.NoError(t, s.Signal(signal))
		}
		execute(`DROP TRIGGER outage`)
		if signal != 0 {
			require.NoError(t, s.Start())
		}
		requireRecordedOnce(t, s, wanted)
	}
}

func TestNothingIsMissingFromTheLogAfterPostgreSQLCrashes(t *testing.T) {
	t.Parallel()
	// With this delay, a commit that does not wait for the disk stays in PostgreSQL's memory until the crash.
	settings := []string{"fsync=off", "wal_writer_delay=10s"}
	postgres, err := harness.NewPostgres(harness.PostgresOptions{Settings: settings})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, postgres.Close()) })
	s := newWorldServer(t, "PADDOCK_DATABASE="+postgres.Database(t))
	box := createOn(t, s.Client, paddock.CreateRequest{Allow: []string{"*.mock.test"}})
	port, err := box.OpenPort(t.Context(), paddock.PortRequest{Port: 8000, Public: new(true)})
	require.NoError(t, err)

	// The command's second host answers only during the outage, so the command exits while the database is down.
	crashed := make(chan struct{})
	host := serve(hello)
	blockingHost := serve(func(http.ResponseWriter, *http.Request) { <-crashed })
	script := fmt.Sprintf("curl -s https://%s/[1-5]; curl -s https://%s; curl -s https://%[1]s/6", host, blockingHost)
	start(t, box, paddock.CommandRequest{Script: script, Background: true})
	await(t, "the first requests", func() bool { return len(events(t, s.Client, box.ID, "net.request")) == 6 })
	postgres.Stop()
	close(crashed)
	await(t, "the request in the outage", func() bool { return len(world.Seen(host)) == 6 })

	wanted := callsInOutage(t, s, "api")
	endpoint := s.Client.Endpoint()
	anonymous := paddock.Endpoint{URL: endpoint.URL}
	wanted = append(wanted, "GET /sandboxes/outage-e2b")
	callOn(t, anonymous, "GET /sandboxes/outage-e2b", "", "X-API-Key", endpoint.APIKey)
	callOn(t, anonymous, "GET /v1/sandboxes/outage-stranger", "", "Authorization", "Bearer pdk_"+strings.Repeat("0", 40))
	visit := request(t, anonymous, "GET /outage-visit", nil)
	visit.Host = strings.Trim(strings.TrimPrefix(port.URL, "http://"), "/")
	refusal, err := http.DefaultClient.Do(visit)
	require.NoError(t, err)
	require.NoError(t, refusal.Body.Close())

	require.NoError(t, postgres.Start())
	await(t, "the end of the command", func() bool { return len(events(t, s.Client, box.ID, "command.end")) == 1 })
	require.Len(t, events(t, s.Client, box.ID, "net.request"), 7)
	requireRecordedOnce(t, s, wanted)
	require.True(t, slices.ContainsFunc(events(t, s.Client, box.ID, "port.request"), func(e paddock.AuditEvent) bool {
		return e.Target == "GET /outage-visit" && e.Outcome == "failed"
	}))
}
