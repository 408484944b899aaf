package snapshot_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
)

func TestTheScheduleKeepsWhatItPublishes(t *testing.T) {
	const day = 24 * time.Hour
	schedule, err := snapshot.ParseSchedule(snapshot.DefaultSchedule)
	require.NoError(t, err)
	now := time.Date(2026, 1, 1, 0, 0, 17, 0, time.UTC)
	past := &sandbox.Past{CreatedAt: now}
	spent := func(kept []*sandbox.Snapshot, now time.Time, retention time.Duration) []*sandbox.Snapshot {
		return schedule.Expired(kept, []*sandbox.Past{past}, now, schedule.RetentionFor(retention))
	}
	asked := &sandbox.Snapshot{ID: "asked", Reason: sandbox.Requested, CreatedAt: now}
	undo := &sandbox.Snapshot{ID: "undo", Reason: sandbox.ForRewind}
	paused := &sandbox.Snapshot{ID: "paused", Reason: sandbox.ForPause, Contents: sandbox.Contents{Runtime: "r"}}
	kept := []*sandbox.Snapshot{asked}
	for minute := range 9 * 24 * 60 {
		now = now.Add(time.Minute)
		kept = append(kept, &sandbox.Snapshot{ID: strconv.Itoa(minute), Reason: sandbox.Periodic, CreatedAt: now})
		if minute == 3*24*60 {
			undo.CreatedAt = now
			paused.CreatedAt = now
			kept = append(kept, undo, paused)
			past.Rewinds = []*sandbox.RewindRecord{{At: now, Undo: undo.ID, Target: asked.ID}}
		}
		if minute%5 == 4 {
			gone := spent(kept, now, 0)
			kept = slices.DeleteFunc(kept, func(s *sandbox.Snapshot) bool { return slices.Contains(gone, s) })
		}
	}
	require.True(t, slices.Contains(kept, asked) && slices.Contains(kept, undo) && slices.Contains(kept, paused))
	require.InDelta(t, 155, len(kept), 10)
	require.InDelta(t, 7*day, now.Sub(kept[1].CreatedAt), float64(6*time.Hour))
	for i := 2; i < len(kept); i++ {
		tier := slices.IndexFunc(schedule, func(tier snapshot.Tier) bool { return now.Sub(kept[i].CreatedAt) <= tier.For })
		require.LessOrEqual(t, kept[i].CreatedAt.Sub(kept[i-1].CreatedAt), schedule[tier].Every)
	}
	require.Len(t, spent(kept, now.Add(8*day), 0), len(kept)-2, "the newest state stays, with the one asked for")
	require.Len(t, spent(kept, now.Add(time.Minute), 30*time.Second), len(kept)-2)
	require.NotContains(t, spent(kept, now.Add(8*day), 30*day), undo)
}

func TestSchedulesAreReadAsPeopleWriteThem(t *testing.T) {
	schedule, err := snapshot.ParseSchedule(" 30s:10m, 1h:30d\n")
	require.NoError(t, err)
	require.Equal(t, snapshot.Schedule{{Every: 30 * time.Second, For: 10 * time.Minute}, {Every: time.Hour, For: 720 * time.Hour}}, schedule)
	for _, bad := range []string{"", "1m", "1h:1m", "1ms:1h", "1h:1d,1m:2d", "1m:1d,1h:2h", "often:long"} {
		_, err := snapshot.ParseSchedule(bad)
		require.ErrorContains(t, err, "write it like", bad)
	}
}
