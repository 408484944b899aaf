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

func TestDefaultScheduleKeepsWhatItsTiersPromise(t *testing.T) {
	t.Parallel()
	const (
		day           = 24 * time.Hour
		minutesPerDay = 24 * 60
	)
	pruneEvery := 5 // minutes
	if testing.Short() {
		pruneEvery = 180
	}
	schedule, err := snapshot.ParseSchedule(snapshot.DefaultSchedule)
	require.NoError(t, err)

	now := time.Date(2026, 1, 1, 0, 0, 17, 0, time.UTC)
	past := &sandbox.Past{CreatedAt: now}
	requested := &sandbox.Snapshot{ID: "requested", Reason: sandbox.Requested, CreatedAt: now}
	undo := &sandbox.Snapshot{ID: "undo", Reason: sandbox.ForRewind}
	paused := &sandbox.Snapshot{ID: "paused", Reason: sandbox.ForPause, Contents: sandbox.Contents{Runtime: "r"}}
	kept := []*sandbox.Snapshot{requested}
	expiredAt := func(at time.Time, teamRetention time.Duration) []*sandbox.Snapshot {
		return schedule.Expired(kept, []*sandbox.Past{past}, at, schedule.RetentionFor(teamRetention))
	}

	// The sandbox is busy for nine days. After three days it is paused, and rewound to the requested snapshot.
	for minute := range 9 * minutesPerDay {
		now = now.Add(time.Minute)
		kept = append(kept, &sandbox.Snapshot{ID: strconv.Itoa(minute), Reason: sandbox.Periodic, CreatedAt: now})
		if minute == 3*minutesPerDay {
			undo.CreatedAt = now
			paused.CreatedAt = now
			kept = append(kept, undo, paused)
			past.Rewinds = []*sandbox.RewindRecord{{At: now, Undo: undo.ID, Target: requested.ID}}
		}
		if (minute+1)%pruneEvery == 0 {
			expired := expiredAt(now, 0)
			kept = slices.DeleteFunc(kept, func(s *sandbox.Snapshot) bool { return slices.Contains(expired, s) })
		}
	}

	require.Subset(t, kept, []*sandbox.Snapshot{requested, undo, paused})
	require.InDelta(t, 155, len(kept), 10)
	require.InDelta(t, 7*day, now.Sub(kept[1].CreatedAt), float64(6*time.Hour))
	for i := 2; i < len(kept); i++ {
		age := now.Sub(kept[i].CreatedAt)
		tier := slices.IndexFunc(schedule, func(tier snapshot.Tier) bool { return age <= tier.For })
		require.LessOrEqual(t, kept[i].CreatedAt.Sub(kept[i-1].CreatedAt), schedule[tier].Every)
	}

	require.Len(t, expiredAt(now.Add(8*day), 0), len(kept)-2, "the newest and the requested snapshots never expire")
	require.Len(t, expiredAt(now.Add(time.Minute), 30*time.Second), len(kept)-2, "a team can shorten the retention")
	require.NotContains(t, expiredAt(now.Add(8*day), 30*day), undo, "a team can lengthen the retention")
}

func TestParseSchedule(t *testing.T) {
	t.Parallel()
	schedule, err := snapshot.ParseSchedule(" 30s:10m, 1h:30d\n")
	require.NoError(t, err)
	want := snapshot.Schedule{
		{Every: 30 * time.Second, For: 10 * time.Minute},
		{Every: time.Hour, For: 30 * 24 * time.Hour},
	}
	require.Equal(t, want, schedule)

	for _, invalid := range []string{"", "1m", "1h:1m", "1ms:1h", "1h:1d,1m:2d", "1m:1d,1h:2h", "often:long"} {
		_, err := snapshot.ParseSchedule(invalid)
		require.ErrorContains(t, err, "write it like", invalid)
	}
}
