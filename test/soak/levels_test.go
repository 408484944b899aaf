//go:build soak

package soak

import (
	"context"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/test/harness"
	"github.com/paddock-run/paddock/test/workloads"
)

// gauges are the resources that must not leak. A gauge has levelled off if it finishes at most 25% plus its slack above
// its earlier level.
var gauges = []struct {
	name  string
	slack float64
	read  func(*soak) float64
}{
	{"the server's memory, MB", 16, func(s *soak) float64 {
		return float64(harness.Kilobytes(s.server.PID(), "RssAnon")) / 1e6
	}},
	{"the server's descriptors", 20, func(s *soak) float64 { return float64(harness.Descriptors(s.server.PID())) }},
	{"runners", 5, func(s *soak) float64 { return float64(len(s.server.Runners())) }},
	{"the sandboxes' memory, MB", 100, func(s *soak) (total float64) {
		for _, pid := range harness.Processes(s.server.Home + "/runners/") {
			total += float64(harness.Kilobytes(pid, "RssAnon")) / 1e6
		}
		return total
	}},
	// The database is excluded, because its audit log grows forever.
	{"the disk, less the database, MB", 50, func(s *soak) float64 { return onDisk(s.server.Home, false) }},
}

// onDisk returns the disk space used under dir, either by the database's files or by all other files.
func onDisk(dir string, database bool) (megabytes float64) {
	_ = filepath.WalkDir(dir, func(name string, _ fs.DirEntry, err error) error {
		if err == nil && strings.Contains(filepath.Base(name), ".db") == database {
			var info syscall.Stat_t
			if syscall.Lstat(name, &info) == nil {
				megabytes += float64(info.Blocks) * 512 / 1e6
			}
		}
		return nil
	})
	return megabytes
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
	// The pins hold one copy of the template and the runtime, however much work has been done.
	left := onDisk(s.server.Home, false) - onDisk(filepath.Join(s.server.Home, "pins"), false)
	t.Logf("the disk, less the database and the pins, with all deleted, MB: %.0f", left)
	assert.Less(t, left, 100.0)
}

// sampleGauges reads every gauge periodically, starting at from, until ctx is done.
func (s *soak) sampleGauges(ctx context.Context, from time.Time) [][]float64 {
	levels := make([][]float64, len(gauges))
	sleep(ctx, time.Until(from))
	for sleep(ctx, *duration/300) {
		for i, g := range gauges {
			levels[i] = append(levels[i], g.read(s))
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
		assert.LessOrEqual(s.t, medians[2], medians[1]*1.25+g.slack, g.name)
	}
	s.t.Logf("the database, MB: %.0f", onDisk(s.server.Home, true))
}
