package upstream

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// Config is how the operator wants the outside reached.
type Config struct {
	Overrides []Override `json:"overrides,omitempty"`
	// PrivateRanges may be reached by address, though they are not public.
	PrivateRanges []netip.Prefix `json:"private_ranges,omitempty"`
	// Roots are PEM certificates to trust beside the host's own.
	Roots string           `json:"roots,omitempty"`
	Proxy httpproxy.Config `json:"proxy,omitzero"`
}

// Override is the operator's word on where a name is, private or not.
type Override struct {
	// Host is a name, *.name or an address. Port is 0 for every port.
	Host string `json:"host"`
	Port uint16 `json:"port,omitempty"`
	// To has port 0 to keep the port. With no address, the name is looked up and the result believed.
	To     netip.Addr `json:"to,omitzero"`
	ToPort uint16     `json:"to_port,omitempty"`
}

// ParseOverride reads NAME[:PORT][=IP[:PORT]].
func ParseOverride(text string) (o Override, err error) {
	wrong := func(why any) (Override, error) {
		return o, fmt.Errorf("%.120q is wrong: %v; write it like db.example.com=10.0.0.5:5432", text, why)
	}
	from, to, mapped := strings.Cut(text, "=")
	if o.Host, o.Port, err = splitPort(from); err != nil {
		return wrong(err)
	}
	if address, notAddress := netip.ParseAddr(o.Host); notAddress == nil {
		o.Host = address.String()
	} else if o.Host, err = netpolicy.ParseHostPattern(o.Host); err != nil {
		return wrong(err)
	}
	if !mapped {
		return o, nil
	}
	if to, o.ToPort, err = splitPort(to); err != nil {
		return wrong(err)
	}
	if o.To, err = netip.ParseAddr(to); err != nil {
		return wrong("an IP address must follow the =")
	}
	return o, nil
}

func splitPort(text string) (string, uint16, error) {
	text = strings.TrimSpace(text)
	host, digits, noPort := net.SplitHostPort(text)
	if noPort != nil {
		return strings.Trim(text, "[]"), 0, nil //nolint:nilerr // the port is optional
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || port == 0 {
		return "", 0, fmt.Errorf("%.20q is not a port", digits)
	}
	return host, uint16(port), nil
}

// ParseDestination returns the host and the port of an http or https URL.
func ParseDestination(address string) (host string, port uint16, err error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.User != nil {
		return "", 0, fmt.Errorf("%.120q is not an http or https URL with no password in it", address)
	}
	if host, port, err = splitPort(u.Host); err == nil && !IsAddress(host) {
		host, err = netpolicy.ParseHost(host)
	}
	return host, cmp.Or(port, map[string]uint16{"http": 80, "https": 443}[u.Scheme]), err
}

// override finds the most exact of those that cover a destination.
func (c *Config) override(host string, port uint16) (best *Override) {
	exactness := func(o *Override) int {
		score := 2*len(o.Host) + int(min(o.Port, 1))
		if o.Host == host {
			score += 1 << 10
		}
		return score
	}
	for i := range c.Overrides {
		o := &c.Overrides[i]
		covers := o.Host == host || !IsAddress(host) && netpolicy.MatchHost(o.Host, host)
		if covers && (o.Port == 0 || o.Port == port) && (best == nil || exactness(o) > exactness(best)) {
			best = o
		}
	}
	return best
}

// CanReach reports whether the operator lets any address of a range be reached.
func (c *Config) CanReach(prefix netip.Prefix) bool {
	for _, private := range c.PrivateRanges {
		if private.Overlaps(prefix) {
			return true
		}
	}
	for _, o := range c.Overrides {
		if address, err := netip.ParseAddr(o.Host); err == nil && prefix.Contains(address) {
			return true
		}
	}
	return !netpolicy.WhollyPrivate(prefix)
}
