package gvisor

import (
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/host/driver"
)

// packetConn implements guestnet.Conn. It is the host's end of the socket on which gVisor sends bare IP packets.
type packetConn struct {
	*net.UnixConn

	// backlog is how many bytes the guest can send before it must wait.
	backlog int
}

// newLink returns the host's end and the guest's end of a new link.
func newLink() (*packetConn, *os.File, error) {
	hostEnd, guestEnd, err := driver.SocketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return nil, nil, err
	}
	backlog := driver.GrowSendBuffer(int(guestEnd.Fd()))

	raw, err := hostEnd.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { driver.GrowSendBuffer(int(fd)) })
	}
	if err != nil {
		_ = hostEnd.Close()
		_ = guestEnd.Close()
		return nil, nil, fmt.Errorf("size the link's buffer: %w", err)
	}
	return &packetConn{UnixConn: hostEnd, backlog: backlog}, guestEnd, nil
}

func (c *packetConn) ReadPacket(packet []byte) (int, error) {
	return c.Read(packet)
}

func (c *packetConn) WritePacket(parts [][]byte) error {
	// WriteTo makes a single writev call, so the parts arrive as one packet.
	buffers := net.Buffers(parts)
	_, err := buffers.WriteTo(c.UnixConn)
	return err //nolint:wrapcheck // a net.OpError names its operation
}

func (c *packetConn) Backlog() int { return c.backlog }

// VerifiesChecksums returns false, because gVisor is told to neither compute nor verify checksums on the link.
func (*packetConn) VerifiesChecksums() bool { return false }
