// Package guestnet defines the link, which is the point-to-point network between a guest and its gateway. It is the
// guest's only network. No two sandboxes share a link, so they all use the same addresses. The guest agent and the
// runner both use this package.
package guestnet

import "net/netip"

const (
	// MTU is large because each packet costs a system call, whatever its size.
	MTU = 65000
	// MaxPacket is the largest packet that a guest can send if its NIC offloads segmentation to the host.
	MaxPacket = 65535
	// PrefixLen is the prefix length of the link's subnet.
	PrefixLen = 30
	// AgentPort is where the guest agent listens. No user program is likely to want this port.
	AgentPort = 1
	// VolumePort is where the process that serves volumes in a microVM listens for the runner.
	VolumePort = 2
	// DNSPort is where the gateway answers DNS queries.
	DNSPort = 53
)

// The two ends of the link. The range is reserved for documentation (RFC 5737), so it hides no real network.
var (
	Gateway = netip.MustParseAddr("192.0.2.1")
	Guest   = netip.MustParseAddr("192.0.2.2")
)

// The hardware addresses of the two ends, for drivers whose link is Ethernet.
var (
	GatewayMAC = [6]byte{2, 0, 0, 0, 0, 1}
	GuestMAC   = [6]byte{2, 0, 0, 0, 0, 2}
)

// Conn is the host's end of the link. It carries IP packets with no link-layer header.
type Conn interface {
	// ReadPacket reads one packet from the guest, and returns its size.
	ReadPacket(packet []byte) (int, error)
	// WritePacket sends the concatenation of parts to the guest as one packet.
	WritePacket(parts [][]byte) error
	// Backlog returns how many unread bytes the guest can send before its packets are dropped.
	Backlog() int
	// VerifiesChecksums reports whether the guest drops packets that have no valid checksum.
	VerifiesChecksums() bool
	Close() error
}
