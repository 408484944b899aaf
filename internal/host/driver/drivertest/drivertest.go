// Package drivertest is the conformance suite that every driver must pass. It runs real guests, and only tests
// import it.
package drivertest

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/host/driver"
)

const (
	// waitTimeout allows for an emulated guest on a busy host.
	waitTimeout  = 2 * time.Minute
	pollInterval = 10 * time.Millisecond
)

// Suite tests one driver.
type Suite struct {
	Driver driver.Driver
	// Image is the path of a template's image that has Python.
	Image string
}

// Run runs each test of the suite as a subtest.
func (s Suite) Run(t *testing.T) {
	t.Helper()
	t.Run("boot, measure and stop", s.testBoot)
	t.Run("copies of a checkpoint run independently", s.testCheckpoint)
	t.Run("a restore ends the connections that crossed the link", s.testConnections)
	t.Run("a failed start says why", s.testFailures)
}

func (s Suite) testBoot(t *testing.T) {
	g := s.Start(t, "")
	before, err := g.Memory()
	require.NoError(t, err)
	g.Sh(startCounter)
	after, err := g.Memory()
	require.NoError(t, err)
	// Some of the 100 MiB may go into pages that the guest already had.
	require.Greater(t, after.Guest-before.Guest, int64(70<<20))

	require.Contains(t, g.Sh("head -c 100M /dev/zero 2>&1 >/fill; rm /fill"), "No space left")
	load, err := g.Load()
	require.NoError(t, err)
	require.Positive(t, load.CPUTime)
	require.Positive(t, load.Threads)

	g.Sh("echo last words >/proc/1/fd/2")
	require.Eventually(t, func() bool { return strings.Contains(g.Console(), "last words") }, waitTimeout, pollInterval)
	g.Stop()
	select {
	case <-g.Done():
	default:
		t.Fatal("Stop returned before the guest had exited")
	}
	require.Contains(t, g.Console(), "last words")
	g.Stop()
}

func (s Suite) testCheckpoint(t *testing.T) {
	parent := s.Start(t, "")
	checkpoint := t.TempDir()
	parent.Sh("echo parent >/file; rm /etc/debian_version; " + startCounter)
	parent.incrementCounter(1)
	require.NoError(t, parent.Checkpoint(t.Context(), checkpoint))
	parent.agent.Close()
	parent.incrementCounter(2)
	parent.incrementCounter(3)
	// Time must pass, or a restored clock that had stood still would go unnoticed.
	time.Sleep(2 * time.Second)

	randomValues := map[string]bool{}
	for i, child := range []*Guest{s.Start(t, checkpoint), s.Start(t, checkpoint)} {
		randomValues[child.Sh("head -c16 /dev/urandom | base64")] = true
		child.incrementCounter(2)

		content := child.Sh(fmt.Sprintf("test ! -e /etc/debian_version && echo %d >>/file && cat /file", i))
		require.Equal(t, fmt.Sprint("parent\n", i), content)

		earliest := strconv.FormatInt(time.Now().Unix()-1, 10)
		require.GreaterOrEqual(t, child.Sh("date +%s"), earliest, "the restored clock must have caught up")
	}
	require.Len(t, randomValues, 2, "each copy must get its own random numbers")
	require.Equal(t, "parent", parent.Sh("cat /file"))

	// A copy can itself be checkpointed, repeatedly, even after its own checkpoint has been deleted.
	child := s.Start(t, checkpoint)
	require.NoError(t, os.RemoveAll(checkpoint))
	for count := 2; count <= 3; count++ {
		child.incrementCounter(count)
		checkpoint = t.TempDir()
		require.NoError(t, child.Checkpoint(t.Context(), checkpoint))
	}
	s.Start(t, checkpoint).incrementCounter(4)
}

// startServer is a script that starts a server with one connection from the host and one on loopback. When the host's
// connection ends, the server writes to /reset how it ended and whether the loopback connection still works.
const startServer = `python3 -c '
import socket
server = socket.create_server(("", 7000))
open("/listens", "w")
outside = server.accept()[0]
near = socket.create_connection(("127.0.0.1", 7000))
far = server.accept()[0]
open("/reads", "w")
try:
    outcome = outside.recv(1).hex() or "ended"
except OSError as e:
    outcome = "ended" if isinstance(e, ConnectionError) else repr(e)
near.send(b" kept")
open("/reset", "w").write(outcome + far.recv(5).decode())
' 2>/reset & until [ -e /listens ]; do sleep 0.02; done`

func (s Suite) testConnections(t *testing.T) {
	parent := s.Start(t, "")
	checkpoint := t.TempDir()
	parent.Sh(startServer)
	conn, err := parent.gateway.Dial(t.Context(), 7000)
	require.NoError(t, err)
	defer conn.Close()
	parent.Sh("until [ -e /reads ]; do sleep 0.02; done")
	require.NoError(t, parent.Checkpoint(t.Context(), checkpoint))

	child := s.Start(t, checkpoint)
	outcome := child.Sh("timeout 300 sh -c 'until [ -s /reset ]; do sleep 0.02; done'; cat /reset")
	require.Equal(t, "ended kept", outcome)
	parent.Sh("test ! -s /reset")
}

func (s Suite) testFailures(t *testing.T) {
	emptyCheckpoint := t.TempDir()
	_, err := s.Driver.Restore(t.Context(), s.Spec(t), emptyCheckpoint)
	require.ErrorContains(t, err, "restor")

	// A damaged image either fails the boot or makes the guest exit, depending on which side mounts it.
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
