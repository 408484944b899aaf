package auditlog_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/host/runner/journal"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/database/databasetest"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

var operator = &apikey.Key{Team: team, Scopes: apikey.AllScopes}

func startWithNewDatabase(t *testing.T) *server {
	t.Helper()
	db := openSQLite(t)
	s := startAlone(t, db, t.TempDir())
	db.OnEvents = s.EventsAdded
	return s
}

func (s *server) record(t *testing.T, events ...*audit.Event) {
	t.Helper()
	require.NoError(t, s.Record(t.Context(), events...))
}

func (s *server) list(t *testing.T, q auditlog.Query) []audit.Event {
	t.Helper()
	lines, err := s.List(t.Context(), operator, q, 1000)
	require.NoError(t, err)
	events := make([]audit.Event, len(lines))
	for i, line := range lines {
		require.NoError(t, json.Unmarshal(line.JSON, &events[i]))
	}
	return events
}

func (s *server) addSandbox(t *testing.T, name string) *sandbox.Sandbox {
	t.Helper()
	sb := databasetest.Sample(ids.New(ids.Sandbox), team, name)
	sb.Runner = ids.New(ids.Runner)
	sb.Claimed = true
	require.NoError(t, s.db.Commit(t.Context(), database.ChangeSet{Insert: []*sandbox.Sandbox{sb}}))
	return sb
}

func netEvent(eventType audit.Type, target, span string, details audit.Details) *audit.Event {
	e := audit.New(context.Background(), team, eventType, target, details).WithSandbox("box")
	e.SpanID = span
	return e
}

func TestQueries(t *testing.T) {
	t.Parallel()
	s := startWithNewDatabase(t)
	sb := s.addSandbox(t, "named")
	s.record(t, call(team, "a"), call(team, "b").WithSandbox(sb.ID), call(team, "c"), call("deleted team", "d"))

	for _, c := range []struct {
		query auditlog.Query
		want  []string
	}{
		{auditlog.Query{}, []string{"a", "b", "c"}},
		{auditlog.Query{Team: team, After: 1}, []string{"b", "c"}},
		{auditlog.Query{Last: 1, Before: 3}, []string{"b"}},
		{auditlog.Query{Sandbox: "named"}, []string{"b"}},
		{auditlog.Query{Sandbox: sb.ID}, []string{"b"}},
		{auditlog.Query{Types: []string{string(audit.NetLookup)}, Last: 5}, nil},
		{auditlog.Query{Team: "deleted team"}, []string{"d"}},
	} {
		assert.Equal(t, c.want, targets(s.list(t, c.query)), "%+v", c.query)
	}

	reader := &apikey.Key{Team: team, Scopes: apikey.DefaultScopes}
	for _, c := range []struct {
		caller *apikey.Key
		query  auditlog.Query
		want   errdefs.Code
	}{
		{&apikey.Key{Team: team}, auditlog.Query{}, errdefs.Forbidden},
		{reader, auditlog.Query{Team: "deleted team"}, errdefs.Forbidden},
		{operator, auditlog.Query{Team: "unknown"}, errdefs.NotFound},
		{reader, auditlog.Query{Sandbox: "unknown"}, errdefs.SandboxNotFound},
		{reader, auditlog.Query{Sandbox: ids.New(ids.Sandbox)}, errdefs.SandboxNotFound},
		{reader, auditlog.Query{Types: []string{"unknown"}}, errdefs.Invalid},
	} {
		_, err := s.List(t.Context(), c.caller, c.query, 1)
		assert.True(t, errdefs.Is(err, c.want), "%+v: %v", c.query, err)
	}
}

