package vm

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

const nic = "eth0"

func connect() error {
	device, err := netlink.LinkByName(nic)
	if err != nil {
		return fmt.Errorf("the kernel has found no virtio NIC: %w", err)
	}
	index := device.Attrs().Index
	gateway := guestnet.Gateway.AsSlice()
	return errors.Join(
		netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}),
		netlink.LinkSetMTU(device, guestnet.MTU),
		netlink.LinkSetUp(device),
		netlink.AddrAdd(device, &netlink.Addr{IPNet: &net.IPNet{IP: guestnet.Guest.AsSlice(), Mask: net.CIDRMask(guestnet.PrefixLen, 32)}, Flags: unix.IFA_F_NOPREFIXROUTE}),
		netlink.NeighAdd(&netlink.Neigh{LinkIndex: index, State: netlink.NUD_PERMANENT, IP: gateway, HardwareAddr: guestnet.GatewayMAC[:]}),
		// With packets this large, a delayed acknowledgement stalls a whole window.
		netlink.RouteAdd(&netlink.Route{LinkIndex: index, Scope: netlink.SCOPE_LINK, Dst: &net.IPNet{IP: gateway, Mask: net.CIDRMask(32, 32)}, QuickACK: 1}),
		netlink.RouteAdd(&netlink.Route{LinkIndex: index, Gw: gateway, QuickACK: 1}),
	)
}

// Announce sends the one packet by which the driver knows that the agent listens.
func Announce() error {
	const discard = 9
	conn, err := net.DialUDP("udp4", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(guestnet.Gateway, discard)))
	if err != nil {
		return err
	}
	_, err = conn.Write([]byte{0})
	return errors.Join(err, conn.Close())
}

// resetConnections ends those that crossed the link, but for one from a peer. Their other end
// is gone, and a process that only reads would never find that out.
func resetConnections(but netip.AddrPort) error {
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		sockets, err := netlink.SocketDiagTCP(family)
		if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
			return fmt.Errorf("list connections: %w", err)
		}
		for _, socket := range sockets {
			peer, _ := netip.AddrFromSlice(socket.ID.Destination)
			peer = peer.Unmap()
			if !peer.Is4() || peer.IsUnspecified() || peer.IsLoopback() || peer == guestnet.Guest || netip.AddrPortFrom(peer, socket.ID.DestinationPort) == but {
				continue
			}
			own, _ := netip.AddrFromSlice(socket.ID.Source)
			if own.Unmap() == guestnet.Guest {
				// It may have ended meanwhile.
				_ = netlink.SocketDestroy(net.TCPAddrFromAddrPort(netip.AddrPortFrom(guestnet.Guest, socket.ID.SourcePort)),
					net.TCPAddrFromAddrPort(netip.AddrPortFrom(peer, socket.ID.DestinationPort)))
			}
		}
	}
	return nil
}
