package ports

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Address identifies a port of a sandbox. Replicas send it to each other as JSON, so do not rename its fields.
type Address struct {
	Sandbox string
	Port    uint16
}

// String returns the port's subdomain, such as "8080-sb…". Ports' tokens are derived from it, so it must never change.
func (a Address) String() string { return fmt.Sprint(a.Port, "-", a.Sandbox) }

var hostPattern = regexp.MustCompile(`^(\d{1,5})-(sb[a-z2-7]{18})($|[.:])`)

// ParseHost returns the address in the first label of a Host header, whatever domain follows. It reports whether the
// label is a port's subdomain.
func ParseHost(host string) (Address, bool) {
	match := hostPattern.FindStringSubmatch(strings.ToLower(host))
	if match == nil {
		return Address{}, false
	}
	port, _ := strconv.ParseUint(match[1], 10, 16) // a number that is too large gives 65535
	return Address{Sandbox: match[2], Port: uint16(port)}, true
}