func TestContentIsStoredOnlyIfTheTeamWantsIt(t *testing.T) {
	t.Parallel()
	s := startWithNewDatabase(t)
	content := audit.Content{"stdout": "output"}
	recordContent := func() {
		e := call(team, "a call")
		e.Content = content
		s.record(t, e)
	}

	recordContent()
	require.NoError(t, s.db.UpdateTeam(t.Context(), team, func(s *apikey.Settings) { s.AuditContent = false }))
	require.False(t, s.StoresContent(t.Context(), team))
	recordContent()
	events := s.list(t, auditlog.Query{})
	require.Equal(t, content, events[0].Content)
	require.Empty(t, events[1].Content)

	require.NoError(t, s.db.DeleteTeam(t.Context(), team))
	erased := s.list(t, auditlog.Query{})[0]
	require.Empty(t, erased.Content)
	require.NotEmpty(t, erased.ContentHash)
}

func TestRecordHidesAnInternalError(t *testing.T) {
	t.Parallel()
	s := startWithNewDatabase(t)
	s.db.inject(func([]*audit.Event, func() error) error { return errors.New("a private detail") })
	err := s.Record(t.Context(), call(team, "a call"))
	require.True(t, errdefs.Is(err, errdefs.Unavailable), err)
	require.NotContains(t, err.Error(), "private")
}

func TestFollowDeliversEachEventOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startWithNewDatabase(t)
		s.record(t, call(team, "a"), call(team, "b"))

		ctx, cancel := context.WithCancel(t.Context())
		sequences := make(chan int64, 10)
		begin := func(after int64) error {
			assert.EqualValues(t, 1, after)
			return nil
		}
		go func() {
			defer close(sequences)
			assert.ErrorIs(t, s.Follow(ctx, operator, auditlog.Query{Last: 1}, begin, func(line auditlog.Line) error {
				sequences <- line.Sequence
				return nil
			}), context.Canceled)
		}()
		require.EqualValues(t, 2, <-sequences)

		s.record(t, call("another team", "x"), call(team, "c"))
		require.EqualValues(t, 3, <-sequences)
		cancel()
		_, more := <-sequences
		require.False(t, more)
	})
}

func TestLogsAreSignedAndCanBeVerified(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		s := startWithNewDatabase(t)
		signing, stopSigning := context.WithCancel(ctx)
		defer stopSigning()
		go s.SignCheckpoints(signing)

		s.record(t, call(team, "first"))
		time.Sleep(3 * time.Second)
		first, err := s.db.AuditCheckpoint(ctx, team)
		require.NoError(t, err)
		require.NotEmpty(t, first)
		again, size, err := s.Checkpoint(ctx, operator, "")
		require.NoError(t, err)
		require.Equal(t, first, again)
		require.EqualValues(t, 1, size)

		// This is more than one batch of a read.
		var events []*audit.Event
		for i := range 201 {
			events = append(events, call(team, fmt.Sprint(i)))
		}
		s.record(t, events...)
		var export bytes.Buffer
		require.NoError(t, s.Export(ctx, operator, "", func(line []byte) error {
			export.Write(line)
			return nil
		}))
		report, err := audit.Verify(&export, audit.Trust{Key: s.PublicKey, Earlier: []string{first}})
		require.NoError(t, err)
		require.EqualValues(t, 202, report.Events)

		verdict, err := s.Verify(ctx, operator, "", first)
		require.NoError(t, err)
		require.True(t, verdict.Verified, verdict.Error)

		require.NoError(t, s.db.SaveAuditCheckpoint(ctx, team, "forged"))
		verdict, err = s.Verify(ctx, operator, "", "")
		require.NoError(t, err)
		require.False(t, verdict.Verified)
		require.Contains(t, verdict.Error, "does not match its last checkpoint")
	})
}

func TestCounts(t *testing.T) {
	t.Parallel()
	s := startWithNewDatabase(t)
	counts, err := s.Counts(t.Context(), operator, auditlog.Query{}, 2)
	require.NoError(t, err)
	require.Empty(t, counts.Items)

	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, offset := range []time.Duration{0, time.Second, 2*time.Minute - time.Microsecond} {
		e := call(team, "a call")
		e.Time = start.Add(offset)
		s.record(t, e)
	}
	counts, err = s.Counts(t.Context(), operator, auditlog.Query{}, 2)
	require.NoError(t, err)
	require.EqualValues(t, time.Minute, counts.Step)
	require.Equal(t, []paddock.AuditCount{
		{Start: start, Type: string(audit.APIRequest), Count: 2},
		{Start: start.Add(time.Minute), Type: string(audit.APIRequest), Count: 1},
	}, counts.Items)

	for _, until := range []time.Time{start, start.AddDate(250, 0, 0)} {
		_, err = s.Counts(t.Context(), operator, auditlog.Query{Since: start, Until: until}, 2)
		require.True(t, errdefs.Is(err, errdefs.Invalid), err)
	}
}

