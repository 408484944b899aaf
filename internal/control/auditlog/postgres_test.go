//go:build !unit

package auditlog_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/host/runner/journal"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/mtls"
	"github.com/paddock-run/paddock/test/harness"
)

func openPostgres(t *testing.T, url string) *database.DB {
	t.Helper()
	db, err := database.OpenPostgres(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

// A runner drops the events that the server has taken, so they must survive a crash of the database.
func TestEventsOutlastACrashOfPostgreSQL(t *testing.T) {
	t.Parallel()
	// With this delay, a commit that does not wait for the disk stays in PostgreSQL's memory until the crash.
	settings := []string{"fsync=off", "wal_writer_delay=10s"}
	postgres, err := harness.NewPostgres(harness.PostgresOptions{Settings: settings})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, postgres.Close()) })
	s := startAlone(t, openPostgres(t, postgres.Database(t)), t.TempDir())
	written, err := journal.Create(t.TempDir(), 1<<20)
	require.NoError(t, err)
	go s.Collector(journalRunner{written}, sandbox.Sandbox{ID: "box", Team: team, Runner: "runner"})(t.Context())

	require.NoError(t, written.Append(&audit.Event{Type: audit.NetRequest, Target: "before"}))
	s.await(t, 1)
	s.RecordOrQueue(t.Context(), call(team, "a call"))
	postgres.Stop()
	require.NoError(t, written.Append(&audit.Event{Type: audit.NetRequest, Target: "meanwhile"}))
	require.NoError(t, postgres.Start())
	require.NoError(t, harness.Await("the database", func() bool {
		return s.Record(t.Context(), &audit.Event{Team: "another", DedupKey: "probe"}) == nil
	}))
	require.NoError(t, harness.Await("the last event", func() bool {
		events := s.await(t, 1)
		return events[len(events)-1].Target == "meanwhile"
	}))
	require.Equal(t, []string{"before", "a call", "meanwhile"}, targets(s.await(t, 1)))
}

func TestAStoppingReplicaHandsOverItsBacklog(t *testing.T) {
	t.Parallel()
	url := harness.Postgres(t).Database(t)
	masterKey := filepath.Join(t.TempDir(), "master.key")
	authority, err := mtls.NewAuthority(make([]byte, 32))
	require.NoError(t, err)
	join := func() *server {
		db := openPostgres(t, url)
		identity, err := authority.Identity(mtls.Control)
		require.NoError(t, err)
		listener, err := mtls.Listen(t.Context(), "127.0.0.1:0")
		require.NoError(t, err)
		group, err := cluster.Join(t.Context(), cluster.Config{
			DB: db, Address: listener.Addr().String(), Listener: listener, Identity: identity,
			HeartbeatTimeout: time.Hour, OnFenced: func() {},
		})
		require.NoError(t, err)
		t.Cleanup(group.Leave)
		s := startServer(t, db, group, masterKey, t.TempDir())
		s.db.inject(refuseAll)
		return s
	}
	staying := join()
	leaving := join()
	leaving.RecordOrQueue(t.Context(), call(team, "a call"))
	leaving.stop()
	staying.db.heal()
	require.Equal(t, []string{"a call"}, targets(staying.await(t, 1)))
}
