// Package guestnet is what both ends of a sandbox's only network agree on. Every
// sandbox has the same addresses, because no two share a network.
package guestnet

import "net/netip"

const (
	// MTU is large because a packet costs a system call, whatever its size.
	MTU = 65000
	// MaxPacket is the most that a guest can send at once, if its NIC leaves the splitting to the host.
	MaxPacket = 65535
	// PrefixLen is the size of the link's subnet.
	PrefixLen = 30
	// AgentPort is where the guest agent listens. No user's program wants it.
	AgentPort = 1
	// VolumePort is where a microVM's mount of its volumes listens.
	VolumePort = 2
	// DNSPort is where the gateway answers lookups.
	DNSPort = 53
)

// The addresses are reserved for documentation, so they hide no real network.
var (
	Gateway = netip.MustParseAddr("192.0.2.1")
	Guest   = netip.MustParseAddr("192.0.2.2")
)

// The hardware addresses, where the link is Ethernet.
var (
	GatewayMAC = [6]byte{2, 0, 0, 0, 0, 1}
	GuestMAC   = [6]byte{2, 0, 0, 0, 0, 2}
)

// Conn carries bare IP packets.
type Conn interface {
	ReadPacket(packet []byte) (int, error)
	// WritePacket sends the parts as one packet.
	WritePacket(parts [][]byte) error
	// Backlog is how many bytes the guest can send before it must drop a packet.
	Backlog() int
	// VerifiesChecksums says that the guest drops a packet with no checksum.
	VerifiesChecksums() bool
	Close() error
}
