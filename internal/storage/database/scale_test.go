//go:build !unit

package database_test

import (
	"context"
	"database/sql"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/database/databasetest"
	"github.com/paddock-run/paddock/test/harness"
)

// largeDB is a database whose team "big" has many sandboxes, a tenth of them running. The team "small" has a quota.
type largeDB struct {
	*database.DB

	tb        testing.TB
	raw, root *sql.DB
	size      int
}

func newLargeDB(tb testing.TB, settings ...string) *largeDB {
	tb.Helper()
	server, err := harness.NewPostgres(harness.PostgresOptions{
		Settings: append(settings, "shared_preload_libraries=pg_stat_statements"),
	})
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, server.Close()) })
	url, err := server.NewDatabase()
	require.NoError(tb, err)
	ctx := tb.Context()
	c := &largeDB{
		DB:   openPostgres(tb, url),
		tb:   tb,
		raw:  openRaw(tb, "pgx", url),
		root: openRaw(tb, "pgx", server.SuperuserURL()),
	}
	_, err = c.root.Exec(`CREATE EXTENSION pg_stat_statements`)
	require.NoError(tb, err)
	require.NoError(tb, c.Join(ctx, database.Replica{ID: "keeper"}))
	for _, team := range []string{"big", "small"} {
		require.NoError(tb, c.InsertTeam(ctx, &apikey.Team{ID: team, Name: team}))
		require.NoError(tb, c.create(ctx, team, "keeper"))
	}
	for _, owner := range []string{"small", "small's key"} {
		require.NoError(tb, c.SaveQuota(ctx, &database.Quota{
			Owner: owner,
			Team:  "small",
			Quota: metering.Quota{Sandboxes: 1e6, Spend: 1e6},
		}))
	}
	return c
}

// create makes the calls that the API's create does.
func (c *largeDB) create(ctx context.Context, team, owner string) error {
	box := databasetest.Sample(ids.New(ids.Sandbox), team, "")
	box.Key = team + "'s key"
	box.OwnerReplica = owner
	box.Runner = ids.New(ids.Runner)
	box.State = sandbox.Starting
	box.CreatedAt = database.Now()
	event := func(kind audit.Type) []*audit.Event { return []*audit.Event{audit.New(ctx, team, kind, box.ID, nil)} }
	if err := c.BeginIdempotentRequest(ctx, &database.IdempotentRequest{Team: team, Key: box.ID}); err != nil {
		return err
	}
	if err := c.CheckQuotas(ctx, box, 1); err != nil {
		return err
	}
	insert := inserting(box, database.NoLimit)
	insert.Events = event(audit.SandboxCreate)
	if err := c.Commit(ctx, insert); err != nil {
		return err
	}
	box.State = sandbox.Running
	if err := c.Commit(ctx, database.ChangeSet{Update: box, Events: event(audit.SandboxUpdate)}); err != nil {
		return err
	}
	return c.FinishIdempotentRequest(ctx, team, box.ID, true)
}

// grow adds sandboxes with plain SQL, which is far quicker. Every 500 share a batch label, and every 10 a lineage.
func (c *largeDB) grow(size int) {
	c.tb.Helper()
	_, err := c.raw.Exec(`WITH
		numbers AS (SELECT n, 'sbx_' || left(md5(n::text), 20) AS id FROM generate_series($1::bigint, $2) AS n),
		boxes AS (INSERT INTO sandboxes (id, team_id, name, state, runner_id, epoch, version, created_at, expires_at,
				deleted_at, details, lineage, key_id, keeper, words)
			SELECT id, 'big', 'name-' || n,
				CASE WHEN n <= 5 THEN 'failed' WHEN n % 10 = 0 THEN 'running' ELSE 'paused' END,
				'runner-' || n, 1, 1, n, 1e9 - n, 0,
				(SELECT details FROM sandboxes LIMIT 1), 'lineage-' || n / 10, 'big''s key', 'keeper',
				concat(id, ' name-', n, ' base all=same batch=', n / 500, ' own=', n)
			FROM numbers),
		running AS (INSERT INTO meters SELECT id, 'big', 'big''s key', 1, 1, 0, 0, n, n FROM numbers WHERE n % 10 = 0)
		INSERT INTO sandbox_labels (sandbox_id, team_id, created_at, key, value)
		SELECT id, 'big', n, key, value FROM numbers,
			LATERAL (VALUES ('all', 'same'), ('batch', (n / 500)::text), ('own', n::text)) AS labels (key, value)`,
		c.size+1, size)
	require.NoError(c.tb, err)
	_, err = c.raw.Exec(`VACUUM ANALYZE sandboxes, sandbox_labels, meters`)
	require.NoError(c.tb, err)
	c.size = size
}

// pages counts the table and index pages that a call visits. Unlike a duration, the count is the same on any machine.
func (c *largeDB) pages(call func() error) (pages int) {
	c.tb.Helper()
	require.NoError(c.tb, call()) // A connection's first use of a table also reads the catalog.
	_, err := c.root.Exec(`SELECT pg_stat_statements_reset()`)
	require.NoError(c.tb, err)
	require.NoError(c.tb, call())
	const visited = `SELECT sum(shared_blks_hit + shared_blks_read) FROM pg_stat_statements`
	require.NoError(c.tb, c.root.QueryRow(visited).Scan(&pages))
	return pages
}

