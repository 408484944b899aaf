package gvisor

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/driver"
	"github.com/paddock-run/paddock/internal/link"
)

// isolate moves the calling thread into the namespaces that runsc starts from.
func isolate(spec driver.Spec) error {
	if err := unix.Unshare(unix.CLONE_NEWNET | unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("make namespaces: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("detach from the host's mounts: %w", err)
	}
	// gVisor spins while it waits, which would delay each of the runner's packets by a time slice.
	if spec.Yield {
		if err := unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_IDLE}, 0); err != nil {
			return fmt.Errorf("lower the guest's priority: %w", err)
		}
	}
	if err := describeNetwork(); err != nil {
		return fmt.Errorf("set up the guest's network (it needs the kernel's veth module): %w", err)
	}
	return describeMemory(spec)
}

// describeNetwork makes the interface whose address, MTU and route runsc copies
// into the guest. It leads nowhere and never carries a packet.
func describeNetwork() error {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer handle.Close()
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU, attrs.Flags = "eth0", link.MTU, net.FlagUp
	attrs.NumTxQueues, attrs.NumRxQueues = 1, 1
	device := &netlink.Veth{LinkAttrs: attrs, PeerName: "unused"}
	if err := handle.LinkAdd(device); err != nil {
		return err
	}
	address := &net.IPNet{IP: link.Guest.AsSlice(), Mask: net.CIDRMask(link.PrefixLen, 32)}
	return errors.Join(
		handle.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}),
		handle.AddrAdd(device, &netlink.Addr{IPNet: address}),
		handle.RouteAdd(&netlink.Route{LinkIndex: device.Index, Gw: link.Gateway.AsSlice()}),
	)
}

// describeMemory makes the guest report its own size and not the host's, which
// programs use to size their heaps. runsc takes the figure from /proc/meminfo.
func describeMemory(spec driver.Spec) error {
	meminfo := filepath.Join(spec.Dir, "meminfo")
	if err := os.WriteFile(meminfo, fmt.Appendf(nil, "MemTotal: %d kB\n", spec.Shape.Memory>>10), 0o644); err != nil {
		return err
	}
	return os.NewSyscallError("mount", unix.Mount(meminfo, "/proc/meminfo", "", unix.MS_BIND, ""))
}
