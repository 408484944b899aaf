package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// pagedIDs returns the IDs of all items in a list, fetching two items per page.
func pagedIDs(t *testing.T, client *paddock.Client, route string) (ids []string) {
	t.Helper()
	for cursor := ""; ; {
		var page paddock.Page[struct{ ID string }]
		res := callOn(t, client.Endpoint(), route+"&limit=2&cursor="+url.QueryEscape(cursor), "")
		require.Equal(t, http.StatusOK, res.StatusCode, res.body)
		res.decode(t, &page)
		for _, item := range page.Items {
			ids = append(ids, item.ID)
		}
		cursor = page.NextCursor
		if cursor == "" {
			return ids
		}
	}
}

func requireBothOrders(t *testing.T, client *paddock.Client, route string, oldestFirst []string) {
	t.Helper()
	require.Equal(t, oldestFirst, pagedIDs(t, client, route+"?order=oldest"))
	newestFirst := pagedIDs(t, client, route+"?order=newest")
	slices.Reverse(newestFirst)
	require.Equal(t, oldestFirst, newestFirst)
	require.Equal(t, http.StatusBadRequest, callOn(t, client.Endpoint(), route+"?order=best", "").StatusCode)
}

func TestSearchingSandboxes(t *testing.T) {
	t.Parallel()
	client := newTeam(t)
	odd := createOn(t, client, paddock.CreateRequest{
		Name:   "Web-1",
		Labels: map[string]string{"note": `100% a_b c:\d it's "語"`},
	})
	plain := createOn(t, client, paddock.CreateRequest{Name: "web-2", Labels: map[string]string{"note": "1000 axb"}})
	child := fork(t, plain, paddock.ForkRequest{})[0]
	for search, want := range map[string][]string{
		"WEB-":              {odd.ID, plain.ID},
		" web-  note=1000 ": {plain.ID},
		child.ID[4:]:        {child.ID},
		"base":              {odd.ID, plain.ID, child.ID},
		"web- absent":       {},
		"%":                 {odd.ID},
		"100%":              {odd.ID},
		"a_b":               {odd.ID},
		`\`:                 {odd.ID},
		`:\d`:               {odd.ID},
		"'":                 {odd.ID},
		`"語"`:               {odd.ID},
		"w%1":               {},
		"'OR''='":           {},
	} {
		require.Equal(t, want, idsOf(t, client, paddock.ListFilter{Search: search}), search)
	}
	require.Equal(t, []string{plain.ID, child.ID}, idsOf(t, client, paddock.ListFilter{Lineage: plain.ID}))
	requireBothOrders(t, client, "GET /v1/sandboxes", []string{odd.ID, plain.ID, child.ID})

	stranger := newTeam(t)
	require.Empty(t, idsOf(t, stranger, paddock.ListFilter{Lineage: plain.ID}))
	require.Empty(t, idsOf(t, stranger, paddock.ListFilter{Search: "note="}))
}

func TestTurnsAndBatchesAreListedInEitherOrder(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	client := newTeam(t)
	box := createOn(t, client, paddock.CreateRequest{})
	var turns, batches []string
	for range 3 {
		var turn paddock.Turn
		const body = `{"prompt": "hello", "harness": "acp:false"}`
		callOn(t, client.Endpoint(), "POST /v1/sandboxes/"+box.ID+"/turns", body).decode(t, &turn)
		batch, err := client.StartBatch(ctx, paddock.BatchRequest{Tasks: []paddock.Task{{ID: "a", Command: "true"}}})
		require.NoError(t, err)
		require.NoError(t, errOf(client.CancelBatch(ctx, batch.ID)))
		turns = append(turns, turn.ID)
		batches = append(batches, batch.ID)
	}
	requireBothOrders(t, client, "GET /v1/turns", turns)
	requireBothOrders(t, client, "GET /v1/batches", batches)
}

func TestSearchingAndPagingTheAuditLog(t *testing.T) {
	t.Parallel()
	client := newTeam(t)
	box := createOn(t, client, paddock.CreateRequest{})
	names := []string{"100%", "1000", "a_b", "axb", `c\d`, `it's`, `"語"`}
	for _, name := range names {
		write(t, box.Files, name, "")
	}
	targets := func(client *paddock.Client, filter paddock.AuditFilter) (targets []string, first int64) {
		filter.Types = []string{"file.write"}
		found, err := client.ListAudit(t.Context(), filter)
		require.NoError(t, err)
		for _, e := range slices.Backward(found) {
			targets = slices.Insert(targets, 0, e.Target)
			first = e.Sequence
		}
		return targets, first
	}
	for search, want := range map[string][]string{
		"100":   names[:2],
		"%":     names[:1],
		"A_B":   names[2:3],
		`\`:     names[4:5],
		"'":     names[5:6],
		`"`:     names[6:],
		`語"`:    names[6:],
		"x a b": names[3:4],
		"1%0":   nil,
	} {
		found, _ := targets(client, paddock.AuditFilter{Search: search})
		require.Equal(t, want, found, search)
	}
	found, _ := targets(newTeam(t), paddock.AuditFilter{Search: "100"})
	require.Empty(t, found)

	var before int64
	for _, want := range [][]string{names[4:], names[1:4], names[:1], nil} {
		found, before = targets(client, paddock.AuditFilter{Last: 3, Before: before})
		require.Equal(t, want, found)
	}

	writes := events(t, client, box.ID, "file.write")
	for _, c := range []struct {
		filter paddock.AuditFilter
		want   []string
	}{
		{paddock.AuditFilter{Last: 2, After: writes[1].Sequence}, names[5:]},
		{paddock.AuditFilter{Last: 9, After: writes[3].Sequence}, names[4:]},
		{paddock.AuditFilter{Last: 2, After: writes[6].Sequence}, nil},
		{paddock.AuditFilter{Last: 2, After: writes[0].Sequence, Before: writes[5].Sequence}, names[3:5]},
		{paddock.AuditFilter{Last: 9, After: writes[0].Sequence, Before: writes[5].Sequence, Sandbox: box.ID}, names[1:5]},
		{paddock.AuditFilter{Last: 1, Before: writes[5].Sequence, Search: "100"}, names[1:2]},
	} {
		found, _ = targets(client, c.filter)
		require.Equal(t, c.want, found, "%+v", c.filter)
	}
}

func TestAuditCountsAddUp(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	client := newTeam(t)
	box := createOn(t, client, paddock.CreateRequest{})
	for _, script := range []string{"true", "false", "true"} {
		run(t, box, paddock.CommandRequest{Script: script})
	}
	all := events(t, client, box.ID, "command")
	require.Len(t, all, 6)
	filter := paddock.AuditFilter{Sandbox: box.ID, Types: []string{"command"}}
	for _, parts := range []int{1, 7, 1000} {
		counts, err := client.CountAudit(ctx, filter, parts)
		require.NoError(t, err)
		step := time.Duration(counts.Step)
		totals := map[string]int64{}
		for _, c := range counts.Items {
			within := slices.DeleteFunc(slices.Clone(all), func(e paddock.AuditEvent) bool {
				return e.Type != c.Type || e.Outcome != c.Outcome || e.Time.Before(c.Start) || !e.Time.Before(c.Start.Add(step))
			})
			require.Len(t, within, int(c.Count), "%+v", c)
			require.Less(t, c.Start.Sub(counts.Items[0].Start), time.Duration(parts)*step)
			totals[c.Type+" "+c.Outcome] += c.Count
		}
		require.Equal(t, map[string]int64{"command.start ": 3, "command.end ok": 2, "command.end failed": 1}, totals)
	}

	// A time span that divides evenly gives round intervals.
	since := all[0].Time.Truncate(time.Second).Add(-150 * time.Minute)
	counts, err := client.CountAudit(ctx, paddock.AuditFilter{
		Types: []string{"command.start"},
		Since: since,
		Until: since.Add(24 * time.Hour),
	}, 24)
	require.NoError(t, err)
	require.Equal(t, &paddock.AuditCounts{
		Step:  paddock.Hour,
		Items: []paddock.AuditCount{{Start: since.Add(2 * time.Hour), Type: "command.start", Count: 3}},
	}, counts)

	for _, bad := range []paddock.AuditFilter{
		{Since: since, Until: since},
		{Until: since.AddDate(1000, 0, 0)},
		{Since: since.AddDate(-1000, 0, 0)},
	} {
		requireCode(t, "invalid_request", errOf(client.CountAudit(ctx, bad, 1)))
	}
	requireCode(t, "invalid_request", errOf(client.CountAudit(ctx, filter, 1001)))
	stranger := newTeam(t)
	requireCode(t, "sandbox_not_found", errOf(stranger.CountAudit(ctx, filter, 1)))
	requireCode(t, "forbidden", errOf(stranger.CountAudit(ctx, paddock.AuditFilter{Team: all[0].Team}, 1)))
	require.JSONEq(t, `{"step": 0, "items": []}`,
		callOn(t, stranger.Endpoint(), "GET /v1/audit/counts?type=command", "").body)
}

func TestTrafficIsSummedUpByHost(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	host := serve(hello)
	client := newTeam(t)
	require.NoError(t, errOf(client.SetSecret(ctx, paddock.SecretRequest{
		Name:   "KEY",
		Value:  "hunter2",
		Scope:  []string{host},
		Header: new("X-Key"),
	})))
	box := createOn(t, client, paddock.CreateRequest{Secrets: []string{"KEY"}, Allow: []string{"tcp://db.test:5432"}})
	closed := createOn(t, client, paddock.CreateRequest{})
	sh(t, box, fmt.Sprintf("curl -sS -d four https://%s/a https://%[1]s/b; curl -s http://%[1]s:81/; "+
		"curl -s http://b.test/1 http://b.test/2; true", host))
	sh(t, box, `#!/usr/bin/python3
import socket
s = socket.create_connection(("db.test", 5432)); s.send(b"raw"); s.shutdown(socket.SHUT_WR); s.makefile().read()`)
	await(t, "the ends of the exchanges", func() bool {
		return len(events(t, client, box.ID, "net.response", "net.close")) == 3
	})
	sh(t, closed, "! getent ahostsv4 c.test.")

	lines := func(client *paddock.Client, filter paddock.HostFilter) (lines []string) {
		hosts, err := client.ListHosts(ctx, filter)
		require.NoError(t, err)
		require.True(t, slices.IsSortedFunc(hosts, func(a, b paddock.HostTraffic) int { return b.LastAt.Compare(a.LastAt) }))
		for _, h := range hosts {
			line := fmt.Sprintf("%s: %d allowed, %d refused, %d sent, %d received, %v",
				h.Host, h.Allowed, h.Refused, h.Sent, h.Received, h.Secrets)
			if h.Refusal != nil {
				line += fmt.Sprintf("; %s; %s; %s", h.Refusal.Target, h.Refusal.Reason, h.Refusal.WouldAllow)
			}
			lines = append(lines, line)
		}
		return lines
	}
	want := []string{
		"c.test: 0 allowed, 1 refused, 0 sent, 0 received, []; a lookup of c.test; no rule allows it; c.test",
		"db.test: 1 allowed, 0 refused, 3 sent, 3 received, []",
		"b.test: 0 allowed, 2 refused, 0 sent, 0 received, []; GET http://b.test/2; no rule allows it; b.test",
		fmt.Sprintf("%s: 2 allowed, 1 refused, 8 sent, 12 received, [KEY]; tcp://%[1]s:81; no rule allows it; tcp://%[1]s:81",
			host),
	}
	require.ElementsMatch(t, want, lines(client, paddock.HostFilter{}))
	require.ElementsMatch(t, want[1:], lines(client, paddock.HostFilter{Sandbox: box.ID}))
	require.Equal(t, want[:1],
		lines(client, paddock.HostFilter{Since: events(t, client, closed.ID, "command.start")[0].Time}))

	stranger := newTeam(t)
	require.Equal(t, "{\"items\":[]}\n", callOn(t, stranger.Endpoint(), "GET /v1/audit/hosts", "").body)
	requireCode(t, "sandbox_not_found", errOf(stranger.ListHosts(ctx, paddock.HostFilter{Sandbox: box.ID})))
	requireCode(t, "forbidden",
		errOf(stranger.ListHosts(ctx, paddock.HostFilter{Team: events(t, client, box.ID)[0].Team})))
}

// The tests of internal/server cover databases that were edited or rolled back.
func TestTheServerVerifiesItsLog(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	client := newTeam(t, "read")
	stranger := newTeam(t, "read")
	verify := func(client *paddock.Client, team, checkpoint string) *paddock.AuditVerdict {
		verdict, err := client.VerifyAudit(ctx, team, paddock.VerifyRequest{Checkpoint: checkpoint})
		require.NoError(t, err)
		require.Equal(t, []bool{verdict.Verified, verdict.Verified}, []bool{verdict.Error == "", verdict.Checkpoint != ""},
			"%+v", verdict)
		return verdict
	}
	first := verify(client, "", "")
	require.Equal(t, &paddock.AuditVerdict{
		Verified:   true,
		Events:     2,
		Checkpoint: first.Checkpoint,
		Key:        cli(t, shared, "", "audit", "key"),
	}, first)
	team := events(t, client, "")[0].Team
	later := verify(shared.Client, team, first.Checkpoint)
	require.True(t, later.Verified, later.Error)
	require.Greater(t, later.Events, first.Events)
	require.Contains(t, callOn(t, client.Endpoint(), "POST /v1/audit/verify", "").body, `"verified":true`)

	for says, checkpoint := range map[string]string{
		"not those of the earlier checkpoint": verify(stranger, "", "").Checkpoint,
		"not signed by the key":               verify(newWorldServer(t).Client, "", "").Checkpoint,
		"has been altered":                    "x" + first.Checkpoint,
	} {
		require.Contains(t, verify(client, "", checkpoint).Error, says)
	}
	requireCode(t, "forbidden", errOf(stranger.VerifyAudit(ctx, team, paddock.VerifyRequest{})))
}

func TestOnlyRunningSandboxesHaveMeasurements(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	client := newTeam(t)
	running := createOn(t, client, paddock.CreateRequest{Name: "busy"})
	paused := createOn(t, client, paddock.CreateRequest{})
	deleted := createOn(t, client, paddock.CreateRequest{})
	require.NoError(t, errOf(paused.Pause(ctx)))
	require.NoError(t, deleted.Delete(ctx))
	var samples []paddock.Sample
	await(t, "a history", func() bool {
		all, err := client.Measurements(ctx, paused.ID, deleted.ID, "absent", "busy")
		require.NoError(t, err)
		require.Len(t, all, 1)
		require.Equal(t, running.ID, all[0].Sandbox)
		samples = all[0].Samples
		return len(samples) > 1
	})
	require.True(t, slices.IsSortedFunc(samples, func(a, b paddock.Sample) int { return a.At.Compare(b.At) }))
	for _, sample := range samples {
		require.Positive(t, sample.Memory)
		require.True(t, sample.At.After(running.CreatedAt), "%+v", sample)
	}
	require.Equal(t, []string{paused.ID}, idsOf(t, client, paddock.ListFilter{State: "paused"}))

	var page paddock.Page[paddock.Measurements]
	callOn(t, client.Endpoint(), "GET /v1/measurements?sandbox=busy&last=1", "").decode(t, &page)
	require.Len(t, page.Items[0].Samples, 1)
	require.True(t, page.Items[0].Samples[0].At.After(samples[len(samples)-1].At), "it is the newest that is kept")

	require.Equal(t, "{\"items\":[]}\n",
		callOn(t, newTeam(t).Endpoint(), "GET /v1/measurements?sandbox=busy&sandbox="+running.ID, "").body)
	requireCode(t, "invalid_request", errOf(client.Measurements(ctx, slices.Repeat([]string{"busy"}, 101)...)))
	none, err := client.Measurements(ctx)
	require.NoError(t, err)
	require.Empty(t, none)
}
