package microvm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

const (
	tapName        = "tap0"
	tapQueueLength = 4096
)

// tapLink implements guestnet.Conn with a packet socket on Firecracker's tap device. The tap is the only interface in
// its network namespace and has no address or route, so the host's kernel drops whatever the guest sends.
type tapLink struct {
	*os.File

	raw     syscall.RawConn
	backlog int
	header  [ethernetHeaderSize]byte
}

// newTapLink creates a tap that the user uid may open, in the calling thread's network namespace.
func newTapLink(uid int) (*tapLink, error) {
	tapIndex, err := createTap(uid)
	if err != nil {
		return nil, err
	}
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}

	l := &tapLink{File: os.NewFile(uintptr(fd), tapName)}
	driver.GrowSendBuffer(fd)
	l.backlog = driver.GrowReceiveBuffer(fd)
	if err := l.attach(fd, tapIndex); err != nil {
		_ = l.Close()
		return nil, fmt.Errorf("listen on the tap: %w", err)
	}
	return l, nil
}

// createTap creates the tap, brings it up, and returns its interface index.
func createTap(uid int) (int, error) {
	// With IPv6 enabled, the kernel would give the tap a link-local address.
	err := os.WriteFile("/proc/sys/net/ipv6/conf/default/disable_ipv6", []byte("1"), 0)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}

	tap := &netlink.Tuntap{
		LinkAttrs: netlink.LinkAttrs{Name: tapName},
		Mode:      netlink.TUNTAP_MODE_TAP,
		Flags:     netlink.TUNTAP_NO_PI | netlink.TUNTAP_VNET_HDR,
		Owner:     uint32(uid),
		Group:     uint32(uid),
	}
	if err := netlink.LinkAdd(tap); err != nil {
		return 0, fmt.Errorf("create a tap device, which needs the kernel's tun module: %w", err)
	}
	err = errors.Join(
		netlink.LinkSetMTU(tap, guestnet.MTU),
		netlink.LinkSetTxQLen(tap, tapQueueLength),
		netlink.LinkSetARPOff(tap),
		netlink.LinkSetUp(tap),
	)
	if err != nil {
		return 0, fmt.Errorf("set up the tap: %w", err)
	}
	return tap.Index, nil
}

// attach binds the link's socket, whose descriptor is fd, to the tap.
func (l *tapLink) attach(fd, tapIndex int) error {
	raw, err := l.SyscallConn()
	if err != nil {
		return err
	}
	l.raw = raw

	if err := unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_QDISC_BYPASS, 1); err != nil {
		return os.NewSyscallError("setsockopt", err)
	}
	// The protocol is in network byte order.
	const allProtocols = unix.ETH_P_ALL << 8
	return os.NewSyscallError("bind", unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: allProtocols, Ifindex: tapIndex}))
}

// ReadPacket returns the next IPv4 packet, and skips every other frame.
func (l *tapLink) ReadPacket(packet []byte) (int, error) {
	for {
		var n int
		var readErr error
		err := l.raw.Read(func(fd uintptr) bool {
			n, readErr = unix.Readv(int(fd), [][]byte{l.header[:], packet})
			return !errors.Is(readErr, unix.EAGAIN)
		})
		if err != nil {
			return 0, fmt.Errorf("wait for a frame from the tap: %w", err)
		}
		if readErr != nil {
			return 0, os.NewSyscallError("readv", readErr)
		}
		if n > ethernetHeaderSize && carriesIPv4(l.header[:]) {
			return n - ethernetHeaderSize, nil
		}
	}
}

func (l *tapLink) WritePacket(parts [][]byte) error {
	var writeErr error
	err := l.raw.Write(func(fd uintptr) bool {
		_, writeErr = unix.Writev(int(fd), append([][]byte{headerToGuest}, parts...))
		return !errors.Is(writeErr, unix.EAGAIN)
	})
	if err != nil {
		return fmt.Errorf("wait to send a frame to the tap: %w", err)
	}
	if errors.Is(writeErr, unix.ENOBUFS) {
		// The tap's queue is full, so the packet is dropped. TCP will send it again.
		return nil
	}
	return os.NewSyscallError("writev", writeErr)
}

func (l *tapLink) Backlog() int { return l.backlog }

// VerifiesChecksums returns true, because the guest's kernel verifies checksums.
func (*tapLink) VerifiesChecksums() bool { return true }
