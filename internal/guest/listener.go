package guest

import (
	"fmt"
	"net"
	"net/netip"

	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

// listenForRunner listens on a port of the link, and accepts connections only from the host's end of it. A process in
// the sandbox that could call the guest agent could use it to become root.
func listenForRunner(port uint16) (net.Listener, error) {
	listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(guestnet.Guest, port)))
	if err != nil {
		return nil, fmt.Errorf("listen for the runner: %w", err)
	}
	return runnerOnlyListener{listener}, nil
}

type runnerOnlyListener struct{ *net.TCPListener }

func (l runnerOnlyListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptTCP()
		if err != nil {
			return nil, err //nolint:wrapcheck // http.Server asserts the error's type to decide whether to retry.
		}
		if !isFromRunner(conn) {
			_ = conn.Close()
			continue
		}
		// The link never fails silently, and keep-alive probes would wake an idle guest.
		_ = conn.SetKeepAlive(false)
		return conn, nil
	}
}

func isFromRunner(conn net.Conn) bool {
	peer, ok := conn.RemoteAddr().(*net.TCPAddr)
	return ok && peer.AddrPort().Addr().Unmap() == guestnet.Gateway
}
