package gateway

import (
	"slices"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

// filterPacket reports whether a packet from the guest may enter the network stack. Only TCP and UDP may. Other
// protocols are answered here.
func (g *Gateway) filterPacket(packet []byte) (deliver bool) {
	ip := header.IPv4(packet)
	if !ip.IsValid(len(packet)) {
		return false
	}
	if ip.SourceAddress() != toStackAddress(guestnet.Guest) {
		g.router.ReportSpoofed(fromStackAddress(ip.SourceAddress()), fromStackAddress(ip.DestinationAddress()))
		return false
	}
	// The link's MTU is too large for anything to need fragments, and reassembling them would cost memory.
	if ip.More() || ip.FragmentOffset() != 0 {
		return false
	}

	switch ip.TransportProtocol() {
	case header.TCPProtocolNumber, header.UDPProtocolNumber:
		return true
	case header.ICMPv4ProtocolNumber:
		g.handleICMP(ip)
	default:
		g.sendUnreachable(ip)
	}
	return false
}

// handleICMP handles echo requests and drops all other ICMP messages.
func (g *Gateway) handleICMP(ip header.IPv4) {
	message := header.ICMPv4(ip.Payload())
	if len(message) < header.ICMPv4MinimumSize || message.Type() != header.ICMPv4Echo {
		return
	}

	// The reply may be sent after the link's read buffer has been reused.
	request := slices.Clone(ip)
	reply := func() {
		echo := header.ICMPv4(request.Payload())
		echo.SetType(header.ICMPv4EchoReply)
		g.sendICMP(request.DestinationAddress(), echo)
	}

	to := fromStackAddress(request.DestinationAddress())
	if to == guestnet.Gateway {
		reply()
		return
	}
	if !g.router.HandlePing(to, reply) {
		g.sendUnreachable(request)
	}
}

// sendUnreachable rejects a valid packet with an ICMP error, so that the guest fails at once instead of timing out.
func (g *Gateway) sendUnreachable(ip header.IPv4) {
	quoted := ip[:min(len(ip), int(ip.HeaderLength())+header.TCPMinimumSize)]
	message := header.ICMPv4(append(make([]byte, header.ICMPv4MinimumSize), quoted...))
	message.SetType(header.ICMPv4DstUnreachable)
	message.SetCode(header.ICMPv4NetUnreachable)
	g.sendICMP(toStackAddress(guestnet.Gateway), message)
}

func (g *Gateway) sendICMP(from tcpip.Address, message header.ICMPv4) {
	message.SetChecksum(0)
	message.SetChecksum(^checksum.Checksum(message, 0))

	ip := header.IPv4(make([]byte, header.IPv4MinimumSize))
	ip.Encode(&header.IPv4Fields{
		TotalLength: uint16(len(ip) + len(message)),
		TTL:         64,
		Protocol:    uint8(header.ICMPv4ProtocolNumber),
		SrcAddr:     from,
		DstAddr:     toStackAddress(guestnet.Guest),
	})
	ip.SetChecksum(^ip.CalculateChecksum())

	_ = g.link.WritePacket([][]byte{ip, message}) // A write fails only after the guest has exited.
}
