package auditlog_test

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/host/runner/journal"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/database/databasetest"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/test/harness"
)

const team = "team"

// faultyDB lets a test take over the writes of events.
type faultyDB struct {
	*database.DB

	fault atomic.Pointer[writeFault]
}

type writeFault func(events []*audit.Event, commit func() error) error

func (s *faultyDB) inject(f writeFault) { s.fault.Store(&f) }

func (s *faultyDB) heal() { s.fault.Store(nil) }

func (s *faultyDB) AppendEvents(ctx context.Context, events ...*audit.Event) error {
	commit := func() error { return s.DB.AppendEvents(ctx, events...) }
	if f := s.fault.Load(); f != nil {
		return (*f)(events, commit)
	}
	return commit()
}

var errUnavailable = errdefs.New(errdefs.Unavailable, "the database is unavailable")

func refuseAll([]*audit.Event, func() error) error { return errUnavailable }

type server struct {
	*auditlog.Service

	db   *faultyDB
	stop func()
}

// startServer opens the log as a server does. Servers with the same home have the same backlog file.
func startServer(t *testing.T, db *database.DB, group *cluster.Group, masterKey, home string) *server {
	t.Helper()
	ring, err := keyring.Load(t.Context(), db, masterKey)
	require.NoError(t, err)
	s := &server{db: &faultyDB{DB: db}}
	s.Service, err = auditlog.Open(t.Context(), s.db, ring, group)
	require.NoError(t, err)
	require.NoError(t, s.OpenBacklog(filepath.Join(home, "backlog")))
	ctx, cancel := context.WithCancel(t.Context())
	var delivering sync.WaitGroup
	delivering.Go(func() { s.DeliverBacklog(ctx) })
	s.stop = sync.OnceFunc(func() {
		cancel()
		delivering.Wait()
		require.NoError(t, s.Close(context.Background()))
	})
	t.Cleanup(s.stop)
	return s
}

func startAlone(t *testing.T, db *database.DB, home string) *server {
	t.Helper()
	return startServer(t, db, &cluster.Group{}, filepath.Join(home, "master.key"), home)
}

func openSQLite(t *testing.T) *database.DB {
	t.Helper()
	db, err := database.OpenSQLite(t.Context(), databasetest.SQLiteFile(t))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	require.NoError(t, db.InsertTeam(t.Context(), &apikey.Team{ID: team, Name: team}))
	require.NoError(t, db.UpdateTeam(t.Context(), team, func(s *apikey.Settings) { s.AuditContent = true }))
	return db
}

func call(team, target string) *audit.Event {
	return audit.New(context.Background(), team, audit.APIRequest, target, nil)
}

// await returns the team's log once it has at least count events.
func (s *server) await(t *testing.T, count int) []audit.Event {
	t.Helper()
	var lines []auditlog.Line
	require.NoError(t, harness.Await(fmt.Sprint(count, " events"), func() bool {
		var err error
		lines, err = s.List(t.Context(), operator, auditlog.Query{}, 1000)
		return err == nil && len(lines) >= count
	}))
	events := make([]audit.Event, len(lines))
	for i, line := range lines {
		require.NoError(t, json.Unmarshal(line.JSON, &events[i]))
	}
	return events
}

func targets(events []audit.Event) []string {
	var all []string
	for _, e := range events {
		all = append(all, e.Target)
	}
	return all
}

type journalRunner struct{ *journal.Journal }

func (r journalRunner) Events(ctx context.Context, req *runnerpb.EventsRequest) (*runnerpb.EventsResponse, error) {
	batch, err := r.Next(ctx, req.GetPosition(), req.GetWait())
	return &runnerpb.EventsResponse{Lines: batch.Lines, Next: batch.End}, err
}

