package main

import (
	"errors"
	"net"
	"os"

	"gvisor.dev/gvisor/runsc/boot/sentryapi"
	"gvisor.dev/gvisor/runsc/config"
	"gvisor.dev/gvisor/runsc/flag"
)

// network is the guest's one interface, beside its loopback.
type network struct {
	address, gateway, mac string
	mtu                   int
}

func (n *network) setFlags(f *flag.FlagSet) {
	f.StringVar(&n.address, "address", "", "the guest's IPv4 address, with its prefix")
	f.StringVar(&n.gateway, "gateway", "", "where its default route leads")
	f.StringVar(&n.mac, "mac", "", "the hardware address that it shows")
	f.IntVar(&n.mtu, "mtu", 0, "the link's MTU")
}

func (n *network) interfaces(link *os.File) (*sentryapi.CreateLinksAndRoutesArgs, error) {
	address, subnet, addressErr := net.ParseCIDR(n.address)
	mac, macErr := net.ParseMAC(n.mac)
	if err := errors.Join(addressErr, macErr); err != nil {
		return nil, err
	}
	prefix, _ := subnet.Mask.Size()
	everywhere := net.IPNet{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)}
	args := &sentryapi.CreateLinksAndRoutesArgs{
		LoopbackLinks: []sentryapi.LoopbackLink{sentryapi.DefaultLoopbackLink},
		FDBasedLinks: []sentryapi.FDBasedLink{{
			Name: "eth0", MTU: n.mtu, LinkAddress: mac, Multicast: true, IsProxy: true, NumChannels: 1, ProcessorsPerChannel: 1,
			Addresses: []sentryapi.IPWithPrefix{{Address: address.To4(), PrefixLen: prefix}},
			Routes:    []sentryapi.Route{{Destination: *subnet}},
			// The link is a socket: it corrupts nothing, and splits nothing.
			TXChecksumOffload: true, RXChecksumOffload: true, QDisc: config.QDiscNone,
		}},
		Defaultv4Gateway: sentryapi.DefaultRoute{Name: "eth0", Route: sentryapi.Route{Destination: everywhere, Gateway: net.ParseIP(n.gateway).To4()}},
	}
	args.Files = []*os.File{link}
	return args, nil
}
