// Package gateway is the host's end of a guest's link: a TCP/IP stack in user
// space. No guest packet reaches the host's own stack, so there is no bridge,
// NAT or firewall rule to get wrong.
package gateway

import (
	"context"
	"errors"
	"net"
	"net/netip"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"

	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

const (
	nic = 1
	// outboundWindow is smaller than that of the runner's own few connections, since there may be hundreds.
	outboundWindow = 512 << 10
	// maxHandshakes bounds the connections that await a verdict. More are ignored until the guest asks again.
	maxHandshakes = 1024
)

// Gateway serves one link.
type Gateway struct {
	stack  *stack.Stack
	conn   guestnet.Conn
	router Router
}

// New starts serving conn, and owns it. All that the guest starts goes to router.
func New(conn guestnet.Conn, router Router) (*Gateway, error) {
	g := &Gateway{conn: conn, router: router, stack: stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
	})}
	// A window that the link can hold whole means that no packet is ever dropped.
	window := min(conn.Backlog()*3/4, 4<<20)
	sack := tcpip.TCPSACKEnabled(true)
	timeWait := tcpip.TCPTimeWaitTimeoutOption(0)
	g.stack.SetTransportProtocolHandler(tcp.ProtocolNumber, tcp.NewForwarder(g.stack, min(window, outboundWindow), maxHandshakes, g.forwardTCP).HandlePacket)
	g.stack.SetTransportProtocolHandler(udp.ProtocolNumber, udp.NewForwarder(g.stack, g.forwardUDP).HandlePacket)
	address := tcpip.AddressWithPrefix{Address: addressOf(guestnet.Gateway), PrefixLen: guestnet.PrefixLen}
	for _, err := range []tcpip.Error{
		g.stack.SetTransportProtocolOption(tcp.ProtocolNumber, &tcpip.TCPReceiveBufferSizeRangeOption{Min: 4096, Default: window, Max: window}),
		g.stack.SetTransportProtocolOption(tcp.ProtocolNumber, &sack),
		g.stack.SetTransportProtocolOption(tcp.ProtocolNumber, &timeWait),
		g.stack.CreateNIC(nic, &endpoint{conn: conn, screen: g.screen}),
		// The gateway answers for every address.
		g.stack.SetPromiscuousMode(nic, true),
		g.stack.SetSpoofing(nic, true),
		g.stack.AddProtocolAddress(nic, tcpip.ProtocolAddress{Protocol: ipv4.ProtocolNumber, AddressWithPrefix: address}, stack.AddressProperties{}),
	} {
		if err != nil {
			g.Close()
			return nil, errors.New("start the gateway: " + err.String())
		}
	}
	g.stack.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: nic}})
	// With a limit, a refused lookup would go unanswered and wait for its timeout.
	g.stack.SetICMPLimit(1e9)
	lookups, err := gonet.DialUDP(g.stack, &tcpip.FullAddress{NIC: nic, Addr: address.Address, Port: guestnet.DNSPort}, nil, ipv4.ProtocolNumber)
	if err != nil {
		g.Close()
		return nil, err
	}
	go g.serveLookups(lookups)
	return g, nil
}

func addrOf(address tcpip.Address) netip.Addr { return netip.AddrFrom4(address.As4()) }

func addressOf(addr netip.Addr) tcpip.Address { return tcpip.AddrFrom4(addr.As4()) }

// Dial connects to a port of the guest.
func (g *Gateway) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	conn, err := gonet.DialContextTCP(ctx, g.stack, tcpip.FullAddress{NIC: nic, Addr: addressOf(guestnet.Guest), Port: port}, ipv4.ProtocolNumber)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// Close ends the link and every connection over it.
func (g *Gateway) Close() {
	_ = g.conn.Close()
	g.stack.Close()
}
