package gateway

import (
	"slices"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

// screen decides on a packet from the guest before the stack sees it.
func (g *Gateway) screen(packet []byte) (pass bool) {
	ip := header.IPv4(packet)
	switch {
	case !ip.IsValid(len(packet)):
		return false
	case ip.SourceAddress() != addressOf(guestnet.Guest):
		g.router.Forged(addrOf(ip.SourceAddress()), addrOf(ip.DestinationAddress()))
		return false
	case ip.More() || ip.FragmentOffset() != 0:
		return false // nothing needs fragments at this MTU, and reassembly costs memory
	}
	switch ip.TransportProtocol() {
	case header.TCPProtocolNumber, header.UDPProtocolNumber:
		return true
	case header.ICMPv4ProtocolNumber:
		g.forwardEcho(ip)
	default:
		g.refuse(ip)
	}
	return false
}

func (g *Gateway) forwardEcho(ip header.IPv4) {
	if echo := header.ICMPv4(ip.Payload()); len(echo) < header.ICMPv4MinimumSize || echo.Type() != header.ICMPv4Echo {
		return
	}
	ip = slices.Clone(ip)
	reply := func() {
		echo := header.ICMPv4(ip.Payload())
		echo.SetType(header.ICMPv4EchoReply)
		g.sendICMP(ip.DestinationAddress(), echo)
	}
	switch to := addrOf(ip.DestinationAddress()); {
	case to == guestnet.Gateway:
		reply()
	case !g.router.Ping(to, reply):
		g.refuse(ip)
	}
}

// refuse answers a valid packet, so that the guest fails at once and does not time out.
func (g *Gateway) refuse(ip header.IPv4) {
	quoted := ip[:min(len(ip), int(ip.HeaderLength())+header.TCPMinimumSize)]
	icmp := header.ICMPv4(append(make([]byte, header.ICMPv4MinimumSize), quoted...))
	icmp.SetType(header.ICMPv4DstUnreachable)
	icmp.SetCode(header.ICMPv4NetUnreachable)
	g.sendICMP(addressOf(guestnet.Gateway), icmp)
}

func (g *Gateway) sendICMP(from tcpip.Address, icmp header.ICMPv4) {
	icmp.SetChecksum(0)
	icmp.SetChecksum(^checksum.Checksum(icmp, 0))
	ip := header.IPv4(make([]byte, header.IPv4MinimumSize))
	ip.Encode(&header.IPv4Fields{
		TotalLength: uint16(len(ip) + len(icmp)), TTL: 64, Protocol: uint8(header.ICMPv4ProtocolNumber), SrcAddr: from, DstAddr: addressOf(guestnet.Guest),
	})
	ip.SetChecksum(^ip.CalculateChecksum())
	_ = g.conn.WritePacket([][]byte{ip, icmp}) // it fails only once the guest has gone
}
