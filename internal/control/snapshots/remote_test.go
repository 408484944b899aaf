package snapshots_test

import (
	"bytes"
	"context"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/wire/dirstream"
)

// pods makes a test host's runners remote: their captures reach the server only as streams, which it measures.
type pods struct {
	*controltest.Host

	serverDir string
	fetched   atomic.Int64
}

func (p *pods) SendDir(_ context.Context, _ string, dir launcher.Dir) error {
	var stream bytes.Buffer
	if err := dirstream.Send(&stream, filepath.Join(p.serverDir, dir.Name), nil); err != nil {
		return err
	}
	return dirstream.Receive(&stream, filepath.Join(p.CaptureDir(), dir.Name), math.MaxInt64)
}

func (p *pods) FetchDir(_ context.Context, _ string, dir launcher.Dir, limit int64, leave ...string) error {
	var stream bytes.Buffer
	target := filepath.Join(p.serverDir, dir.Name)
	err := dirstream.Send(&stream, filepath.Join(p.CaptureDir(), dir.Name), dirstream.Stamps(target, leave...))
	if err != nil {
		return err
	}
	p.fetched.Add(int64(stream.Len()))
	return dirstream.Receive(&stream, target, limit, leave...)
}

func (p *pods) RemoveDir(_ context.Context, _ string, dir launcher.Dir) error {
	return os.RemoveAll(filepath.Join(p.CaptureDir(), dir.Name))
}

func (*pods) VolumeStamp(context.Context, string, string) (dirstream.Stamp, error) {
	return dirstream.Stamp{}, os.ErrNotExist
}

func (*pods) ExtendDeadline(context.Context, string, func() bool) error { return nil }
func (*pods) FenceTimeout() time.Duration                               { return time.Minute }
func (*pods) WaitStopped(context.Context, string) error                 { return nil }
func (*pods) Evicting(string) bool                                      { return false }
func (*pods) Placements() []launcher.Placement                          { return nil }

// serverHost gives the server a directory of captures that no runner sees.
type serverHost struct {
	control.Host

	captureDir string
}

func (h serverHost) CaptureDir() string { return h.captureDir }

func TestAPodSendsOnlyTheGenerationsThatTheServerLacks(t *testing.T) {
	t.Parallel()
	remote := &pods{}
	plane := controltest.New(t, controltest.WithConfig(func(config *control.Config) {
		host, ok := config.Launcher.(*controltest.Host)
		require.True(t, ok)
		remote.Host = host
		remote.serverDir = filepath.Join(config.Home, "server's captures")
		config.Launcher = remote
		config.Host = serverHost{Host: config.Host, captureDir: remote.serverDir}
	}))
	box := plane.Create(lifecycle.Request{})
	first, firstContent := addGeneration(t, plane, box.ID, 1)
	requireSent := func(generations int, why string) {
		t.Helper()
		require.EqualValues(t, generations, remote.fetched.Swap(0)/int64(len(firstContent)), why)
	}

	fork(t, plane, box.ID)
	requireSent(1, "the generation is new")
	requireGeneration(t, plane, fork(t, plane, box.ID).ID, first, firstContent)
	takeSnapshot(t, plane, box.ID, "")
	requireSent(0, "the cache has it")

	plane.Snapshots.EmptyCache()
	second, secondContent := addGeneration(t, plane, box.ID, 2)
	pause(t, plane, box.ID)
	requireSent(1, "the store has the first, as it does for another replica")
	require.NoError(t, resume(t, plane, box.ID))

	plane.Snapshots.EmptyCache()
	require.NoError(t, os.RemoveAll(filepath.Join(plane.Home, "store", "packs")))
	_, err := plane.Snapshots.Check(t.Context(), plane.Caller, true)
	require.NoError(t, err)
	pause(t, plane, box.ID)
	requireSent(2, "the store has lost both")
	plane.Snapshots.EmptyCache()
	require.NoError(t, resume(t, plane, box.ID))
	requireGeneration(t, plane, box.ID, first, firstContent)
	requireGeneration(t, plane, box.ID, second, secondContent)
}
