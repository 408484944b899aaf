package guest

import (
	"context"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/sys/relay"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

const upgradeResponse = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n"

// servePort turns the request's connection into a tunnel to a TCP port in the guest.
func servePort(w http.ResponseWriter, r *http.Request) {
	port, _ := strconv.ParseUint(r.URL.Query().Get("port"), 10, 16) // The host has validated the port.
	server, err := dialLocalPort(r.Context(), port)
	if err != nil {
		rpc.WriteError(w, err)
		return
	}
	defer server.Close()

	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	if _, err := io.WriteString(client, upgradeResponse); err != nil {
		return
	}
	relay.Both(client, server)
}

// dialLocalPort connects to a port on whichever of the guest's addresses a server is bound to.
func dialLocalPort(ctx context.Context, port uint64) (net.Conn, error) {
	dialer := net.Dialer{Timeout: 10 * time.Second, KeepAlive: -1}
	for _, host := range []string{"127.0.0.1", "::1", guestnet.Guest.String()} {
		address := net.JoinHostPort(host, strconv.FormatUint(port, 10))
		if conn, err := dialer.DialContext(ctx, "tcp", address); err == nil {
			return conn, nil
		}
	}
	return nil, errdefs.New(errdefs.PortClosed, "nothing in the sandbox listens on port %d", port).
		WithHint("start the server first, for example with `paddock exec --background`")
}
