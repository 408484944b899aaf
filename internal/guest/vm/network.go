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

// configureNetwork brings up loopback and the link to the gateway.
func configureNetwork() error {
	device, err := netlink.LinkByName(nic)
	if err != nil {
		return fmt.Errorf("the kernel has found no virtio NIC: %w", err)
	}
	if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
		return fmt.Errorf("bring up loopback: %w", err)
	}
	if err := netlink.LinkSetMTU(device, guestnet.MTU); err != nil {
		return fmt.Errorf("set the MTU of %s: %w", nic, err)
	}
	if err := netlink.LinkSetUp(device); err != nil {
		return fmt.Errorf("bring up %s: %w", nic, err)
	}

	address := &netlink.Addr{
		IPNet: &net.IPNet{IP: guestnet.Guest.AsSlice(), Mask: net.CIDRMask(guestnet.PrefixLen, 32)},
		Flags: unix.IFA_F_NOPREFIXROUTE,
	}
	if err := netlink.AddrAdd(device, address); err != nil {
		return fmt.Errorf("set the address of %s: %w", nic, err)
	}
	return routeThroughGateway(device.Attrs().Index)
}

func routeThroughGateway(linkIndex int) error {
	gateway := guestnet.Gateway.AsSlice()
	neighbor := &netlink.Neigh{
		LinkIndex:    linkIndex,
		State:        netlink.NUD_PERMANENT,
		IP:           gateway,
		HardwareAddr: guestnet.GatewayMAC[:],
	}
	if err := netlink.NeighAdd(neighbor); err != nil {
		return fmt.Errorf("add the gateway's ARP entry: %w", err)
	}

	// Both routes set QuickACK, because with packets this large one delayed acknowledgement stalls a whole window.
	toGateway := &netlink.Route{
		LinkIndex: linkIndex,
		Scope:     netlink.SCOPE_LINK,
		Dst:       &net.IPNet{IP: gateway, Mask: net.CIDRMask(32, 32)},
		QuickACK:  1,
	}
	if err := netlink.RouteAdd(toGateway); err != nil {
		return fmt.Errorf("add the route to the gateway: %w", err)
	}
	if err := netlink.RouteAdd(&netlink.Route{LinkIndex: linkIndex, Gw: gateway, QuickACK: 1}); err != nil {
		return fmt.Errorf("add the default route: %w", err)
	}
	return nil
}

// SignalReady sends the guest's first packet, which tells the driver that the guest agent is listening.
func SignalReady() error {
	const discardPort = 9
	conn, err := net.DialUDP("udp4", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(guestnet.Gateway, discardPort)))
	if err != nil {
		return fmt.Errorf("open a socket to signal readiness: %w", err)
	}
	defer conn.Close()

	if _, err := conn.Write([]byte{0}); err != nil {
		return fmt.Errorf("signal readiness: %w", err)
	}
	return nil
}

// resetConnections aborts every TCP connection across the link, except the connection from keep. After a restore their
// other ends no longer exist, and a process that only reads would never find that out.
func resetConnections(keep netip.AddrPort) error {
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		sockets, err := netlink.SocketDiagTCP(family)
		if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
			return fmt.Errorf("list connections: %w", err)
		}
		for _, socket := range sockets {
			local := toAddrPort(socket.ID.Source, socket.ID.SourcePort)
			remote := toAddrPort(socket.ID.Destination, socket.ID.DestinationPort)
			if local.Addr() == guestnet.Guest && isAcrossLink(remote.Addr()) && remote != keep {
				// The connection may have closed meanwhile.
				_ = netlink.SocketDestroy(net.TCPAddrFromAddrPort(local), net.TCPAddrFromAddrPort(remote))
			}
		}
	}
	return nil
}

func toAddrPort(ip net.IP, port uint16) netip.AddrPort {
	addr, _ := netip.AddrFromSlice(ip) // An invalid address matches nothing.
	return netip.AddrPortFrom(addr.Unmap(), port)
}

func isAcrossLink(addr netip.Addr) bool {
	return addr.Is4() && !addr.IsUnspecified() && !addr.IsLoopback() && addr != guestnet.Guest
}
