package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/host/gateway"
	"github.com/paddock-run/paddock/internal/host/gateway/upstream"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/sys/relay"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

// udpIdle is how long a flow of datagrams outlasts its last one.
const udpIdle = time.Minute

func describe(req netpolicy.Request) string { return string(req.Protocol) + "://" + req.Destination() }

// TCP implements gateway.Router.
func (e *Egress) TCP(to netip.AddrPort, handshake func() (gateway.Conn, error)) {
	s := e.state.Load()
	if s == nil {
		return
	}
	req := e.request(netpolicy.TCP, to)
	defer e.connections.Add(-1)
	// A connection counts until the guest has taken its last byte, and a handshake until the guest completes it.
	accept := sync.OnceValues(handshake)
	asked := false
	defer func() {
		if !asked {
			return
		}
		if conn, err := accept(); err == nil {
			_ = conn.Close()
			conn.Linger()
		}
	}()
	await := func(ctx context.Context) (gateway.Conn, error) {
		asked = true
		return awaitHandshake(ctx, accept)
	}
	switch {
	case e.connections.Add(1) > int64(s.Budget.Connections):
		e.refuse(describe(req), overBudget("%d connections open", s.Budget.Connections, "max_connections"), true)
	case to == netip.AddrPortFrom(guestnet.Gateway, guestnet.DNSPort):
		if conn, err := await(context.Background()); err == nil {
			e.serveLookups(conn)
		}
	case req.Host != "" && !s.Policy.Decide(req).Allowed && (req.Port == 80 || req.Port == 443 || s.Policy.Serves(req.Host, req.Port)):
		if conn, err := await(context.Background()); err == nil {
			e.web().serve(newClient(e, conn, req))
		}
	default:
		ctx, f, refused := e.admit(context.Background(), req)
		if refused != nil {
			e.refuse(describe(req), refused, true)
			return
		}
		e.tunnel(ctx, f, "https", func(details audit.Details) error { return e.carryTCP(ctx, f, await, details) })
	}
}

// awaitHandshake gives up with ctx, since a guest can draw a handshake out.
func awaitHandshake(ctx context.Context, accept func() (gateway.Conn, error)) (gateway.Conn, error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = accept() // it keeps its result
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	return accept()
}

// tunnel records the start and the end of traffic that is passed on unread, and never gets a credential.
func (e *Egress) tunnel(ctx context.Context, f *flow, scheme string, carry func(audit.Details) error) {
	defer e.release(f)
	target := describe(f.req)
	err := e.find(ctx, f, scheme)
	refused, _ := errors.AsType[*refusal](err)
	if refused == nil {
		if err := e.witness.Record(f.event(audit.NetConnect, target, audit.Allowed, audit.Details{})); err != nil {
			refused = unrecorded(err)
		}
	}
	if refused != nil {
		e.refuse(target, refused, true)
		return
	}
	details := audit.Details{}
	if err == nil {
		err = carry(details)
	}
	_ = e.witness.Record(f.ending(ctx, audit.NetClose, target, err, details)) // it is over either way
}

// carryTCP dials before it accepts, so that the guest sees a refusal as one.
func (e *Egress) carryTCP(ctx context.Context, f *flow, accept func(context.Context) (gateway.Conn, error), details audit.Details) error {
	server, err := f.state.dialer.Dial(ctx, "tcp", f.route)
	if err != nil {
		return err
	}
	defer server.Close()
	guest, err := accept(ctx)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() {
		guest.Abort()
		_ = server.Close()
	})()
	details["address"] = server.RemoteAddr().String()
	details["sent"], details["received"] = relay.Both(newClient(e, guest, f.req).until(ctx), server)
	return nil
}

// UDP implements gateway.Router.
func (e *Egress) UDP(to netip.AddrPort) func(net.Conn) {
	ctx, f := e.admitPacket(netpolicy.UDP, to)
	if f == nil {
		return nil
	}
	return func(guest net.Conn) {
		defer guest.Close()
		e.tunnel(ctx, f, "udp", func(details audit.Details) error { return e.carryUDP(ctx, f, guest, details) })
	}
}

func (e *Egress) carryUDP(ctx context.Context, f *flow, guest net.Conn, details audit.Details) error {
	server, err := f.state.dialer.Dial(ctx, "udp", f.route)
	if err != nil {
		return err
	}
	end := func() {
		_ = guest.Close()
		_ = server.Close()
	}
	defer context.AfterFunc(ctx, end)()
	idle := time.AfterFunc(udpIdle, end)
	defer idle.Stop()
	pass := func(to, from net.Conn) (total int64) {
		defer end()
		for datagram := make([]byte, guestnet.MTU); ; {
			n, err := from.Read(datagram)
			if err != nil || e.spend(ctx, n) != nil {
				return total
			}
			idle.Reset(udpIdle)
			_, _ = to.Write(datagram[:n]) // a datagram may be lost
			total += int64(n)
		}
	}
	received := make(chan int64)
	go func() { received <- pass(guest, server) }()
	details["sent"] = pass(server, guest)
	details["received"] = <-received
	return nil
}

// Ping implements gateway.Router.
func (e *Egress) Ping(to netip.Addr, reply func()) bool {
	ctx, f := e.admitPacket(netpolicy.ICMP, netip.AddrPortFrom(to, 0))
	if f != nil {
		go e.tunnel(ctx, f, "udp", func(audit.Details) error {
			err := upstream.Ping(ctx, f.route)
			if err == nil {
				reply()
			}
			return err
		})
	}
	return f != nil
}

func (e *Egress) admitPacket(protocol netpolicy.Protocol, to netip.AddrPort) (context.Context, *flow) {
	if e.state.Load() == nil {
		return nil, nil
	}
	req := e.request(protocol, to)
	ctx, f, refused := e.admit(context.Background(), req)
	if refused != nil {
		e.refuse(describe(req), refused, false)
	}
	return ctx, f
}
