package gvisor

import (
	"fmt"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/link"
)

// socketBuffer is what runsc asks for on its own end of the link.
const socketBuffer = 4 << 20

// packetConn is the host's end of the socket on which gVisor sends bare IP packets.
type packetConn struct {
	*net.UnixConn
	backlog int
}

func listen(path string) (*net.UnixListener, error) {
	return net.ListenUnix("unixpacket", &net.UnixAddr{Net: "unixpacket", Name: path})
}

func accept(listener *net.UnixListener) (*packetConn, error) {
	// runsc has connected by the time it returns.
	if err := listener.SetDeadline(time.Now().Add(10 * time.Second)); err != nil {
		return nil, err
	}
	conn, err := listener.AcceptUnix()
	if err != nil {
		return nil, fmt.Errorf("accept the link: %w", err)
	}
	c := &packetConn{UnixConn: conn}
	raw, err := conn.SyscallConn()
	if err != nil {
		return c, err
	}
	// runsc has the same rights, so what this end is granted, that end was too.
	return c, raw.Control(func(fd uintptr) {
		if unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, socketBuffer) != nil {
			_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUF, socketBuffer)
		}
		c.backlog, _ = unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUF)
	})
}

func (g *guest) Link() link.Conn { return g.link }

func (c *packetConn) ReadPacket(packet []byte) (int, error) { return c.Read(packet) }

func (c *packetConn) WritePacket(parts [][]byte) error {
	buffers := net.Buffers(parts)
	_, err := buffers.WriteTo(c.UnixConn) // one writev, so one packet
	return err
}

func (c *packetConn) Backlog() int { return c.backlog }

func (*packetConn) Verifies() bool { return false }
