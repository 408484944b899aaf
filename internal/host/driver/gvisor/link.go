package gvisor

import (
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

const socketBuffer = 4 << 20

// packetConn is the host's end of the socket on which gVisor sends bare IP packets.
type packetConn struct {
	*net.UnixConn
	backlog int
}

// newLink returns the host's end and the guest's.
func newLink() (*packetConn, *os.File, error) {
	conn, theirs, err := driver.SocketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return nil, nil, err
	}
	c := &packetConn{UnixConn: conn, backlog: widen(theirs.Fd())}
	raw, err := conn.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { widen(fd) })
	}
	return c, theirs, err
}

// widen returns how much an end can send before it must wait. Only root gets past the host's setting.
func widen(fd uintptr) int {
	if unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, socketBuffer) != nil {
		_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUF, socketBuffer)
	}
	size, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUF)
	return size
}

func (g *guest) Link() guestnet.Conn { return g.link }

func (c *packetConn) ReadPacket(packet []byte) (int, error) { return c.Read(packet) }

func (c *packetConn) WritePacket(parts [][]byte) error {
	buffers := net.Buffers(parts)
	_, err := buffers.WriteTo(c.UnixConn) // one writev, so one packet
	return err
}

func (c *packetConn) Backlog() int { return c.backlog }

func (*packetConn) VerifiesChecksums() bool { return false }
