// Package netpolicy holds the rules that say where a sandbox may connect, and
// decides on requests. It does no I/O.
package netpolicy

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

type kind int

const (
	// web is HTTP and HTTPS to a name.
	web kind = iota + 1
	// tunnel is any TCP to a port of a name or an address.
	tunnel
	// addresses is any traffic to a range.
	addresses
	// preset stands for rules that the server's registries fill in.
	preset
	// repository stands for the git and API paths of one GitHub repository.
	repository
	// providerTools is the preset ProviderTools, which stands for no rule.
	providerTools
)

// anyPort is a port written as *. A rule with no port has 0.
const anyPort = -1

// Presets names the package registries that a rule can stand for.
var Presets = []string{"apt", "go", "npm", "pypi"}

// Rule names some traffic. Make one with Parse.
type Rule struct {
	kind    kind
	methods []string
	// host is a name, *.name or *. Of a preset or a repository it is the name.
	host   string
	prefix netip.Prefix
	port   int
	path   pattern
	// parts are what a repository stands for.
	parts []Rule
}

// String is the one way to write the rule, so equal rules have equal strings.
func (r Rule) String() string {
	text := r.host
	switch r.kind {
	case addresses:
		return r.prefix.String()
	case repository:
		return "github:" + r.host
	case tunnel:
		if address := r.prefix.Addr(); address.Is6() {
			text = "[" + address.String() + "]"
		} else if address.IsValid() {
			text = address.String()
		}
		text = "tcp://" + text
	default:
	}
	if r.port == anyPort {
		text += ":*"
	} else if r.port != 0 {
		text += ":" + strconv.Itoa(r.port)
	}
	if len(r.methods) > 0 {
		text = strings.Join(r.methods, ",") + " " + text
	}
	return text + r.path.text
}

// MarshalText implements encoding.TextMarshaler.
func (r Rule) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Rule) UnmarshalText(text []byte) (err error) {
	*r, err = Parse(string(text))
	return err
}

// Strings writes rules out.
func Strings(rules []Rule) []string {
	texts := make([]string, len(rules))
	for i, rule := range rules {
		texts[i] = rule.String()
	}
	return texts
}

// Range returns the addresses that the rule names, if it names any.
func (r Rule) Range() (netip.Prefix, bool) { return r.prefix, r.prefix.IsValid() }

// Preset returns the name of the preset that the rule is, or "".
func (r Rule) Preset() string {
	if r.kind != preset {
		return ""
	}
	return r.host
}

// HasExplicitHosts reports whether the rule is for HTTP to hosts that it spells out,
// which is all that a credential may be sent to.
func (r Rule) HasExplicitHosts() bool {
	return r.kind == repository || r.kind == web && strings.Contains(strings.TrimPrefix(r.host, "*."), ".") ||
		r.kind == web && !strings.HasPrefix(r.host, "*")
}

// expand returns the plain rules that r stands for.
func (r Rule) expand(registries Registries) []Rule {
	switch r.kind {
	case preset:
		return registries[r.host]
	case repository:
		return r.parts
	case providerTools:
		return nil
	default:
		return []Rule{r}
	}
}

// matches judges one reading of a request. A rule that denies is read broadly:
// a name covers its every port and its tunnels, and a range the names in it.
func (r Rule) matches(req reading, deny bool) bool {
	switch r.kind {
	case addresses:
		return (deny || req.Host == "") && r.prefix.Contains(req.Addr)
	case tunnel:
		if req.Protocol != TCP && (!deny || req.Protocol != HTTP) || r.port != anyPort && r.port != int(req.Port) {
			return false
		}
		return (deny || req.Host == "") && r.prefix.Contains(req.Addr) || MatchHost(r.host, req.Host)
	default:
	}
	whole := len(r.methods) == 0 && r.path.text == ""
	if req.Protocol != HTTP {
		return deny && whole && r.serves(req.Host, req.Port, deny)
	}
	return r.serves(req.Host, req.Port, deny) &&
		(len(r.methods) == 0 || slices.Contains(r.methods, req.method)) && r.path.matches(req.path, deny)
}

func (r Rule) serves(host string, port uint16, deny bool) bool {
	if r.kind != web || !MatchHost(r.host, host) {
		return false
	}
	if r.port == 0 {
		return deny || r.host == "*" || port == 80 || port == 443
	}
	return r.port == anyPort || r.port == int(port)
}

// overlaps is false only if no traffic can match both plain rules.
func (r Rule) overlaps(other Rule) bool {
	if r.prefix.IsValid() || other.prefix.IsValid() {
		return r.prefix.Overlaps(other.prefix)
	}
	return r.kind == other.kind && (MatchHost(r.host, other.host) || MatchHost(other.host, r.host))
}
