package microvm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

const (
	tapName      = "tap0"
	socketBuffer = 4 << 20
)

// tapLink is a packet socket on Firecracker's tap. That is alone in its network namespace,
// and has no address or route, so the host's kernel drops whatever it is given.
type tapLink struct {
	*os.File

	raw     syscall.RawConn
	backlog int
	header  [headerSize]byte
}

// newTapLink makes the tap in the calling thread's namespace, for a user to open.
func newTapLink(user int) (*tapLink, error) {
	// IPv6 would give it an address unasked.
	if err := os.WriteFile("/proc/sys/net/ipv6/conf/default/disable_ipv6", []byte("1"), 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	tap := &netlink.Tuntap{
		LinkAttrs: netlink.LinkAttrs{Name: tapName}, Mode: netlink.TUNTAP_MODE_TAP,
		Flags: netlink.TUNTAP_NO_PI | netlink.TUNTAP_VNET_HDR, Owner: uint32(user), Group: uint32(user),
	}
	if err := netlink.LinkAdd(tap); err != nil {
		return nil, fmt.Errorf("make a tap (it needs the kernel's tun module): %w", err)
	}
	if err := errors.Join(netlink.LinkSetMTU(tap, guestnet.MTU), netlink.LinkSetTxQLen(tap, 4096), netlink.LinkSetARPOff(tap), netlink.LinkSetUp(tap)); err != nil {
		return nil, fmt.Errorf("set up the tap: %w", err)
	}
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	l := &tapLink{File: os.NewFile(uintptr(fd), tapName)}
	for forced, plain := range map[int]int{unix.SO_RCVBUFFORCE: unix.SO_RCVBUF, unix.SO_SNDBUFFORCE: unix.SO_SNDBUF} {
		if unix.SetsockoptInt(fd, unix.SOL_SOCKET, forced, socketBuffer) != nil {
			_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, plain, socketBuffer)
		}
	}
	l.backlog, _ = unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	const everyProtocol = unix.ETH_P_ALL << 8 // in network order
	l.raw, err = l.SyscallConn()
	if err := errors.Join(err,
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_QDISC_BYPASS, 1),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: everyProtocol, Ifindex: tap.Index})); err != nil {
		return nil, errors.Join(fmt.Errorf("listen on the tap: %w", err), l.Close())
	}
	return l, nil
}

func (l *tapLink) ReadPacket(packet []byte) (n int, err error) {
	for n <= headerSize || !carriesIP(l.header[:]) {
		waitErr := l.raw.Read(func(fd uintptr) bool {
			n, err = unix.Readv(int(fd), [][]byte{l.header[:], packet})
			return !errors.Is(err, unix.EAGAIN)
		})
		if err := cmp.Or(waitErr, err); err != nil {
			return 0, err
		}
	}
	return n - headerSize, nil
}

func (l *tapLink) WritePacket(parts [][]byte) (err error) {
	waitErr := l.raw.Write(func(fd uintptr) bool {
		_, err = unix.Writev(int(fd), append([][]byte{toGuest}, parts...))
		return !errors.Is(err, unix.EAGAIN)
	})
	if errors.Is(err, unix.ENOBUFS) {
		return nil // the tap is full, and TCP sends it again
	}
	return cmp.Or(waitErr, err)
}

func (l *tapLink) Backlog() int { return l.backlog }

func (*tapLink) VerifiesChecksums() bool { return true }
