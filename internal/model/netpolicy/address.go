package netpolicy

import (
	"net/netip"
	"sync"
)

type class struct {
	name   string
	prefix netip.Prefix
}

var classes = sync.OnceValue(func() (all []class) {
	for name, prefixes := range map[string][]string{
		"a loopback address":       {"127.0.0.0/8", "::1/128"},
		"a link-local address":     {"169.254.0.0/16", "fe80::/10"},
		"a private address":        {"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"},
		"a cloud's inside address": {"168.63.129.16/32"},
		"a reserved address":       {"0.0.0.0/8", "192.0.0.0/24", "198.18.0.0/15", "224.0.0.0/3", "2001::/32"},
	} {
		for _, prefix := range prefixes {
			all = append(all, class{name, netip.MustParsePrefix(prefix)})
		}
	}
	return all
})

var (
	globalUnicast = netip.MustParsePrefix("2000::/3")
	nat64         = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour     = netip.MustParsePrefix("2002::/16")
)

// Plain returns the IPv4 address that an IPv6 one leads to, or else the address itself.
func Plain(address netip.Addr) netip.Addr {
	address = address.WithZone("").Unmap()
	switch bytes := address.As16(); {
	case nat64.Contains(address):
		return netip.AddrFrom4([4]byte(bytes[12:]))
	case sixToFour.Contains(address):
		return netip.AddrFrom4([4]byte(bytes[2:6]))
	}
	return address
}

// NotPublic says what an address is if it is not one of the internet's, and is else empty.
func NotPublic(address netip.Addr) string {
	address = Plain(address)
	for _, c := range classes() {
		if c.prefix.Contains(address) {
			return c.name
		}
	}
	if !address.Is4() && !globalUnicast.Contains(address) {
		return "a reserved address"
	}
	return ""
}

// WhollyPrivate reports whether a range has no public address.
func WhollyPrivate(prefix netip.Prefix) bool {
	for _, c := range classes() {
		if c.prefix.Contains(prefix.Addr()) && c.prefix.Bits() <= prefix.Bits() {
			return true
		}
	}
	return false
}