func TestAWriteThatFailsAfterItsCommitIsNotRepeated(t *testing.T) {
	t.Parallel()
	s := startAlone(t, openSQLite(t), t.TempDir())
	s.db.inject(func(_ []*audit.Event, commit func() error) error {
		return fmt.Errorf("%w (%w)", errUnavailable, commit())
	})
	s.RecordOrQueue(t.Context(), call(team, "first"))
	s.db.heal()
	s.RecordOrQueue(t.Context(), call(team, "second"))
	require.Equal(t, []string{"first", "second"}, targets(s.await(t, 2)))
}

func TestAnEventSurvivesAKillWhileItsWriteHangs(t *testing.T) {
	t.Parallel()
	db := openSQLite(t)
	home := t.TempDir()
	killed := startAlone(t, db, home)
	var writes atomic.Int32
	killed.db.inject(func([]*audit.Event, func() error) error {
		writes.Add(1)
		<-t.Context().Done()
		return errUnavailable
	})
	go killed.RecordOrQueue(t.Context(), call(team, "hung"))
	// The second write is the backlog's own.
	require.NoError(t, harness.Await("the backlog to have the event", func() bool { return writes.Load() == 2 }))
	require.Equal(t, []string{"hung"}, targets(startAlone(t, db, home).await(t, 1)))
}

func TestContentWaitsInMemoryAndItsLossIsRecorded(t *testing.T) {
	t.Parallel()
	db := openSQLite(t)
	home := t.TempDir()
	queue := func(s *server) {
		s.db.inject(refuseAll)
		e := call(team, "a call")
		e.Content = audit.Content{"query": "a=b"}
		s.RecordOrQueue(t.Context(), e)
	}
	s := startAlone(t, db, home)
	queue(s)
	s.db.heal()
	kept := s.await(t, 1)[0]
	require.Equal(t, audit.Content{"query": "a=b"}, kept.Content)
	require.NotContains(t, kept.Details, "content_lost")

	queue(s)
	s.stop()
	require.Equal(t, audit.Details{"content_lost": true}, startAlone(t, db, home).await(t, 2)[1].Details)
}

func TestADamagedLogDoesNotHoldUpOtherTeams(t *testing.T) {
	t.Parallel()
	s := startAlone(t, openSQLite(t), t.TempDir())
	s.db.inject(refuseAll)
	s.RecordOrQueue(t.Context(), call("damaged", "lost"), call(team, "kept"))
	s.db.inject(func(events []*audit.Event, commit func() error) error {
		if events[0].Team == "damaged" {
			return database.ErrDamaged
		}
		return commit()
	})
	require.Equal(t, []string{"kept"}, targets(s.await(t, 1)))
}

func TestUnverifiedCallsAreRecordedIfTheirKeysWereValid(t *testing.T) {
	t.Parallel()
	db := openSQLite(t)
	for _, id := range []string{"valid", "revoked"} {
		require.NoError(t, db.InsertKey(t.Context(), &apikey.Key{ID: id, Team: team, Name: id, Hash: id + " hash"}))
	}
	require.NoError(t, db.RevokeKey(t.Context(), "revoked", time.Now().Add(-time.Hour)))
	session := &database.Session{Hash: "session", Key: "valid", ExpiresAt: time.Now().Add(time.Hour)}
	require.NoError(t, db.InsertSession(t.Context(), session))
	s := startAlone(t, db, t.TempDir())

	s.QueueUnverified(audit.Credential{KeyHash: "made up"}, call("", "by a stranger"))
	s.QueueUnverified(audit.Credential{KeyHash: "revoked hash"}, call("", "by a revoked key"))
	s.QueueUnverified(audit.Credential{KeyHash: "valid hash"}, call("", "by a key"))
	s.QueueUnverified(audit.Credential{KeyID: "valid"}, call("", "by a token"))
	s.QueueUnverified(audit.Credential{SessionHash: "session"}, call("", "by a session"))
	events := s.await(t, 3)
	require.Equal(t, []string{"by a key", "by a token", "by a session"}, targets(events))
	for _, e := range events {
		require.Equal(t, "valid", e.Actor)
	}
}
