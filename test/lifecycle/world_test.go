// Package lifecycle tests the promises of a sandbox's lifecycle on a controltest.Plane with a fake clock. So a test can
// fail any one step of an operation, kill the server at that step, and let weeks go by.
package lifecycle

import (
	"log/slog"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/control/controltest"
)

const (
	day          = 24 * time.Hour
	maxSandboxes = 6
)

func TestMain(m *testing.M) {
	// The server logs every fault that is injected.
	if os.Getenv("LIFECYCLE_LOG") == "" {
		slog.SetLogLoggerLevel(slog.LevelError + 1)
	}
	os.Exit(m.Run())
}

// world is a host and its server, with the helpers of this package.
type world struct {
	*controltest.Plane

	t *testing.T
}

// simulate runs a test in a new world, whose clock advances only when everything in the world is waiting.
func simulate(t *testing.T, test func(*testing.T, *world)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		plane := controltest.New(t, controltest.WithConfig(func(config *control.Config) {
			config.MaxSandboxes = maxSandboxes
			config.NoMaintenance = true
		}))
		test(t, &world{Plane: plane, t: t})
	})
}

// advance lets time go by, and then collects snapshots as the server does every few minutes. The server is stopped for
// most of a long time, in which nothing changes, because its timers would otherwise fire a hundred thousand times.
func (w *world) advance(d time.Duration) {
	w.t.Helper()
	const uptime = 15 * time.Minute
	time.Sleep(min(d, uptime))
	if d > uptime {
		w.Stop()
		time.Sleep(d - uptime)
		w.Start()
	}
	_, err := w.Snapshots.Collect(w.t.Context(), w.Caller)
	require.NoError(w.t, err)
}

// quiesce restarts the server if a fault has killed it, and gives it time to finish all that it does by itself.
func (w *world) quiesce() {
	w.t.Helper()
	if w.Faults.Killed() {
		w.Restart()
	}
	time.Sleep(40 * time.Second)
	synctest.Wait()
}
