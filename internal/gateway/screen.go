package gateway

import (
	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/paddock-run/paddock/internal/link"
)

type verdict int

const (
	accept verdict = iota
	// refuse answers, so that the guest fails at once and does not time out.
	refuse
	drop
)

// screen decides on a packet from the guest before the stack sees it.
func screen(packet []byte) verdict {
	ip := header.IPv4(packet)
	switch {
	case !ip.IsValid(len(packet)), ip.SourceAddress() != addressOf(link.Guest):
		return drop
	case ip.More() || ip.FragmentOffset() != 0:
		return drop // nothing needs fragments at this MTU, and reassembly costs memory
	case ip.DestinationAddress() != addressOf(link.Gateway):
		return refuse
	}
	return accept
}

// unreachable is the ICMP error that refuses a valid packet.
func unreachable(packet header.IPv4) []byte {
	quoted := packet[:min(len(packet), int(packet.HeaderLength())+header.TCPMinimumSize)]
	reply := header.IPv4(make([]byte, header.IPv4MinimumSize+header.ICMPv4MinimumSize+len(quoted)))
	reply.Encode(&header.IPv4Fields{
		TotalLength: uint16(len(reply)), TTL: 64, Protocol: uint8(header.ICMPv4ProtocolNumber),
		SrcAddr: addressOf(link.Gateway), DstAddr: addressOf(link.Guest),
	})
	reply.SetChecksum(^reply.CalculateChecksum())
	icmp := header.ICMPv4(reply.Payload())
	icmp.SetType(header.ICMPv4DstUnreachable)
	icmp.SetCode(header.ICMPv4NetUnreachable)
	if packet.TransportProtocol() == header.UDPProtocolNumber {
		icmp.SetCode(header.ICMPv4PortUnreachable) // the only kind that a UDP socket reports
	}
	copy(icmp.Payload(), quoted)
	icmp.SetChecksum(^checksum.Checksum(icmp, 0))
	return reply
}