func TestHostsAndEffects(t *testing.T) {
	t.Parallel()
	s := startWithNewDatabase(t)
	type details = audit.Details
	s.record(t,
		netEvent(audit.NetRequest, "GET https://a.test/", "1", details{"method": "GET"}),
		netEvent(audit.NetResponse, "GET https://a.test/", "1", details{"method": "GET", "sent": 1, "received": 2}),
		netEvent(audit.NetRequest, "POST https://a.test/", "2", details{"method": "POST"}),
		netEvent(audit.SecretUse, "POST https://a.test/", "2", details{"secret": "TOKEN"}),
		netEvent(audit.NetResponse, "POST https://a.test/", "2", details{"method": "POST", "status": 201}),
		netEvent(audit.NetRequest, "POST https://model.test/", "3", details{"method": "POST"}),
		netEvent(audit.NetResponse, "POST https://model.test/", "3", details{"method": "POST", "model": "m"}),
		netEvent(audit.NetConnect, "tcp://b.test:22", "4", nil),
		netEvent(audit.NetRefusal, "a lookup of c.test", "5", details{"count": 3, "reason": "no rule"}),
	)

	effects, total, err := s.Effects(t.Context(), team, "box", time.Time{}, time.Time{})
	require.NoError(t, err)
	require.Equal(t, 2, total)
	require.Equal(t, "POST https://a.test/", effects[0].Target)
	require.Equal(t, 201, effects[0].Status)
	require.Equal(t, "tcp://b.test:22", effects[1].Target)

	hosts, err := s.Hosts(t.Context(), operator, auditlog.Query{})
	require.NoError(t, err)
	byName := map[string]paddock.HostTraffic{}
	for _, host := range hosts {
		host.LastAt = time.Time{}
		byName[host.Host] = host
	}
	require.Len(t, byName, 4)
	want := paddock.HostTraffic{Host: "a.test", Allowed: 2, Sent: 1, Received: 2, Secrets: []string{"TOKEN"}}
	require.Equal(t, want, byName["a.test"])
	require.EqualValues(t, 3, byName["c.test"].Refused)
	require.Equal(t, "no rule", byName["c.test"].Refusal.Reason)
}

func TestARunnersEventsAreRecordedOnceUnderItsSandbox(t *testing.T) {
	t.Parallel()
	s := startWithNewDatabase(t)
	sb := s.addSandbox(t, "")
	dir := t.TempDir()
	written, err := journal.Create(dir, 1<<20)
	require.NoError(t, err)
	collect := s.Collector(journalRunner{written}, *sb)

	forged := &audit.Event{Team: "another team", Sandbox: "another", Type: audit.NetRequest, Target: "first"}
	require.NoError(t, written.Append(forged))
	events := s.await(t, 1)
	require.Equal(t, sb.ID, events[0].Sandbox)
	require.Equal(t, audit.BySandbox, events[0].Actor)

	stopped, stop := context.WithCancel(t.Context())
	stop()
	collect(stopped)
	require.NoError(t, written.Append(&audit.Event{Type: audit.NetRequest, Target: "second"}))
	require.NoError(t, s.Salvage(t.Context(), sb.Runner, os.DirFS(dir)))
	require.NoError(t, s.Salvage(t.Context(), "a warm runner", nil))
	require.Equal(t, []string{"first", "second"}, targets(s.list(t, auditlog.Query{})))

	require.NoError(t, s.Salvage(t.Context(), sb.Runner, nil))
	require.Equal(t, audit.Gap, s.list(t, auditlog.Query{Last: 1})[0].Type)
}
