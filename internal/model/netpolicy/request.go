package netpolicy

import (
	"fmt"
	"net/netip"
	"strings"
)

// Protocol is a kind of traffic.
type Protocol string

// The protocols that a policy distinguishes. HTTP includes HTTPS.
const (
	HTTP Protocol = "http"
	TCP  Protocol = "tcp"
	UDP  Protocol = "udp"
	ICMP Protocol = "icmp"
)

// IsWebPort reports whether port is the default port of HTTP or HTTPS.
func IsWebPort(port uint16) bool { return port == 80 || port == 443 }

// Request describes traffic that a sandbox wants to send.
type Request struct {
	Protocol Protocol
	// Host is the name that the sandbox looked up. It is empty if the sandbox used a bare IP address.
	Host string
	// Addr is the bare IP address, or the real address of Host once that has been resolved.
	Addr netip.Addr
	Port uint16
	// Methods holds the HTTP method, followed by any methods that override headers ask the server to use instead.
	Methods []string
	// Path is the URL path exactly as it was sent, without the query.
	Path string
	// SendsData is set if the request has a body or opens a WebSocket.
	SendsData bool
}

// HostOrAddr returns the host name or, if there is none, the IP address.
func (r Request) HostOrAddr() string {
	if r.Host == "" {
		return r.Addr.String()
	}
	return r.Host
}

// Destination returns "host:port", or only the host for ICMP.
func (r Request) Destination() string {
	if r.Protocol == ICMP {
		return r.HostOrAddr()
	}
	return fmt.Sprintf("%s:%d", r.HostOrAddr(), r.Port)
}

// requestReading is one way in which a server might interpret a request: one method and one reading of the path.
type requestReading struct {
	*Request

	method string
	path   pathReading
}

func (r *Request) readings() []requestReading {
	if r.Protocol != HTTP || len(r.Methods) == 0 {
		return []requestReading{{Request: r}}
	}

	var readings []requestReading
	for _, path := range readPath(r.Path) {
		for _, method := range r.Methods {
			readings = append(readings, requestReading{Request: r, method: strings.ToUpper(method), path: path})
		}
	}
	return readings
}
