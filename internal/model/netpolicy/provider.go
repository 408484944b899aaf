package netpolicy

import "slices"

// ProviderTools is the name of the preset that lets a model provider access the web on a sandbox's behalf, to
// search, fetch a URL or call a remote MCP server. The preset allows no traffic from the sandbox itself.
const ProviderTools = "provider-tools"

// coversProviderTools reports whether r is the ProviderTools preset or "*". The latter already allows everything
// that a provider could reach.
func (r Rule) coversProviderTools() bool {
	if r.kind == kindProviderTools {
		return true
	}
	onEveryPort := r.port == defaultPorts || r.port == anyPort
	return r.kind == kindHTTP && r.host == "*" && onEveryPort && r.hasNoMethodOrPath()
}

// DecideProviderTools decides whether a model provider may access the web on the sandbox's behalf.
func (p *Policy) DecideProviderTools() Decision {
	index := slices.IndexFunc(p.Entries, func(entry Entry) bool { return entry.Rule.coversProviderTools() })
	if index < 0 {
		return Decision{}
	}
	entry := &p.Entries[index]
	if entry.Deny {
		return Decision{Entry: entry}
	}

	ceiling := p.firstCeilingWithout(Rule.coversProviderTools)
	return Decision{Allowed: ceiling == nil, Entry: entry, Ceiling: ceiling}
}
