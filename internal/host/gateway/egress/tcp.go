package egress

import (
	"context"
	"net/netip"
	"sync"

	"github.com/paddock-run/paddock/internal/host/gateway"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/sys/relay"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

// HandleTCP implements gateway.Router. It serves a connection as DNS, as HTTP or as a tunnel.
func (e *Egress) HandleTCP(to netip.AddrPort, accept func() (gateway.Conn, error)) {
	current := e.state.Load()
	if current == nil {
		return
	}
	traffic := e.trafficTo(netpolicy.TCP, to)

	// A connection counts against the budget from its handshake until the guest has received its last byte.
	openConns := e.openConns.Add(1)
	defer e.openConns.Add(-1)
	pending := &pendingConn{handshake: sync.OnceValues(accept)}
	defer pending.closeAndLinger()

	if openConns > int64(current.Budget.Connections) {
		refused := overBudget(current.Budget.Connections, "connections open", "max_connections")
		e.reportRefusal(describeTraffic(traffic), refused)
		return
	}

	ctx := context.Background()
	switch {
	case to == netip.AddrPortFrom(guestnet.Gateway, guestnet.DNSPort):
		if conn, err := pending.accept(ctx); err == nil {
			e.serveDNSOverTCP(conn)
		}
	case current.terminatesHTTP(traffic):
		if conn, err := pending.accept(ctx); err == nil {
			e.httpServer().serveConn(e.newGuestConn(ctx, conn, traffic))
		}
	default:
		e.tunnelTCP(ctx, traffic, pending)
	}
}

// terminatesHTTP reports whether a connection goes to the gateway's own HTTP server. A rule for a raw tunnel takes
// precedence. Ports 80 and 443 are terminated even for a denied host, so that the refusal can be an HTTP response.
func (s *state) terminatesHTTP(traffic netpolicy.Request) bool {
	if traffic.Host == "" || s.Policy.Decide(traffic).Allowed {
		return false
	}
	return netpolicy.IsWebPort(traffic.Port) || s.Policy.HasHTTPRule(traffic.Host, traffic.Port)
}

func (e *Egress) tunnelTCP(ctx context.Context, traffic netpolicy.Request, pending *pendingConn) {
	ctx, f, refused := e.startFlow(ctx, traffic)
	if refused != nil {
		e.reportRefusal(describeTraffic(traffic), refused)
		return
	}
	e.runTunnel(ctx, f, "https", func(details audit.Details) error { return e.relayTCP(ctx, f, pending, details) })
}

// relayTCP dials the server before it accepts the guest's connection, so that the guest sees a refused connection
// as refused.
func (e *Egress) relayTCP(ctx context.Context, f *flow, pending *pendingConn, details audit.Details) error {
	server, err := f.state.dialer.Dial(ctx, "tcp", f.route)
	if err != nil {
		return err
	}
	defer server.Close()

	guest, err := pending.accept(ctx)
	if err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, func() {
		guest.Abort()
		_ = server.Close()
	})
	defer stop()

	details["address"] = server.RemoteAddr().String()
	details["sent"], details["received"] = relay.Both(e.newGuestConn(ctx, guest, f.traffic), server)
	return nil
}

// pendingConn is a connection that the guest has requested and the gateway may or may not accept.
type pendingConn struct {
	// handshake completes the TCP handshake. It runs once, and later calls wait for the same result.
	handshake func() (gateway.Conn, error)
	started   bool
}

// accept completes the handshake. It returns early if ctx is canceled, because a guest can stall a handshake.
func (p *pendingConn) accept(ctx context.Context) (gateway.Conn, error) {
	p.started = true
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = p.handshake() // The result is read below.
	}()

	select {
	case <-done:
	case <-ctx.Done():
	}
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	return p.handshake()
}

// closeAndLinger waits for a handshake that has been started, closes the connection, and waits until it has drained.
func (p *pendingConn) closeAndLinger() {
	if !p.started {
		return
	}
	conn, err := p.handshake()
	if err != nil {
		return
	}
	_ = conn.Close()
	conn.Linger()
}
