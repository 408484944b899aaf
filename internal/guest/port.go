package guest

import (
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

// servePort connects from inside, which reaches a server that is bound to loopback too.
func servePort(w http.ResponseWriter, r *http.Request) {
	port, _ := strconv.ParseUint(r.URL.Query().Get("port"), 10, 16)
	var server net.Conn
	for _, host := range []string{"127.0.0.1", "::1", guestnet.Guest.String()} {
		if server == nil {
			server, _ = (&net.Dialer{Timeout: 10 * time.Second, KeepAlive: -1}).DialContext(r.Context(), "tcp", net.JoinHostPort(host, strconv.FormatUint(port, 10)))
		}
	}
	if server == nil {
		rpc.WriteError(w, errdefs.New(errdefs.PortClosed, "nothing in the sandbox listens on port %d", port).
			WithHint("start the server first, as with `paddock exec --background`"))
		return
	}
	defer server.Close()
	runner, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer runner.Close()
	if _, err := io.WriteString(runner, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n"); err == nil {
		relay.Both(runner, server)
	}
}
