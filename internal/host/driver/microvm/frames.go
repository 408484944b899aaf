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

// A NIC carries Ethernet frames, and the gateway bare IP packets. The guest is told the gateway's
// address and so never asks for it. Frames of any other protocol go nowhere.

const headerSize = 14

var (
	ipv4    = []byte{0x08, 0x00}
	toGuest = slices.Concat(guestnet.GuestMAC[:], guestnet.GatewayMAC[:], ipv4)
)

func carriesIP(header []byte) bool { return bytes.Equal(header[headerSize-2:headerSize], ipv4) }

// streamLink is QEMU's socket, on which each frame follows its length.
type streamLink struct {
	net.Conn

	in     *bufio.Reader
	prefix [4 + headerSize]byte
}

func newStreamLink(conn net.Conn) *streamLink {
	return &streamLink{Conn: conn, in: bufio.NewReader(conn)}
}

func (l *streamLink) ReadPacket(packet []byte) (int, error) {
	for {
		if _, err := io.ReadFull(l.in, l.prefix[:4]); err != nil {
			return 0, err
		}
		size := int(binary.BigEndian.Uint32(l.prefix[:]))
		if size > headerSize && size <= headerSize+len(packet) {
			if _, err := io.ReadFull(l.in, l.prefix[4:]); err != nil {
				return 0, err
			}
			size -= headerSize
			if carriesIP(l.prefix[4:]) {
				return io.ReadFull(l.in, packet[:size])
			}
		}
		if _, err := l.in.Discard(size); err != nil {
			return 0, err
		}
	}
}

func (l *streamLink) WritePacket(parts [][]byte) error {
	size := headerSize
	for _, part := range parts {
		size += len(part)
	}
	buffers := append(net.Buffers{binary.BigEndian.AppendUint32(nil, uint32(size)), toGuest}, parts...)
	_, err := buffers.WriteTo(l.Conn) // under one lock, so no two frames mingle
	return err
}

// Backlog is no limit of the link's, since QEMU waits where another would drop.
func (*streamLink) Backlog() int { return 4 << 20 }

func (*streamLink) VerifiesChecksums() bool { return true }
