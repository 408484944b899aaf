package runner

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/sys/relay"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// A tunnel connects the server to a TCP port of the guest, and is requested with "CONNECT SANDBOX.EPOCH:PORT". The
// server talks to the guest agent through tunnels, so the runner never parses a command or a file, and an old runner
// can carry calls that it does not know.

const dialGuestTimeout = 30 * time.Second

func formatTunnelTarget(owner *runnerpb.Owner, port uint16) string {
	return fmt.Sprintf("%s.%d:%d", owner.GetSandbox(), owner.GetEpoch(), port)
}

func parseTunnelTarget(target string) (*runnerpb.Owner, uint16, error) {
	host, portText, _ := strings.Cut(target, ":")
	sandboxID, epochText, _ := strings.Cut(host, ".")

	epoch, err := strconv.ParseInt(epochText, 10, 64)
	if err != nil {
		return nil, 0, fmt.Errorf("parse the tunnel's epoch: %w", err)
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, 0, fmt.Errorf("parse the tunnel's port: %w", err)
	}
	return &runnerpb.Owner{Sandbox: sandboxID, Epoch: epoch}, uint16(port), nil
}

// serveTunnel handles a CONNECT request from the server.
func (r *Runner) serveTunnel(w http.ResponseWriter, req *http.Request) {
	guest, err := r.dialTunnelTarget(req.Context(), req.Host)
	if err != nil {
		rpc.WriteError(w, err)
		return
	}
	defer guest.Close()

	server, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer server.Close()

	if _, err := io.WriteString(server, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		return
	}
	relay.Both(server, guest)
}

func (r *Runner) dialTunnelTarget(ctx context.Context, target string) (net.Conn, error) {
	owner, port, err := parseTunnelTarget(target)
	if err != nil {
		return nil, err
	}
	m, err := r.machineFor(owner)
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithTimeout(ctx, dialGuestTimeout)
	defer cancel()
	conn, err := m.network.Dial(ctx, port)
	if err != nil {
		return nil, errdefs.New(errdefs.Unavailable, "the sandbox did not answer: %v", err)
	}
	return conn, nil
}

// openTunnel turns the server's connection to a runner into a connection to a port of the runner's guest.
func openTunnel(ctx context.Context, conn net.Conn, owner *runnerpb.Owner, port uint16) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()

	target := formatTunnelTarget(owner, port)
	if _, err := fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n", target, target); err != nil {
		return fmt.Errorf("request a tunnel: %w", err)
	}

	// The buffer cannot swallow any of the tunnel's data, because the guest agent never speaks first.
	connect := &http.Request{Method: http.MethodConnect}
	res, err := http.ReadResponse(bufio.NewReader(conn), connect) //nolint:bodyclose // The body is the tunnel.
	if err != nil {
		return fmt.Errorf("wait for the tunnel: %w", err)
	}
	if res.StatusCode != http.StatusOK {
		return rpc.ReadError(res)
	}
	return nil
}
