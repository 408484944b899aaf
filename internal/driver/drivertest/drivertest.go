// Package drivertest is the suite that every driver must pass, on real guests.
package drivertest

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/driver"
	"github.com/paddock-run/paddock/internal/gateway"
	"github.com/paddock-run/paddock/internal/gateway/egress"
	"github.com/paddock-run/paddock/internal/gen/guestpb"
	"github.com/paddock-run/paddock/internal/guestapi"
	"github.com/paddock-run/paddock/internal/ident"
	"github.com/paddock-run/paddock/internal/link"
	"github.com/paddock-run/paddock/internal/sandbox"
)

const patience = 2 * time.Minute

var shape = sandbox.Shape{CPUs: 1, Memory: 512 << 20, Disk: 64 << 20, Processes: 128}

// Suite is a driver, and the image of a template that has Python.
type Suite struct {
	Driver driver.Driver
	Image  string
}

// Run runs the suite.
func (s Suite) Run(t *testing.T) {
	t.Helper()
	t.Run("boot, measure and stop", s.boot)
	t.Run("copies of a checkpoint carry on apart", s.checkpoint)
	t.Run("a failed start says why", s.failures)
}

type guest struct {
	driver.Guest

	t     *testing.T
	agent *guestapi.Client
}

func (s Suite) spec(t *testing.T) driver.Spec {
	t.Helper()
	return driver.Spec{Dir: t.TempDir(), Image: s.Image, Shape: shape}
}

// start boots a guest, or restores one if there is a checkpoint.
func (s Suite) start(t *testing.T, checkpoint string) *guest {
	t.Helper()
	g := &guest{t: t}
	var err error
	if checkpoint == "" {
		g.Guest, err = s.Driver.Boot(t.Context(), s.spec(t))
	} else {
		g.Guest, err = s.Driver.Restore(t.Context(), s.spec(t), checkpoint)
	}
	require.NoError(t, err)
	t.Cleanup(g.Stop)
	gw, err := gateway.New(g.Link(), egress.New(nil))
	require.NoError(t, err)
	t.Cleanup(gw.Close)
	g.agent = guestapi.New(func(ctx context.Context) (net.Conn, error) { return gw.Dial(ctx, link.AgentPort) })
	require.Eventually(t, func() bool {
		_, err := g.agent.Greet(t.Context())
		return err == nil
	}, patience, 10*time.Millisecond)
	_, err = g.agent.Agent.Configure(t.Context(), &guestpb.Settings{Hostname: "guest", User: "root", Memory: shape.Memory, MaxProcesses: 128})
	require.NoError(t, err)
	return g
}

func (g *guest) sh(script string) string {
	g.t.Helper()
	command, err := g.agent.Commands.Start(g.t.Context(), &guestpb.StartRequest{Id: ident.New(ident.Command), Script: script})
	require.NoError(g.t, err)
	result, err := g.agent.Commands.Result(g.t.Context(), &guestpb.ResultRequest{Id: command.GetId(), Wait: true, MaxOutput: 1 << 20})
	require.NoError(g.t, err)
	require.Zero(g.t, result.GetCommand().GetExit().GetCode(), "%s", result.GetStderr())
	return strings.TrimSpace(string(result.GetStdout()))
}

// hold starts a process that holds 100 MiB, and counts the signals that it gets.
const hold = `python3 -c '
import signal
ballast, count = b"x" * (100 << 20), 0
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
while True:
    open("/count", "w").write(str(count))
    signal.sigwait([signal.SIGUSR1]); count += 1' & until [ -s /count ]; do sleep 0.02; done`

func (g *guest) count(to int) {
	g.t.Helper()
	g.sh(fmt.Sprintf("pkill -USR1 python3; timeout 60 sh -c 'until grep -qx %d /count; do sleep 0.02; done'", to))
}

func (s Suite) boot(t *testing.T) {
	g := s.start(t, "")
	require.Contains(t, g.sh("head -c 100M /dev/zero 2>&1 >/fill; rm /fill"), "No space left")
	before, err := g.Memory()
	require.NoError(t, err)
	g.sh(hold)
	after, err := g.Memory()
	require.NoError(t, err)
	require.Greater(t, after.Guest-before.Guest, int64(90<<20))
	load, err := g.Load()
	require.NoError(t, err)
	require.Positive(t, load.CPUTime)
	require.Positive(t, load.Threads)

	g.sh("echo last words >/proc/1/fd/2")
	g.Stop()
	select {
	case <-g.Done():
	default:
		t.Fatal("Stop returned before the guest had ended")
	}
	require.Contains(t, g.Console(), "last words")
}

func (s Suite) checkpoint(t *testing.T) {
	parent, dir := s.start(t, ""), t.TempDir()
	parent.sh("echo parent >/file; rm /etc/debian_version; " + hold)
	parent.count(1)
	require.NoError(t, parent.Checkpoint(t.Context(), dir))
	parent.agent.Close()
	parent.count(2)
	parent.count(3)

	drawn := map[string]bool{}
	for i, child := range []*guest{s.start(t, dir), s.start(t, dir)} {
		child.count(2)
		require.Equal(t, fmt.Sprint("parent\n", i), child.sh(fmt.Sprintf("test ! -e /etc/debian_version && echo %d >>/file && cat /file", i)))
		drawn[child.sh("head -c16 /dev/urandom | base64")] = true
		earliest := time.Now().Unix()
		require.GreaterOrEqual(t, child.sh("date +%s"), fmt.Sprint(earliest-1), "the clock has moved on")
	}
	require.Len(t, drawn, 2)
	require.Equal(t, "parent", parent.sh("cat /file"))
}

func (s Suite) failures(t *testing.T) {
	_, err := s.Driver.Restore(t.Context(), s.spec(t), t.TempDir())
	require.ErrorContains(t, err, "restor")

	spec := s.spec(t)
	spec.Image = filepath.Join(t.TempDir(), "damaged")
	require.NoError(t, os.WriteFile(spec.Image, make([]byte, 1<<16), 0o644))
	g, err := s.Driver.Boot(t.Context(), spec)
	if err != nil {
		require.ErrorContains(t, err, "mount")
		return
	}
	defer g.Stop()
	<-g.Done()
	require.Contains(t, g.Console(), "mount")
}
