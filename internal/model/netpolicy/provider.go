package netpolicy

import "slices"

// ProviderTools names the preset that lets a model's provider reach the web for a sandbox: to search, to fetch a URL,
// or to call a remote MCP server. It allows no traffic of the sandbox's own.
const ProviderTools = "provider-tools"

// coversProviderTools is true of that preset, and of *, which already allows all that a provider could reach.
func (r Rule) coversProviderTools() bool {
	everything := r.kind == web && r.host == "*" && r.port <= 0 && len(r.methods) == 0 && r.path.text == ""
	return everything || r.kind == providerTools
}

// DecideProviderTools says whether a model's provider may reach the web for the sandbox.
func (p *Policy) DecideProviderTools() Decision {
	i := slices.IndexFunc(p.Entries, func(e Entry) bool { return e.Rule.coversProviderTools() })
	if i < 0 {
		return Decision{}
	}
	entry := &p.Entries[i]
	if entry.Deny {
		return Decision{Entry: entry}
	}
	ceiling := p.ceilingOnProviderTools()
	return Decision{Allowed: ceiling == nil, Entry: entry, Ceiling: ceiling}
}

func (p *Policy) ceilingOnProviderTools() *Ceiling {
	for i, ceiling := range p.Ceilings {
		if !slices.ContainsFunc(ceiling.Rules, Rule.coversProviderTools) {
			return &p.Ceilings[i]
		}
	}
	return nil
}
