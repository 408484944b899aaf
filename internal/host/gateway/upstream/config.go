package upstream

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// Config holds the operator's settings for outbound connections.
type Config struct {
	Overrides []Override `json:"overrides,omitempty"`
	// PrivateRanges are non-public ranges that may be reached by IP address. A name that resolves into such a range
	// is still refused.
	PrivateRanges []netip.Prefix `json:"private_ranges,omitempty"`
	// Roots holds PEM certificates to trust in addition to the host's.
	Roots string           `json:"roots,omitempty"`
	Proxy httpproxy.Config `json:"proxy,omitzero"`
}

// Override is one of the operator's --resolve flags. It lets a destination be reached even at a non-public address.
type Override struct {
	// Host is a host name, "*.name" or an IP address.
	Host string `json:"host"`
	// Port is 0 to match every port.
	Port uint16 `json:"port,omitempty"`
	// To is the address to connect to. If it is the zero value, the name is resolved and any result is accepted.
	To netip.Addr `json:"to,omitzero"`
	// ToPort is the port to connect to, or 0 to keep the requested port.
	ToPort uint16 `json:"to_port,omitempty"`
}

// ParseOverride parses NAME[:PORT][=IP[:PORT]].
func ParseOverride(text string) (Override, error) {
	override, err := parseOverride(text)
	if err != nil {
		return Override{}, fmt.Errorf("%.120q is wrong: %w; write it like db.example.com=10.0.0.5:5432", text, err)
	}
	return override, nil
}

func parseOverride(text string) (Override, error) {
	from, to, hasTarget := strings.Cut(text, "=")
	host, port, err := splitOptionalPort(from)
	if err != nil {
		return Override{}, err
	}
	host, err = parseAddressOrPattern(host)
	if err != nil {
		return Override{}, err
	}
	if !hasTarget {
		return Override{Host: host, Port: port}, nil
	}

	toHost, toPort, err := splitOptionalPort(to)
	if err != nil {
		return Override{}, err
	}
	toAddress, err := netip.ParseAddr(toHost)
	if err != nil {
		return Override{}, errors.New("an IP address must follow the =")
	}
	return Override{Host: host, Port: port, To: toAddress, ToPort: toPort}, nil
}

func parseAddressOrPattern(text string) (string, error) {
	if address, err := netip.ParseAddr(text); err == nil {
		return address.String(), nil
	}
	return netpolicy.ParseHostPattern(text)
}

// splitOptionalPort splits HOST[:PORT]. The port is 0 if there is none.
func splitOptionalPort(text string) (string, uint16, error) {
	text = strings.TrimSpace(text)
	host, digits, err := net.SplitHostPort(text)
	if err != nil {
		return strings.Trim(text, "[]"), 0, nil //nolint:nilerr // The port is optional.
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || port == 0 {
		return "", 0, fmt.Errorf("%.20q is not a port", digits)
	}
	return host, uint16(port), nil
}

var defaultPorts = map[string]uint16{"http": 80, "https": 443}

// ParseDestination returns the canonical host and the port of an http or https URL.
func ParseDestination(rawURL string) (host string, port uint16, err error) {
	parsed, err := url.Parse(rawURL)
	if err != nil || defaultPorts[parsed.Scheme] == 0 || parsed.User != nil {
		return "", 0, fmt.Errorf("%.120q is not an http or https URL with no password in it", rawURL)
	}
	host, port, err = splitOptionalPort(parsed.Host)
	if err != nil {
		return "", 0, err
	}
	if port == 0 {
		port = defaultPorts[parsed.Scheme]
	}
	if IsAddress(host) {
		return host, port, nil
	}

	host, err = netpolicy.ParseHost(host)
	return host, port, err
}

// IsAddress reports whether host is an IP address rather than a name.
func IsAddress(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// findOverride returns the most specific override that matches a destination, or nil.
func (c *Config) findOverride(host string, port uint16) *Override {
	var best *Override
	for i := range c.Overrides {
		override := &c.Overrides[i]
		if !override.matches(host, port) {
			continue
		}
		if best == nil || override.specificity(host) > best.specificity(host) {
			best = override
		}
	}
	return best
}

func (o *Override) matches(host string, port uint16) bool {
	hostMatches := o.Host == host || (!IsAddress(host) && netpolicy.MatchHost(o.Host, host))
	return hostMatches && (o.Port == 0 || o.Port == port)
}

// specificity ranks the overrides that match host. An exact name beats a wildcard, a longer wildcard beats a shorter
// one, and a port breaks ties.
func (o *Override) specificity(host string) int {
	score := 2 * len(o.Host)
	if o.Host == host {
		score += 1 << 10
	}
	if o.Port != 0 {
		score++
	}
	return score
}

// CanReach reports whether any address in a range is public or has been opened by the operator.
func (c *Config) CanReach(prefix netip.Prefix) bool {
	for _, private := range c.PrivateRanges {
		if private.Overlaps(prefix) {
			return true
		}
	}
	for _, override := range c.Overrides {
		if address, err := netip.ParseAddr(override.Host); err == nil && prefix.Contains(address) {
			return true
		}
	}
	return !netpolicy.IsWhollyPrivate(prefix)
}
