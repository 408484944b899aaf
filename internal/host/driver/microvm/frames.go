package microvm

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"

	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

// A microVM's network card carries Ethernet frames, but the gateway expects bare IP packets. The links in this package
// add and strip the Ethernet header, and drop every frame that does not carry IPv4. ARP is not needed, because the
// guest is configured with the gateway's MAC address.

const (
	ethernetHeaderSize = 14
	// lengthSize is the size of the length that precedes each frame on QEMU's socket.
	lengthSize = 4
)

var (
	etherTypeIPv4 = []byte{0x08, 0x00}
	// headerToGuest is the Ethernet header of every frame that the gateway sends.
	headerToGuest = slices.Concat(guestnet.GuestMAC[:], guestnet.GatewayMAC[:], etherTypeIPv4)
)

func carriesIPv4(header []byte) bool {
	return bytes.Equal(header[ethernetHeaderSize-len(etherTypeIPv4):ethernetHeaderSize], etherTypeIPv4)
}

// streamLink implements guestnet.Conn on QEMU's stream socket, where each frame follows its big-endian length.
type streamLink struct {
	net.Conn

	reader *bufio.Reader
	// These buffers are fields so that reading a packet does not allocate.
	length [lengthSize]byte
	header [ethernetHeaderSize]byte
}

func newStreamLink(conn net.Conn) *streamLink {
	return &streamLink{Conn: conn, reader: bufio.NewReader(conn)}
}

// ReadPacket returns the next IPv4 packet. It skips frames that are empty, too large or of another protocol.
//
//nolint:wrapcheck // io.EOF must stay bare
func (l *streamLink) ReadPacket(packet []byte) (int, error) {
	for {
		if _, err := io.ReadFull(l.reader, l.length[:]); err != nil {
			return 0, err
		}
		remaining := int(binary.BigEndian.Uint32(l.length[:]))

		if remaining > ethernetHeaderSize && remaining <= ethernetHeaderSize+len(packet) {
			if _, err := io.ReadFull(l.reader, l.header[:]); err != nil {
				return 0, err
			}
			remaining -= ethernetHeaderSize
			if carriesIPv4(l.header[:]) {
				return io.ReadFull(l.reader, packet[:remaining])
			}
		}

		if _, err := l.reader.Discard(remaining); err != nil {
			return 0, err
		}
	}
}

func (l *streamLink) WritePacket(parts [][]byte) error {
	size := ethernetHeaderSize
	for _, part := range parts {
		size += len(part)
	}

	// WriteTo holds the connection's write lock throughout, so concurrent frames cannot interleave.
	buffers := append(net.Buffers{binary.BigEndian.AppendUint32(nil, uint32(size)), headerToGuest}, parts...)
	_, err := buffers.WriteTo(l.Conn)
	return err //nolint:wrapcheck // a net.OpError names its operation
}

// Backlog returns a generous constant. QEMU waits when the socket is full, so this link never drops a packet.
func (*streamLink) Backlog() int { return 4 << 20 }

// VerifiesChecksums returns true, because the guest's kernel verifies checksums.
func (*streamLink) VerifiesChecksums() bool { return true }
