// Package gateway is the host's end of a guest's only network link: a TCP/IP stack in user space, which runs in the
// runner. No packet from the guest reaches the host's own network stack, so there is no bridge, NAT or firewall rule
// to get wrong.
//
// This package only terminates the guest's connections. A Router, which package egress implements, decides what
// happens to them.
package gateway

import (
	"context"
	"fmt"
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
	nicID = 1
	// maxWindow is the largest TCP receive window, for the few connections that the runner opens to the guest.
	maxWindow = 4 << 20
	// maxOutboundWindow is for the connections that the guest opens. It is smaller because there may be hundreds.
	maxOutboundWindow = 512 << 10
	// maxPendingHandshakes limits the connections that are waiting for the router's decision. Further SYNs are
	// dropped, and the guest retransmits them.
	maxPendingHandshakes = 1024
)

// Gateway is the network stack for one guest.
type Gateway struct {
	stack  *stack.Stack
	link   guestnet.Conn
	router Router
}

// New starts a gateway and takes ownership of link. All traffic that the guest initiates goes to router.
func New(link guestnet.Conn, router Router) (*Gateway, error) {
	g := &Gateway{link: link, router: router}
	g.stack = stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
	})
	if err := g.start(); err != nil {
		g.Close()
		return nil, fmt.Errorf("start the gateway: %w", err)
	}
	return g, nil
}

func (g *Gateway) start() error {
	if err := g.configureTransports(); err != nil {
		return fmt.Errorf("set TCP options: %s", err)
	}
	if err := g.createNIC(); err != nil {
		return fmt.Errorf("create the network interface: %s", err)
	}
	g.stack.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: nicID}})
	// With a rate limit on ICMP, a refused datagram could go unanswered and leave the guest waiting for a timeout.
	g.stack.SetICMPLimit(1e9)

	address := tcpip.FullAddress{NIC: nicID, Addr: toStackAddress(guestnet.Gateway), Port: guestnet.DNSPort}
	dnsSocket, err := gonet.DialUDP(g.stack, &address, nil, ipv4.ProtocolNumber)
	if err != nil {
		return fmt.Errorf("listen for DNS queries: %w", err)
	}
	go g.serveDNS(dnsSocket)
	return nil
}

func (g *Gateway) configureTransports() tcpip.Error {
	// If a whole window fits in the link's backlog, the link never has to drop a packet.
	window := min(g.link.Backlog()*3/4, maxWindow)

	tcpForwarder := tcp.NewForwarder(g.stack, min(window, maxOutboundWindow), maxPendingHandshakes, g.forwardTCP)
	g.stack.SetTransportProtocolHandler(tcp.ProtocolNumber, tcpForwarder.HandlePacket)
	udpForwarder := udp.NewForwarder(g.stack, g.forwardUDP)
	g.stack.SetTransportProtocolHandler(udp.ProtocolNumber, udpForwarder.HandlePacket)

	sack := tcpip.TCPSACKEnabled(true)
	timeWait := tcpip.TCPTimeWaitTimeoutOption(0)
	receiveBuffer := tcpip.TCPReceiveBufferSizeRangeOption{Min: 4096, Default: window, Max: window}
	for _, option := range []tcpip.SettableTransportProtocolOption{&receiveBuffer, &sack, &timeWait} {
		if err := g.stack.SetTransportProtocolOption(tcp.ProtocolNumber, option); err != nil {
			return err
		}
	}
	return nil
}

func (g *Gateway) createNIC() tcpip.Error {
	if err := g.stack.CreateNIC(nicID, &linkEndpoint{link: g.link, filter: g.filterPacket}); err != nil {
		return err
	}

	// The gateway accepts packets for every address, and replies from that address.
	if err := g.stack.SetPromiscuousMode(nicID, true); err != nil {
		return err
	}
	if err := g.stack.SetSpoofing(nicID, true); err != nil {
		return err
	}

	address := tcpip.ProtocolAddress{
		Protocol:          ipv4.ProtocolNumber,
		AddressWithPrefix: tcpip.AddressWithPrefix{Address: toStackAddress(guestnet.Gateway), PrefixLen: guestnet.PrefixLen},
	}
	return g.stack.AddProtocolAddress(nicID, address, stack.AddressProperties{})
}

// Dial connects to a TCP port of the guest.
func (g *Gateway) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	address := tcpip.FullAddress{NIC: nicID, Addr: toStackAddress(guestnet.Guest), Port: port}
	conn, err := gonet.DialContextTCP(ctx, g.stack, address, ipv4.ProtocolNumber)
	if err != nil {
		return nil, err //nolint:wrapcheck // A *net.OpError names its operation and address.
	}
	return conn, nil
}

// Close closes the link and every connection that uses it.
func (g *Gateway) Close() {
	_ = g.link.Close()
	g.stack.Close()
}

func fromStackAddress(address tcpip.Address) netip.Addr { return netip.AddrFrom4(address.As4()) }

func toStackAddress(address netip.Addr) tcpip.Address { return tcpip.AddrFrom4(address.As4()) }
