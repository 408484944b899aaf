package databasetest

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// testSweeps gives each of two teams more records than one batch of a sweep takes.
func testSweeps(t *testing.T, db *database.DB) {
	const count = 150
	ctx := t.Context()
	for i := range count {
		require.NoError(t, db.ReservePack(ctx, &database.Pack{
			ID:   fmt.Sprint(i),
			Team: []string{"a", "b"}[i%2],
		}, time.Now().Add(-time.Hour)))
	}
	require.NoError(t, db.CondemnPacks(ctx))
	condemned, err := db.CondemnedPacks(ctx, time.Now())
	require.NoError(t, err)
	require.Len(t, condemned, count)

	require.NoError(t, db.UpdateTeam(ctx, "a", func(settings *apikey.Settings) { settings.LegalHold = true }))
	for _, team := range []string{"a", "b"} {
		j := &database.Job{ID: team, Team: team, Kind: "turn", Lineage: "gone", Ciphertext: []byte{1}}
		require.NoError(t, db.InsertJob(ctx, j, nil))
		j.EndedAt = database.Now()
		require.NoError(t, db.UpdateJob(ctx, j, nil))
	}
	require.NoError(t, db.Prune(ctx, time.Now()))
	jobs, err := db.Jobs(ctx, database.JobFilter{Kind: "turn"}, database.Page{})
	require.NoError(t, err)
	require.Equal(t, []any{1, "a"}, []any{len(jobs), jobs[0].Team}, "a legal hold keeps the team's jobs")
}

func testStorageMetering(t *testing.T, db *database.DB) {
	var err error
	db.Prices, err = metering.ParsePrices([]string{"storage=3/s"})
	require.NoError(t, err)
	ctx := t.Context()
	box := Sample("box", "a", "")
	snap := sampleSnapshot("one", "", sandbox.Requested)
	box.Key = "payer"
	pack := &database.Pack{ID: "pack", Team: "a", Key: "key", Size: 1 << 40, Contents: []byte{1}}
	require.NoError(t, db.InsertWrappedKey(ctx, &database.WrappedKey{
		ID:         "key",
		Owner:      "a",
		Purpose:    database.LineagePurpose + "box",
		Ciphertext: []byte{1},
	}, ""))
	before := database.Now()
	require.NoError(t, db.ReservePack(ctx, pack, time.Now().Add(time.Hour)))
	usage := &database.PackUsage{Written: []*database.Pack{pack}, Chunks: map[string]database.ChunkSet{"pack": {1}}}
	require.NoError(t, db.Commit(ctx, database.ChangeSet{
		Snapshot:  snap,
		PackUsage: usage,
		Insert:    []*sandbox.Sandbox{box},
	}))
	stored, err := db.StorageTotals(ctx, "")
	require.NoError(t, err)
	require.Equal(t, database.StorageTotals{Snapshots: 1, Packs: 1, Bytes: 1 << 40}, stored)

	require.Equal(t, 10, race(t, database.ErrStale, func(int) error { return db.MeterStorage(ctx, "a") }))
	rows, err := db.UsageReport(ctx, database.UsageFilter{Until: time.Now()}, database.UsageGroups[:4], 9)
	require.NoError(t, err)
	require.Equal(t, []any{1, "a", "payer", "box"}, []any{len(rows), rows[0].Team, rows[0].Key, rows[0].Sandbox})
	require.Positive(t, rows[0].Storage)
	require.LessOrEqual(t, rows[0].Storage, 1024*time.Since(before).Seconds(), "no time is charged twice")
	require.InEpsilon(t, 3*rows[0].Storage, rows[0].Cost, 1e-9)
	for _, owner := range []string{"a", "payer"} {
		taken, err := db.QuotaUsed(ctx, &database.Quota{
			Owner: owner,
			Team:  "a",
			Quota: metering.Quota{Period: metering.Total},
		})
		require.NoError(t, err)
		require.InEpsilon(t, rows[0].Cost, taken.Spend, 1e-9)
	}
	for group, span := range map[string]time.Duration{"hour": time.Hour, "day": 24 * time.Hour} {
		rows, err = db.UsageReport(ctx, database.UsageFilter{}, []string{group}, 9)
		require.NoError(t, err)
		require.WithinRange(t, rows[0].Start, before.Truncate(span), time.Now().Truncate(span))
	}

	_, err = db.PurgeSnapshots(ctx, []*sandbox.Snapshot{snap})
	require.NoError(t, err)
	for _, want := range [][]*string{{new("key")}, nil} {
		loose, err := db.TakeKeysToCompact(ctx)
		require.NoError(t, err)
		require.Equal(t, want, loose)
	}
}
