package driver

import (
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// linkBufferSize is the socket buffer that drivers ask for on a guest's link.
const linkBufferSize = 4 << 20

// SocketPair creates a connected pair of Unix sockets of the given type, such as unix.SOCK_STREAM. It returns one end
// for this process, and the other end as a file to pass to a child process.
func SocketPair(socketType int) (*net.UnixConn, *os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, socketType|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	parentEnd := os.NewFile(uintptr(fds[0]), "socket")
	childEnd := os.NewFile(uintptr(fds[1]), "socket")
	defer parentEnd.Close()

	conn, err := net.FileConn(parentEnd)
	if err != nil {
		_ = childEnd.Close()
		return nil, nil, fmt.Errorf("open a socket pair: %w", err)
	}
	return conn.(*net.UnixConn), childEnd, nil //nolint:errcheck // an AF_UNIX socket always gives this type
}

// GrowSendBuffer asks for a send buffer of linkBufferSize, and returns the size that the kernel granted.
func GrowSendBuffer(fd int) int { return growBuffer(fd, unix.SO_SNDBUFFORCE, unix.SO_SNDBUF) }

// GrowReceiveBuffer asks for a receive buffer of linkBufferSize, and returns the size that the kernel granted.
func GrowReceiveBuffer(fd int) int { return growBuffer(fd, unix.SO_RCVBUFFORCE, unix.SO_RCVBUF) }

// growBuffer first tries the option that exceeds the host's maximum, which only root may use.
func growBuffer(fd, forcedOption, option int) int {
	if unix.SetsockoptInt(fd, unix.SOL_SOCKET, forcedOption, linkBufferSize) != nil {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, option, linkBufferSize)
	}
	size, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, option)
	return size
}
