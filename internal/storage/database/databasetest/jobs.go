package databasetest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

func testJobs(t *testing.T, db *database.DB) {
	ctx := t.Context()
	box := addSandbox(t, db, "a", "")
	add := func(id, session string) *database.Job {
		j := &database.Job{
			ID:         id,
			Team:       "a",
			Kind:       "turn",
			Sandbox:    box.ID,
			Lineage:    box.Lineage,
			Session:    session,
			Ciphertext: []byte{1},
		}
		require.NoError(t, db.InsertJob(ctx, j, []database.JobEntries{{Ciphertext: []byte("request")}}))
		return j
	}
	first := add("1", "main")
	second := add("2", "main")
	other := add("3", "other")
	require.Equal(t, []int64{1, 2, 1}, []int64{first.Number, second.Number, other.Number})
	require.ErrorIs(t, db.InsertJob(ctx, new(*first), nil), database.ErrExists)

	// A write that fails adds nothing to the log.
	stale := *first
	first.Claim = "device"
	first.Entries = 2
	require.NoError(t, db.UpdateJob(ctx, first, []database.JobEntries{{Last: 2, Ciphertext: []byte("ab")}}))
	require.ErrorIs(t, db.UpdateJob(ctx, &stale, []database.JobEntries{
		{Last: 3, Ciphertext: []byte("c")},
	}), database.ErrStale)
	second.Claim = "device"
	require.ErrorIs(t, db.UpdateJob(ctx, second, nil), database.ErrExists)
	log, err := db.JobLog(ctx, "1", 1, 9)
	require.NoError(t, err)
	require.Equal(t, []*database.JobEntries{{Last: 2, Ciphertext: []byte("ab")}}, log)

	first.Claim = ""
	first.EndedAt = database.Now()
	require.NoError(t, db.UpdateJob(ctx, first, nil))
	found, err := db.Jobs(ctx, database.JobFilter{
		Kind:    "turn",
		Team:    "a",
		Sandbox: box.ID,
		Session: "main",
	}, database.Page{})
	require.NoError(t, err)
	second.Claim = ""
	require.Equal(t, []*database.Job{first, second}, found)
	found, err = db.Jobs(ctx, database.JobFilter{Kind: "turn", Team: "a", NewestFirst: true}, database.Page{
		AfterTime: other.CreatedAt,
		AfterID:   other.ID,
	})
	require.NoError(t, err)
	require.Equal(t, []*database.Job{second, first}, found)
	_, err = db.Job(ctx, "b", "1")
	require.ErrorIs(t, err, database.ErrNotFound)

	// A finished job is deleted with the last sandbox of its lineage.
	require.NoError(t, db.Prune(ctx, time.Now()))
	box.DeletedAt = database.Now()
	require.NoError(t, db.Commit(ctx, database.ChangeSet{Update: box}))
	_, err = db.Job(ctx, "a", "1")
	require.NoError(t, err)
	require.NoError(t, db.Prune(ctx, time.Now().Add(time.Second)))
	found, err = db.Jobs(ctx, database.JobFilter{Kind: "turn"}, database.Page{})
	require.NoError(t, err)
	require.Len(t, found, 2)
}

func testMeters(t *testing.T, db *database.DB) {
	var err error
	db.Prices, err = metering.ParsePrices([]string{"cpu=2/s", "output=1000000"})
	require.NoError(t, err)
	ctx := t.Context()
	box := Sample(ids.New(ids.Sandbox), "a", "")
	box.Key = "key"
	require.NoError(t, insertSandbox(ctx, db, box, 100))
	before := time.Now()
	require.NoError(t, db.Commit(ctx, database.ChangeSet{Update: box}))
	opened := time.Now()
	time.Sleep(20 * time.Millisecond)
	box.DiedAt = database.Now()
	box.State = sandbox.Failed
	time.Sleep(20 * time.Millisecond)
	// The time that was charged after the sandbox's death is refunded.
	require.NoError(t, db.FlushMeters(ctx, ""))
	require.NoError(t, db.Commit(ctx, database.ChangeSet{Update: box}))

	// An event that arrives twice is charged once.
	for range 2 {
		e := audit.New(ctx, "a", audit.NetResponse, "", audit.Details{
			"model":         "m",
			"output_tokens": 7,
			"sent":          1,
			"received":      2,
		}).WithSandbox(box.ID)
		e.DedupKey = "once"
		require.NoError(t, db.AppendEvents(ctx, e))
	}
	used, err := db.SandboxUsage(ctx, box.ID)
	require.NoError(t, err)
	require.GreaterOrEqual(t, used.Seconds, box.DiedAt.Sub(opened).Seconds()-1e-5)
	require.LessOrEqual(t, used.Seconds, box.DiedAt.Sub(before).Seconds()+1e-5)
	require.InDeltaSlice(t, []float64{
		1.5 * used.Seconds,
		8 * used.Seconds,
		3*used.Seconds + 7,
		3,
	}, []float64{used.CPU, used.Memory, used.Cost, float64(used.Egress)}, 1e-9)
	rows, err := db.UsageReport(ctx, database.UsageFilter{Team: "a", Key: "key"}, []string{"team", "model"}, 9)
	require.NoError(t, err)
	require.Equal(t, []any{2, "team a", "m", ""}, []any{len(rows), rows[0].TeamName, rows[0].Model, rows[0].Sandbox})
	for _, owner := range []string{"a", "key"} {
		taken, err := db.QuotaUsed(ctx, &database.Quota{
			Owner: owner,
			Team:  "a",
			Quota: metering.Quota{Period: metering.Total},
		})
		require.NoError(t, err)
		require.InDelta(t, used.Cost, taken.Spend, 1e-9)
	}
}

func testQuotas(t *testing.T, db *database.DB) {
	ctx := t.Context()
	for _, q := range []metering.Quota{{Sandboxes: 1}, {CPUs: 2}, {Memory: 1 << 33}} {
		require.NoError(t, db.SaveQuota(ctx, &database.Quota{Owner: "a", Team: "a", Quota: q}))
		box := addSandbox(t, db, "a", "")
		require.True(t, errdefs.Is(insertSandbox(ctx, db, Sample(ids.New(ids.Sandbox), "a", ""), 100),
			errdefs.QuotaExceeded), q)
		addSandbox(t, db, "b", "")
		box.State = sandbox.Paused
		require.NoError(t, db.Commit(ctx, database.ChangeSet{Update: box}))
	}
}