func expectCount[T any](want int, records []T, err error) error {
	if err == nil && len(records) != want {
		return fmt.Errorf("%d were found, and not %d", len(records), want)
	}
	return err
}

// calls returns the calls that must cost the same however many sandboxes there are.
func (c *largeDB) calls() map[string]func() error {
	ctx := c.tb.Context()
	// The filters match the newest sandboxes, so a plan that scans from the oldest has to read the whole table.
	newest := func(per int) string { return fmt.Sprint(c.size/per - 1) }
	list := func(want int, filter database.SandboxFilter, page database.Page) func() error {
		return func() error {
			page.Limit = 50
			boxes, err := c.Sandboxes(ctx, "big", filter, page)
			return expectCount(want, boxes, err)
		}
	}
	last, err := c.SandboxByName(ctx, "big", "name-"+newest(1))
	require.NoError(c.tb, err)
	type labels = map[string]string
	first := database.Page{}
	return map[string]func() error{
		"list": list(50, database.SandboxFilter{}, first),
		"list a later page": list(50, database.SandboxFilter{}, database.Page{
			AfterTime: time.UnixMicro(int64(c.size - 99)),
		}),
		"list newest first":    list(50, database.SandboxFilter{NewestFirst: true}, first),
		"list since":           list(50, database.SandboxFilter{Since: time.UnixMicro(int64(c.size - 99))}, first),
		"list a common state":  list(50, database.SandboxFilter{State: sandbox.Running}, first),
		"list a rare state":    list(5, database.SandboxFilter{State: sandbox.Failed, NewestFirst: true}, first),
		"list a lineage":       list(10, database.SandboxFilter{Lineage: "lineage-" + newest(10)}, first),
		"list a common label":  list(50, database.SandboxFilter{Labels: labels{"all": "same"}}, first),
		"list a batch's label": list(50, database.SandboxFilter{Labels: labels{"batch": newest(500)}}, first),
		"list a rare label":    list(1, database.SandboxFilter{Labels: labels{"own": newest(1)}}, first),
		"list two labels":      list(1, database.SandboxFilter{Labels: labels{"all": "same", "own": newest(1)}}, first),
		"list a label and a state": list(5, database.SandboxFilter{
			Labels:      labels{"all": "same"},
			State:       sandbox.Failed,
			NewestFirst: true,
		}, first),
		"search for a common word":   list(50, database.SandboxFilter{Search: "base"}, first),
		"search for a part of an ID": list(1, database.SandboxFilter{Search: last.ID[4:14]}, first),
		"look up an ID":              func() error { _, err := c.Sandbox(ctx, "big", last.ID); return err },
		"look up a name":             func() error { _, err := c.SandboxByName(ctx, "big", last.Name); return err },
		"look up a runner":           func() error { _, err := c.SandboxInAnyTeam(ctx, last.Runner); return err },
		"check quotas": func() error {
			return c.CheckQuotas(ctx, &sandbox.Sandbox{Team: "small", Key: "small's key"}, 1)
		},
		"create":              func() error { return c.create(ctx, "big", "keeper") },
		"create under quotas": func() error { return c.create(ctx, "small", "keeper") },
		"find the next to expire": func() error {
			boxes, err := c.ExpiringSandboxes(ctx, 16)
			return expectCount(16, boxes, err)
		},
		"find none to adopt": func() error { boxes, err := c.Adopt(ctx, 16); return expectCount(0, boxes, err) },
		"create and adopt": func() error {
			if err := c.create(ctx, "big", "lost"); err != nil {
				return err
			}
			boxes, err := c.Adopt(ctx, 16)
			return expectCount(1, boxes, err)
		},
	}
}

func TestCallsCostTheSameWithTenTimesTheSandboxes(t *testing.T) {
	t.Parallel()
	c := newLargeDB(t, "fsync=off", "autovacuum=off")
	before := map[string]int{}
	c.grow(2000)
	for name, call := range c.calls() {
		before[name] = c.pages(call)
	}
	c.grow(20_000)
	for name, call := range c.calls() {
		// The table has over 2,000 pages. Each index grows a level.
		assert.Less(t, c.pages(call), 3*before[name]/2+80, name)
	}
}

func BenchmarkPostgres(b *testing.B) {
	c := newLargeDB(b)
	for _, size := range []int{10_000, 100_000} {
		c.grow(size)
		for name, call := range c.calls() {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				for b.Loop() {
					require.NoError(b, call())
				}
				b.ReportMetric(float64(c.pages(call)), "pages/op")
			})
		}
	}
	for _, count := range []int{1, 8} {
		b.Run(fmt.Sprint("32 callers create/", count, " teams"), func(b *testing.B) {
			var teams []string
			for i := range count {
				teams = append(teams, ids.New(ids.Team))
				require.NoError(b, c.InsertTeam(b.Context(), &apikey.Team{ID: teams[i], Name: teams[i]}))
			}
			var callers errgroup.Group
			var made atomic.Int64
			b.ResetTimer()
			for i := range 32 {
				callers.Go(func() (err error) {
					for err == nil && made.Add(1) <= int64(b.N) {
						err = c.create(b.Context(), teams[i%count], "keeper")
					}
					return err
				})
			}
			require.NoError(b, callers.Wait())
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "creates/s")
		})
	}
}
