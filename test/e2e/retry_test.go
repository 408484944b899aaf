package e2e

import (
	"database/sql"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// failCompletionRecords makes every call behave as if the server had died, or the disk had filled, right after the work
// was done. A transaction that marks a request as done violates a deferred foreign key, so it cannot commit unless it
// also inserts an audit event, which clears the violation.
func failCompletionRecords(t *testing.T, s *harness.Server) {
	t.Helper()
	require.NoError(t, s.Signal(syscall.SIGKILL))
	db := must(sql.Open("sqlite", filepath.Join(s.Home, "paddock.db")))(t)
	must(db.Exec(`CREATE TABLE debts (team TEXT REFERENCES teams (id) DEFERRABLE INITIALLY DEFERRED);
		CREATE TRIGGER owe AFTER UPDATE ON attempts WHEN NEW.done AND NOT OLD.done
			BEGIN INSERT INTO debts VALUES ('none'); END;
		CREATE TRIGGER pay AFTER INSERT ON audit_events BEGIN DELETE FROM debts; END`))(t)
	require.NoError(t, db.Close())
	require.NoError(t, s.Start())
}

// The sandbox can also crash, and then recover to a state from before the work.
func TestARetryAfterACrashDoesNothingTwice(t *testing.T) {
	t.Parallel()
	s := newWorldServer(t)
	visits := &atomic.Int32{}
	failCompletionRecords(t, s)
	host := serve(func(http.ResponseWriter, *http.Request) { visits.Add(1) })
	box := createOn(t, s.Client, paddock.CreateRequest{Allow: []string{host}, TTL: paddock.Hour})
	calls := map[string]string{
		"extend":   `{"duration": 60}`,
		"commands": `{"script": "curl -s https://` + host + `"}`,
		"code":     `{"language": "bash", "code": "curl -s https://` + host + `"}`,
	}
	try := func() (codes []string) {
		for _, name := range slices.Sorted(maps.Keys(calls)) {
			var problem paddock.Error
			res := callOn(t, s.Client.Endpoint(), "POST /v1/sandboxes/"+box.ID+"/"+name, calls[name], "Idempotency-Key", name)
			if res.StatusCode != http.StatusOK {
				problem = res.problem(t)
			}
			codes = append(codes, problem.Code)
		}
		return codes
	}
	require.Equal(t, []string{"", "", ""}, try())
	require.NoError(t, s.Signal(syscall.SIGKILL))
	require.NoError(t, s.Start())
	require.Equal(t, []string{"", "", ""}, try())
	require.NoError(t, s.Signal(syscall.SIGKILL))
	killRunners(t, s)
	require.NoError(t, s.Start())
	await(t, "the sandbox to recover", func() bool { return info(t, box).Recovery != nil })
	require.Equal(t, []string{"cell_not_found", "command_not_found", ""}, try())
	require.EqualValues(t, 2, visits.Load())
	require.Equal(t, time.Minute, info(t, box).ExpiresAt.Sub(*box.ExpiresAt))
}

func TestARetryOfAChangeOrADeleteSucceedsAndLeavesLaterWorkAlone(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	failCompletionRecords(t, s)
	ctx := t.Context()
	api := s.Client
	setUp := func() *paddock.Sandbox {
		box := createOn(t, api, paddock.CreateRequest{Name: "work"})
		must(box.Snapshot(ctx, paddock.SnapshotRequest{Name: "before", FilesOnly: true}))(t)
		must(box.OpenPort(ctx, paddock.PortRequest{Port: 8000}))(t)
		must(api.CreateVolume(ctx, paddock.VolumeRequest{Name: "data"}))(t)
		must(api.SetSecret(ctx, paddock.SecretRequest{
			Name:  "token",
			Value: "a dummy value",
			Scope: []string{"api.mock.test"},
		}))(t)
		must(api.CreateTeam(ctx, "blue"))(t)
		return box
	}
	calls := [][2]string{
		{"PATCH /v1/sandboxes/work", `{"labels": {"stale": "yes"}}`},
		{"DELETE /v1/sandboxes/work/ports/8000"},
		{"DELETE /v1/snapshots/before"},
		{"DELETE /v1/sandboxes/work"},
		{"DELETE /v1/volumes/data"},
		{"DELETE /v1/secrets/token"},
		{"DELETE /v1/teams/blue"},
	}
	try := func() {
		for i, call := range calls {
			require.Less(t, callOn(t, api.Endpoint(), call[0], call[1], "Idempotency-Key", fmt.Sprint("call ", i)).StatusCode,
				http.StatusMultipleChoices, call[0])
		}
	}
	setUp()
	try()
	box := setUp() // The names are free again.
	try()
	require.Empty(t, info(t, box).Labels)
	// Without an idempotency key, each delete finds that its target still exists.
	for _, call := range calls[1:] {
		require.Less(t, callOn(t, api.Endpoint(), call[0], "").StatusCode, http.StatusMultipleChoices, call[0])
	}
	require.Contains(t, s.Log(), "cannot record a finished request")
}
