package netpolicy

import (
	"net/netip"
	"sync"
)

// nonPublicRange is a range of addresses that is not part of the public internet.
type nonPublicRange struct {
	// description completes a sentence such as "the name resolves to ...".
	description string
	prefix      netip.Prefix
}

const reservedAddress = "a reserved address"

var nonPublicRanges = sync.OnceValue(func() []nonPublicRange {
	var ranges []nonPublicRange
	add := func(description string, prefixes ...string) {
		for _, prefix := range prefixes {
			ranges = append(ranges, nonPublicRange{description, netip.MustParsePrefix(prefix)})
		}
	}

	add("a loopback address", "127.0.0.0/8", "::1/128")
	add("a link-local address", "169.254.0.0/16", "fe80::/10")
	add("a private address", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")
	add("a cloud provider's internal address", "168.63.129.16/32")
	add(reservedAddress, "0.0.0.0/8", "192.0.0.0/24", "198.18.0.0/15", "224.0.0.0/3", "2001::/32")
	return ranges
})

var (
	globalUnicast = netip.MustParsePrefix("2000::/3")
	nat64         = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour     = netip.MustParsePrefix("2002::/16")
)

// UnwrapIPv4 returns the IPv4 address embedded in an IPv4-mapped, NAT64 or 6to4 address, so that an IPv6 spelling
// cannot bypass a check on the IPv4 address. Any other address is returned without its zone.
func UnwrapIPv4(address netip.Addr) netip.Addr {
	address = address.WithZone("").Unmap()
	bytes := address.As16()
	switch {
	case nat64.Contains(address):
		return netip.AddrFrom4([4]byte(bytes[12:]))
	case sixToFour.Contains(address):
		return netip.AddrFrom4([4]byte(bytes[2:6]))
	}
	return address
}

// DescribeNonPublic returns a phrase such as "a loopback address", or "" if the address is public.
func DescribeNonPublic(address netip.Addr) string {
	address = UnwrapIPv4(address)
	for _, nonPublic := range nonPublicRanges() {
		if nonPublic.prefix.Contains(address) {
			return nonPublic.description
		}
	}
	if !address.Is4() && !globalUnicast.Contains(address) {
		return reservedAddress
	}
	return ""
}

// IsWhollyPrivate reports whether a range lies entirely within a non-public range.
func IsWhollyPrivate(prefix netip.Prefix) bool {
	for _, nonPublic := range nonPublicRanges() {
		if nonPublic.prefix.Contains(prefix.Addr()) && nonPublic.prefix.Bits() <= prefix.Bits() {
			return true
		}
	}
	return false
}
