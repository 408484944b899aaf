package egress

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/paddock-run/paddock/internal/host/gateway/upstream"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

// udpIdleTimeout is how long a UDP flow stays open after its last datagram.
const udpIdleTimeout = time.Minute

// HandleUDP implements gateway.Router.
func (e *Egress) HandleUDP(to netip.AddrPort) func(net.Conn) {
	ctx, f := e.startDatagramFlow(netpolicy.UDP, to)
	if f == nil {
		return nil
	}
	return func(guest net.Conn) {
		defer guest.Close()
		e.runTunnel(ctx, f, "udp", func(details audit.Details) error { return e.relayUDP(ctx, f, guest, details) })
	}
}

// HandlePing implements gateway.Router.
func (e *Egress) HandlePing(to netip.Addr, reply func()) bool {
	ctx, f := e.startDatagramFlow(netpolicy.ICMP, netip.AddrPortFrom(to, 0))
	if f == nil {
		return false
	}
	go e.runTunnel(ctx, f, "udp", func(audit.Details) error {
		if err := upstream.Ping(ctx, f.route); err != nil {
			return err
		}
		reply()
		return nil
	})
	return true
}

// startDatagramFlow returns a nil flow if the traffic is refused. It runs on the goroutine that reads the guest's
// link, so it must not wait for the guest.
func (e *Egress) startDatagramFlow(protocol netpolicy.Protocol, to netip.AddrPort) (context.Context, *flow) {
	if e.state.Load() == nil {
		return nil, nil
	}

	traffic := e.trafficTo(protocol, to)
	ctx, f, refused := e.startFlow(context.Background(), traffic)
	if refused != nil {
		e.reportRefusalAsync(describeTraffic(traffic), refused)
		return nil, nil
	}
	return ctx, f
}

// relayUDP copies datagrams both ways until either side fails, the flow is idle or ctx is canceled.
func (e *Egress) relayUDP(ctx context.Context, f *flow, guest net.Conn, details audit.Details) error {
	server, err := f.state.dialer.Dial(ctx, "udp", f.route)
	if err != nil {
		return err
	}

	closeBoth := func() {
		_ = guest.Close()
		_ = server.Close()
	}
	stop := context.AfterFunc(ctx, closeBoth)
	defer stop()
	idle := time.AfterFunc(udpIdleTimeout, closeBoth)
	defer idle.Stop()

	received := make(chan int64)
	go func() {
		total := e.copyDatagrams(ctx, guest, server, idle)
		closeBoth()
		received <- total
	}()
	details["sent"] = e.copyDatagrams(ctx, server, guest, idle)
	closeBoth()
	details["received"] = <-received
	return nil
}

// copyDatagrams copies until a read fails or ctx is canceled, and returns the number of bytes. Each datagram resets
// the idle timer.
func (e *Egress) copyDatagrams(ctx context.Context, to, from net.Conn, idle *time.Timer) int64 {
	var total int64
	datagram := make([]byte, guestnet.MTU)
	for {
		n, err := from.Read(datagram)
		if err != nil {
			return total
		}
		if err := e.waitForBandwidth(ctx, n); err != nil {
			return total
		}
		idle.Reset(udpIdleTimeout)
		_, _ = to.Write(datagram[:n]) // UDP is allowed to lose a datagram.
		total += int64(n)
	}
}
