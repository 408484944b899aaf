package main

import (
	"fmt"
	"net"
	"os"

	"gvisor.dev/gvisor/runsc/boot/sentryapi"
	"gvisor.dev/gvisor/runsc/config"
	"gvisor.dev/gvisor/runsc/flag"
)

const interfaceName = "eth0"

// networkFlags describe the guest's only interface besides loopback.
type networkFlags struct {
	address string
	gateway string
	mac     string
	mtu     int
}

func (n *networkFlags) register(f *flag.FlagSet) {
	f.StringVar(&n.address, "address", "", "the guest's IPv4 address, with its prefix length")
	f.StringVar(&n.gateway, "gateway", "", "the address of the guest's default gateway")
	f.StringVar(&n.mac, "mac", "", "the MAC address that the guest's interface shows")
	f.IntVar(&n.mtu, "mtu", 0, "the MTU of the link")
}

// sentryArgs returns the sentry's network configuration. link is the socket on which the guest exchanges IP packets
// with the runner.
func (n *networkFlags) sentryArgs(link *os.File) (*sentryapi.CreateLinksAndRoutesArgs, error) {
	address, subnet, err := net.ParseCIDR(n.address)
	if err != nil {
		return nil, fmt.Errorf("parse --address: %w", err)
	}
	mac, err := net.ParseMAC(n.mac)
	if err != nil {
		return nil, fmt.Errorf("parse --mac: %w", err)
	}
	prefixLen, _ := subnet.Mask.Size()

	guestLink := sentryapi.FDBasedLink{
		Name:                 interfaceName,
		MTU:                  n.mtu,
		LinkAddress:          mac,
		Addresses:            []sentryapi.IPWithPrefix{{Address: address.To4(), PrefixLen: prefixLen}},
		Routes:               []sentryapi.Route{{Destination: *subnet}},
		Multicast:            true,
		IsProxy:              true,
		NumChannels:          1,
		ProcessorsPerChannel: 1,
		// The link is a local socket, which neither corrupts nor splits packets.
		TXChecksumOffload: true,
		RXChecksumOffload: true,
		QDisc:             config.QDiscNone,
	}
	defaultRoute := sentryapi.Route{
		Destination: net.IPNet{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)},
		Gateway:     net.ParseIP(n.gateway).To4(),
	}

	args := &sentryapi.CreateLinksAndRoutesArgs{
		LoopbackLinks:    []sentryapi.LoopbackLink{sentryapi.DefaultLoopbackLink},
		FDBasedLinks:     []sentryapi.FDBasedLink{guestLink},
		Defaultv4Gateway: sentryapi.DefaultRoute{Name: interfaceName, Route: defaultRoute},
	}
	args.Files = []*os.File{link}
	return args, nil
}
