package netpolicy

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Entry is a rule, and what happens to the traffic that it names.
type Entry struct {
	Deny bool `json:"deny,omitempty"`
	Rule Rule `json:"rule"`
}

// Action is allow or deny.
func (e Entry) Action() string {
	if e.Deny {
		return "deny"
	}
	return "allow"
}

func (e Entry) String() string { return e.Action() + " " + e.Rule.String() }

// AllowEntries makes an entry of each rule.
func AllowEntries(rules []Rule) []Entry {
	entries := make([]Entry, len(rules))
	for i, rule := range rules {
		entries[i].Rule = rule
	}
	return entries
}

// Ceiling is all that the sandboxes of a key or a team may ever reach.
type Ceiling struct {
	// Owner is the ID of the key or team.
	Owner string `json:"of"`
	Rules []Rule `json:"rules"`
}

// Registries has the rules that each preset stands for.
type Registries map[string][]Rule

// Policy is an ordered list in which the first match decides, within ceilings.
// What nothing matches is denied.
type Policy struct {
	Entries    []Entry    `json:"entries"`
	Ceilings   []Ceiling  `json:"ceilings"`
	Registries Registries `json:"registries"`
}

// Protocol is a kind of traffic.
type Protocol string

// The protocols. HTTP includes HTTPS.
const (
	HTTP Protocol = "http"
	TCP  Protocol = "tcp"
	UDP  Protocol = "udp"
	ICMP Protocol = "icmp"
)

// Request is traffic that a sandbox wants to send.
type Request struct {
	Protocol Protocol
	// Host is the name that was looked up, or empty for a bare address.
	Host string
	// Addr is the bare address, or that of the name once it is known.
	Addr netip.Addr
	Port uint16
	// Methods has the request's method, and any that its headers ask for instead.
	Methods []string
	// Path is as it was sent, with no query.
	Path string
	// SendsData says that the request has a body or opens a WebSocket.
	SendsData bool
}

// Destination is the name or address, with the port if there is one.
func (r Request) Destination() string {
	host := r.Host
	if host == "" {
		host = r.Addr.String()
	}
	if r.Protocol == ICMP {
		return host
	}
	return fmt.Sprintf("%s:%d", host, r.Port)
}

// reading is one way in which a server could take a request.
type reading struct {
	*Request

	method string
	path   path
}

func (r *Request) readings() []reading {
	if r.Protocol != HTTP || len(r.Methods) == 0 {
		return []reading{{Request: r}}
	}
	var all []reading
	for _, path := range readPath(r.Path) {
		for _, method := range r.Methods {
			all = append(all, reading{r, strings.ToUpper(method), path})
		}
	}
	return all
}

// Decision is a verdict with its reason.
type Decision struct {
	Allowed bool
	// Entry is the one that matched, if any did.
	Entry *Entry
	// Ceiling is set if an entry allowed what this ceiling does not.
	Ceiling *Ceiling
}

// Rule says what decided, for the audit log.
func (d Decision) Rule() string {
	switch {
	case d.Ceiling != nil:
		return "ceiling of " + d.Ceiling.Owner
	case d.Entry != nil:
		return d.Entry.String()
	}
	return "default deny"
}

// Decide allows a request only if every reading of it is allowed.
func (p *Policy) Decide(req Request) Decision {
	var decision Decision
	for _, r := range req.readings() {
		i := slices.IndexFunc(p.Entries, func(e Entry) bool { return p.matches(e.Rule, r, e.Deny) })
		if i < 0 {
			return Decision{}
		}
		entry := &p.Entries[i]
		if entry.Deny {
			return Decision{Entry: entry}
		}
		for i, ceiling := range p.Ceilings {
			if !slices.ContainsFunc(ceiling.Rules, func(rule Rule) bool { return p.matches(rule, r, false) }) {
				return Decision{Entry: entry, Ceiling: &p.Ceilings[i]}
			}
		}
		decision = Decision{Allowed: true, Entry: cmp.Or(decision.Entry, entry)}
	}
	return decision
}

func (p *Policy) matches(rule Rule, r reading, deny bool) bool {
	if rule.kind == preset && r.SendsData && !deny {
		return false
	}
	return slices.ContainsFunc(rule.expand(p.Registries), func(plain Rule) bool { return plain.matches(r, deny) })
}

// Covers reports whether the rules take in a request, however it is read.
func (p *Policy) Covers(rules []Rule, req Request) bool {
	return (&Policy{Entries: AllowEntries(rules), Registries: p.Registries}).Decide(req).Allowed
}

// MentionsHost reports whether any of the rules is about a host.
func (p *Policy) MentionsHost(rules []Rule, host string) bool {
	return slices.ContainsFunc(rules, func(rule Rule) bool {
		return slices.ContainsFunc(rule.expand(p.Registries), func(plain Rule) bool { return MatchHost(plain.host, host) })
	})
}

// Opens finds the entry that allows some traffic to a host, or denies it all.
func (p *Policy) Opens(host string) Decision {
	for i, entry := range p.Entries {
		r := entry.Rule
		whole := r.kind == web && r.port == 0 && len(r.methods) == 0 && r.path.text == ""
		if (whole || !entry.Deny) && p.MentionsHost([]Rule{r}, host) {
			return Decision{Allowed: !entry.Deny, Entry: &p.Entries[i]}
		}
	}
	return Decision{}
}

// Serves reports whether some entry allows some HTTP to a port of a host.
func (p *Policy) Serves(host string, port uint16) bool {
	return slices.ContainsFunc(p.Entries, func(e Entry) bool {
		return !e.Deny && slices.ContainsFunc(e.Rule.expand(p.Registries), func(plain Rule) bool { return plain.serves(host, port, false) })
	})
}

// ExcludingCeiling returns a ceiling under which a rule could allow nothing, or nil.
func (p *Policy) ExcludingCeiling(rule Rule) *Ceiling {
	if rule.kind == providerTools {
		return p.ceilingOnProviderTools()
	}
	for i, ceiling := range p.Ceilings {
		if !slices.ContainsFunc(ceiling.Rules, func(limit Rule) bool {
			return slices.ContainsFunc(limit.expand(p.Registries), func(a Rule) bool {
				return slices.ContainsFunc(rule.expand(p.Registries), a.overlaps)
			})
		}) {
			return &p.Ceilings[i]
		}
	}
	return nil
}
