//go:build soak

package soak

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/test/harness"
	"github.com/paddock-run/paddock/test/workloads"
)

// gauges are the resources that must not leak. A gauge has levelled off if it finishes no more than its share plus its
// slack above its earlier level.
var gauges = []struct {
	name         string
	share, slack float64
	read         func(*soak) float64
}{
	{"the server's memory, MB", 0.25, 16, func(s *soak) float64 {
		return float64(harness.Kilobytes(s.server.PID(), "RssAnon")) / 1e6
	}},
	{"the server's descriptors", 0.25, 20, func(s *soak) float64 { return float64(harness.Descriptors(s.server.PID())) }},
	{"runners", 0.25, 5, func(s *soak) float64 { return float64(len(s.server.Runners())) }},
	{"the sandboxes' memory, MB", 0.25, 100, func(s *soak) (total float64) {
		for _, pid := range harness.Processes(s.server.Home + "/runners/") {
			total += float64(harness.Kilobytes(pid, "RssAnon")) / 1e6
		}
		return total
	}},
	// If nothing were freed, the disk would grow by a sixth from the middle third to the last, whatever the run's length.
	{"the disk that the work has added, MB", 0.08, 30, func(s *soak) float64 { return s.workingDisk() - s.diskAtStart }},
}

// workingDisk leaves out the templates and pins. They never grow, and are so large that a share of them would hide a
// leak.
func (s *soak) workingDisk() float64 { return s.diskUsed("templates", "pins") }

// diskUsed returns the megabytes in the home, counting a file with several names once. It leaves out the database,
// whose audit log grows forever, and the given directories.
func (s *soak) diskUsed(without ...string) float64 {
	return float64(s.server.DiskUsed(func(path string) bool {
		top, _, _ := strings.Cut(strings.TrimPrefix(path, s.server.Home+"/"), "/")
		return strings.HasPrefix(top, "paddock.db") || slices.Contains(without, top)
	})) / 1e6
}

// describeDisk returns the megabytes in each of the home's directories. Files that they share count in each.
func (s *soak) describeDisk() (parts []string) {
	for _, name := range []string{"store", "runners", "generations", "captures", "volumes", "paddock.db"} {
		dir := filepath.Join(s.server.Home, name)
		used := s.server.DiskUsed(func(path string) bool { return !strings.HasPrefix(path, dir) })
		parts = append(parts, fmt.Sprintf("%s %.0f", name, float64(used)/1e6))
	}
	return parts
}

// checkTheDiskEmpties deletes everything and checks that the space is freed. The disk gauge alone cannot tell a slow
// leak from data that is still in use.
func (s *soak) checkTheDiskEmpties(users []*client) {
	t := s.t
	ctx := s.t.Context()
	for _, c := range users {
		for _, snap := range c.snapshots {
			require.NoError(t, s.api.DeleteSnapshot(ctx, snap.id))
		}
		require.NoError(t, s.api.DeleteVolume(ctx, c.name))
	}
	require.NoError(t, s.api.DeleteTemplate(ctx, workloads.Template))
	_, err := s.api.CollectStorage(ctx)
	require.NoError(t, err)
	t.Log("the disk with all deleted, MB:", s.describeDisk())
	// The pins hold one copy of the built-in template and the runtime, however much work has been done.
	assert.Less(t, s.diskUsed("pins"), 100.0)
}

// collectGarbage frees unused data until ctx is done. The server's own collections are so far apart that the disk's
// level would depend mostly on when the last one was.
func (s *soak) collectGarbage(ctx context.Context) {
	for sleep(ctx, *duration/30) {
		if _, err := s.api.CollectStorage(ctx); err == nil { // Faults make some collections fail.
			s.counts.add("garbage collected")
		}
	}
}

// sampleGauges reads every gauge periodically, starting at from, until ctx is done.
func (s *soak) sampleGauges(ctx context.Context, from time.Time) [][]float64 {
	levels := make([][]float64, len(gauges))
	sleep(ctx, time.Until(from))
	for sleep(ctx, *duration/300) {
		for i, g := range gauges {
			levels[i] = append(levels[i], g.read(s))
		}
		if len(levels[0])%20 == 1 {
			s.t.Log("the disk, MB:", s.describeDisk())
		}
	}
	return levels
}

// checkLevels compares the last third of the samples with the middle third. During the first third, the last server to
// be started is still warming up.
func (s *soak) checkLevels(levels [][]float64) {
	for i, g := range gauges {
		var medians [3]float64
		n := len(levels[i]) / 3
		for part := range medians {
			medians[part] = slices.Sorted(slices.Values(levels[i][part*n : (part+1)*n]))[n/2]
		}
		s.t.Logf("%s: %.0f", g.name, medians)
		assert.LessOrEqual(s.t, medians[2], medians[1]*(1+g.share)+g.slack, g.name)
	}
}
