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

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/host/gateway"
	"github.com/paddock-run/paddock/internal/host/gateway/egress"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

const patience = 2 * time.Minute

var shape = sandbox.Resources{CPUs: 1, Memory: 512 << 20, Disk: 64 << 20, Processes: 128}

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
	t.Run("a restore ends the connections that crossed the link", s.connections)
	t.Run("a failed start says why", s.failures)
}

// Guest is one with a gateway, and an agent that answers.
type Guest struct {
	driver.Guest

	t       *testing.T
	gateway *gateway.Gateway
	agent   *guestapi.Client
}

// Spec is that of a small guest.
func (s Suite) Spec(t *testing.T) driver.Spec {
	t.Helper()
	return driver.Spec{Dir: t.TempDir(), Image: s.Image, Shape: shape}
}

// Start boots a guest, or restores one if there is a checkpoint.
func (s Suite) Start(t *testing.T, checkpoint string) *Guest {
	t.Helper()
	g := &Guest{t: t}
	var err error
	if checkpoint == "" {
		g.Guest, err = s.Driver.Boot(t.Context(), s.Spec(t))
	} else {
		g.Guest, err = s.Driver.Restore(t.Context(), s.Spec(t), checkpoint)
	}
	require.NoError(t, err)
	t.Cleanup(g.Stop)
	gw, err := gateway.New(g.Link(), egress.New(nil))
	require.NoError(t, err)
	t.Cleanup(gw.Close)
	g.gateway = gw
	g.agent = guestapi.New(func(ctx context.Context) (net.Conn, error) { return gw.Dial(ctx, guestnet.AgentPort) })
	require.Eventually(t, func() bool {
		_, err := g.agent.Handshake(t.Context())
		return err == nil
	}, patience, 10*time.Millisecond)
	_, err = g.agent.Agent.Configure(t.Context(), &guestpb.Settings{Hostname: "guest", User: "root", Memory: shape.Memory, MaxProcesses: 128})
	require.NoError(t, err)
	return g
}

// Sh runs a script as root. It must succeed.
func (g *Guest) Sh(script string) string {
	g.t.Helper()
	command, err := g.agent.Commands.Start(g.t.Context(), &guestpb.StartRequest{Id: ids.New(ids.Command), Script: script})
	require.NoError(g.t, err)
	result, err := g.agent.Commands.Result(g.t.Context(), &guestpb.ResultRequest{Id: command.GetId(), Wait: true, MaxOutput: 1 << 20})
	require.NoError(g.t, err)
	require.Zero(g.t, result.GetCommand().GetExit().GetCode(), "%s", result.GetStderr())
	return strings.TrimSpace(string(result.GetStdout()))
}

// hold starts a process that holds 100 MiB, and counts the signals that it gets for as long as every page of that is intact.
const hold = `python3 -c '
import signal
ballast, count = b"x" * (100 << 20), 0
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
while True:
    open("/count", "w").write(str(count))
    signal.sigwait([signal.SIGUSR1]); count += ballast[::4096].count(b"x") // 25600' & until [ -s /count ]; do sleep 0.02; done`

func (g *Guest) count(to int) {
	g.t.Helper()
	g.Sh(fmt.Sprintf("pkill -USR1 python3; timeout 600 sh -c 'until grep -qx %d /count; do sleep 0.02; done'", to))
}

func (s Suite) boot(t *testing.T) {
	g := s.Start(t, "")
	before, err := g.Memory()
	require.NoError(t, err)
	g.Sh(hold)
	after, err := g.Memory()
	require.NoError(t, err)
	require.Greater(t, after.Guest-before.Guest, int64(70<<20)) // the rest may be pages that it had and did not use
	require.Contains(t, g.Sh("head -c 100M /dev/zero 2>&1 >/fill; rm /fill"), "No space left")
	load, err := g.Load()
	require.NoError(t, err)
	require.Positive(t, load.CPUTime)
	require.Positive(t, load.Threads)

	g.Sh("echo last words >/proc/1/fd/2")
	require.Eventually(t, func() bool { return strings.Contains(g.Console(), "last words") }, patience, 10*time.Millisecond)
	g.Stop()
	select {
	case <-g.Done():
	default:
		t.Fatal("Stop returned before the guest had ended")
	}
	require.Contains(t, g.Console(), "last words")
	g.Stop()
}

func (s Suite) checkpoint(t *testing.T) {
	parent := s.Start(t, "")
	dir := t.TempDir()
	parent.Sh("echo parent >/file; rm /etc/debian_version; " + hold)
	parent.count(1)
	require.NoError(t, parent.Checkpoint(t.Context(), dir))
	parent.agent.Close()
	parent.count(2)
	parent.count(3)
	time.Sleep(2 * time.Second) // for a clock that stood still to show it

	drawn := map[string]bool{}
	for i, child := range []*Guest{s.Start(t, dir), s.Start(t, dir)} {
		drawn[child.Sh("head -c16 /dev/urandom | base64")] = true
		child.count(2)
		require.Equal(t, fmt.Sprint("parent\n", i), child.Sh(fmt.Sprintf("test ! -e /etc/debian_version && echo %d >>/file && cat /file", i)))
		earliest := time.Now().Unix()
		require.GreaterOrEqual(t, child.Sh("date +%s"), fmt.Sprint(earliest-1), "the clock has moved on")
	}
	require.Len(t, drawn, 2)
	require.Equal(t, "parent", parent.Sh("cat /file"))

	// A copy is checkpointed in its turn, twice, and after the checkpoint that it came from has gone.
	child := s.Start(t, dir)
	require.NoError(t, os.RemoveAll(dir))
	for to := 2; to <= 3; to++ {
		child.count(to)
		dir = t.TempDir()
		require.NoError(t, child.Checkpoint(t.Context(), dir))
	}
	s.Start(t, dir).count(4)
}

func (s Suite) connections(t *testing.T) {
	parent := s.Start(t, "")
	dir := t.TempDir()
	parent.Sh(`python3 -c '
import socket
server = socket.create_server(("", 7000)); open("/listens", "w")
outside = server.accept()[0]
near = socket.create_connection(("127.0.0.1", 7000)); far = server.accept()[0]; open("/reads", "w")
try: outcome = outside.recv(1).hex() or "ended"
except OSError as e: outcome = "ended" if isinstance(e, ConnectionError) else repr(e)
near.send(b" kept"); open("/reset", "w").write(outcome + far.recv(5).decode())' 2>/reset & until [ -e /listens ]; do sleep 0.02; done`)
	conn, err := parent.gateway.Dial(t.Context(), 7000)
	require.NoError(t, err)
	defer conn.Close()
	parent.Sh("until [ -e /reads ]; do sleep 0.02; done")
	require.NoError(t, parent.Checkpoint(t.Context(), dir))
	require.Equal(t, "ended kept", s.Start(t, dir).Sh("timeout 300 sh -c 'until [ -s /reset ]; do sleep 0.02; done'; cat /reset"))
	parent.Sh("test ! -s /reset")
}

func (s Suite) failures(t *testing.T) {
	_, err := s.Driver.Restore(t.Context(), s.Spec(t), t.TempDir())
	require.ErrorContains(t, err, "restor")

	spec := s.Spec(t)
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
