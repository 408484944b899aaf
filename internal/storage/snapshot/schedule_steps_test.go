package snapshot_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
)

// stepsEverySecond returns the snapshots of a sandbox that ran a step each second, with background changes in between.
func stepsEverySecond(count int, start time.Time) (lineage []*sandbox.Snapshot) {
	parent := ""
	for i := range count {
		at := start.Add(time.Duration(i) * time.Second)
		before := &sandbox.Snapshot{ID: "before " + strconv.Itoa(i), Reason: sandbox.BeforeStep, CreatedAt: at}
		before.Parent = parent
		after := &sandbox.Snapshot{ID: "after " + strconv.Itoa(i), Reason: sandbox.AfterStep, Parent: before.ID}
		after.CreatedAt = at.Add(time.Millisecond)
		after.Steps = []sandbox.Step{{Before: before.ID}}
		lineage = append(lineage, before, after)
		parent = after.ID
	}
	return lineage
}

func TestTheLatestStepsKeepBothSnapshotsAndOlderOnesThin(t *testing.T) {
	const older = 600
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	lineage := stepsEverySecond(older+sandbox.KeptSteps, start)
	last := lineage[len(lineage)-1]
	latest := lineage[2*older:]
	past := &sandbox.Past{Head: last.ID}
	expiredAfter := func(age time.Duration) sandbox.SnapshotIndex {
		expired := snapshot.Schedule{}.Expired(lineage, []*sandbox.Past{past}, last.CreatedAt.Add(age), 7*24*time.Hour)
		return sandbox.IndexSnapshots(expired)
	}

	require.Len(t, expiredAfter(0), 2*older-older/60, "one snapshot of each minute is left")
	expired := expiredAfter(6 * 24 * time.Hour)
	require.Len(t, expired, 2*older)
	for _, snap := range latest {
		require.NotContains(t, expired, snap.ID)
	}
	require.Len(t, expiredAfter(8*24*time.Hour), len(lineage)-1, "the retention bounds steps too")

	past.Head = latest[1].ID
	past.Rewinds = []*sandbox.RewindRecord{{At: last.CreatedAt.Add(time.Second), Undo: last.ID, Target: past.Head}}
	require.Empty(t, expiredAfter(time.Hour), "a rewind keeps the steps that lead to its target, and those that it left")
}
