package drivertest

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"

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

// Resources are those of every guest that the suite starts.
var Resources = sandbox.Resources{CPUs: 1, Memory: 512 << 20, Disk: 64 << 20, Processes: 128}

// Guest is a running guest with a gateway on its link and a guest agent that answers.
type Guest struct {
	driver.Guest

	t       *testing.T
	gateway *gateway.Gateway
	agent   *guestapi.Client
}

// Spec returns the spec of a small guest in a new temporary directory.
func (s Suite) Spec(t *testing.T) driver.Spec {
	t.Helper()
	return driver.Spec{Dir: t.TempDir(), Image: s.Image, Resources: Resources}
}

// Start boots a guest, or restores a guest if checkpoint is not empty. The guest stops when the test ends.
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

	g.gateway, err = gateway.New(g.Link(), egress.New(nil))
	require.NoError(t, err)
	t.Cleanup(g.gateway.Close)

	g.agent = guestapi.New(func(ctx context.Context) (net.Conn, error) {
		return g.gateway.Dial(ctx, guestnet.AgentPort)
	})
	require.Eventually(t, func() bool {
		_, err := g.agent.Handshake(t.Context())
		return err == nil
	}, waitTimeout, pollInterval)

	settings := &guestpb.Settings{Hostname: "guest", User: "root", Memory: Resources.Memory, MaxProcesses: 128}
	_, err = g.agent.Agent.Configure(t.Context(), settings)
	require.NoError(t, err)
	return g
}

// Sh runs a shell script as root, and returns its trimmed output. It fails the test unless the script succeeds.
func (g *Guest) Sh(script string) string {
	g.t.Helper()
	ctx := g.t.Context()
	command, err := g.agent.Commands.Start(ctx, &guestpb.StartRequest{Id: ids.New(ids.Command), Script: script})
	require.NoError(g.t, err)

	request := &guestpb.ResultRequest{Id: command.GetId(), Wait: true, MaxOutput: 1 << 20}
	result, err := g.agent.Commands.Result(ctx, request)
	require.NoError(g.t, err)
	require.Zero(g.t, result.GetCommand().GetExit().GetCode(), "%s", result.GetStderr())
	return strings.TrimSpace(string(result.GetStdout()))
}

// startCounter is a script that starts a background process with 100 MiB of memory. The process counts in /count the
// signals that it receives, but only while every page of that memory is intact.
const startCounter = `python3 -c '
import signal
ballast, count = b"x" * (100 << 20), 0
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
while True:
    open("/count", "w").write(str(count))
    signal.sigwait([signal.SIGUSR1])
    count += ballast[::4096].count(b"x") // 25600
' & until [ -s /count ]; do sleep 0.02; done`

// incrementCounter signals the process of startCounter once, and waits until its count equals want.
func (g *Guest) incrementCounter(want int) {
	g.t.Helper()
	g.Sh(fmt.Sprintf("pkill -USR1 python3; timeout 600 sh -c 'until grep -qx %d /count; do sleep 0.02; done'", want))
}
