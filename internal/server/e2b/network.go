package e2b

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// The whole internet is allTraffic on E2B, and the rule anyHost on Paddock.
const (
	allTraffic = "0.0.0.0/0"
	anyHost    = "*"
)

// headerRule sets headers on the outbound requests to one host.
type headerRule struct {
	Transform headerTransform `json:"transform"`
}

type headerTransform struct {
	Headers map[string]string `json:"headers,omitempty"`
}

type egressSettings struct {
	Allow       []string                `json:"allowOut,omitempty"`
	Deny        []string                `json:"denyOut,omitempty"`
	HeaderRules map[string][]headerRule `json:"rules,omitempty"`
	DNSServers  []string                `json:"dnsServers,omitempty"`
	Proxy       *json.RawMessage        `json:"egressProxy,omitempty"`
}

type networkSettings struct {
	egressSettings

	Public          *bool    `json:"allowPublicTraffic,omitempty"`
	ExposeLocalhost *bool    `json:"exposeLocalhostPorts,omitempty"`
	MaskHost        string   `json:"maskRequestHost,omitempty"`
	HTTPSPorts      []uint16 `json:"httpsPorts,omitempty"`
}

type networkUpdate struct {
	egressSettings

	Internet *bool `json:"allow_internet_access"`
}

func (n networkSettings) ingress() (*sandbox.Ingress, error) {
	if isFalse(n.ExposeLocalhost) {
		return nil, errUnsupported("exposeLocalhostPorts: false",
			"set allowPublicTraffic to false, so that requests to the sandbox's ports need a token")
	}
	return &sandbox.Ingress{Public: !isFalse(n.Public), Host: n.MaskHost, TLS: n.HTTPSPorts}, nil
}

func (s *server) updateNetwork(c *call, in *networkUpdate) (any, error) {
	box, err := s.requestedSandbox(c)
	if err != nil {
		return nil, err
	}
	change, err := s.networkChange(c.Context(), c.caller, in.egressSettings, in.Internet, len(box.Network.Grants) > 0)
	if err != nil {
		return nil, err
	}
	_, err = s.Lifecycle.EditNetwork(c.Context(), c.target(), change)
	return nil, err
}

// networkChange returns a change that replaces all of a sandbox's network rules and headers.
func (s *server) networkChange(
	ctx context.Context, caller *apikey.Key, egress egressSettings, internet *bool, hasSecrets bool,
) (network.Change, error) {
	if egress.Proxy != nil {
		return network.Change{}, errUnsupported("egressProxy", "the operator can set HTTPS_PROXY for the whole server")
	}
	if len(egress.DNSServers) > 0 {
		return network.Change{}, errUnsupported("dnsServers", "leave it out, because the gateway answers DNS itself")
	}

	headers, err := s.translateHeaderRules(ctx, caller, egress.HeaderRules)
	if err != nil {
		return network.Change{}, err
	}
	rules, err := egress.networkRules(internet, hasSecrets)
	if err != nil {
		return network.Change{}, err
	}
	return network.Change{Headers: headers, Rules: rules}, nil
}

// networkRules translates allowOut and denyOut. The allow rules come first, because on E2B they win. The result is
// never nil, which would leave the sandbox's rules unchanged.
func (e egressSettings) networkRules(internet *bool, hasSecrets bool) ([]network.Entry, error) {
	denyByDefault := isFalse(internet) || slices.Contains(e.Deny, allTraffic)
	rules := []network.Entry{}

	for i, text := range e.Allow {
		rule, err := netpolicy.Parse(text)
		if err != nil {
			return nil, netpolicy.ErrorAtIndex("allowOut", i, err)
		}
		if rule.HasExplicitHosts() && !denyByDefault {
			return nil, errdefs.New(errdefs.Invalid, "allowOut names %s, but every other host is allowed too", rule).
				WithHint("put %s in denyOut", allTraffic)
		}
		rules = append(rules, network.Entry{Rule: text})
		if text == allTraffic {
			// In Paddock, a range matches only traffic that is sent to an address, and not to a host name.
			rules = append(rules, network.Entry{Rule: anyHost})
		}
	}

	for i, text := range e.Deny {
		if _, err := netpolicy.Parse(text); err != nil {
			return nil, netpolicy.ErrorAtIndex("denyOut", i, err)
		}
		if text != allTraffic {
			rules = append(rules, network.Entry{Rule: text, Deny: true})
		}
	}

	// A final deny rule is better left out: without any rule, DNS lookups fail, but with one a request gets a 403, which
	// curl treats as a success. It is needed only if there are secrets, whose scopes would otherwise allow their hosts.
	if denyByDefault && !hasSecrets {
		return rules, nil
	}
	return append(rules, network.Entry{Rule: anyHost, Deny: denyByDefault, IfAllowed: true}), nil
}

// translateHeaderRules never returns a nil list, which would leave the sandbox's headers unchanged.
func (s *server) translateHeaderRules(
	ctx context.Context, caller *apikey.Key, rules map[string][]headerRule,
) ([]network.Header, error) {
	headers := []network.Header{}
	for _, host := range slices.Sorted(maps.Keys(rules)) {
		values := map[string]string{}
		for _, rule := range rules[host] {
			maps.Copy(values, rule.Transform.Headers)
		}
		if len(values) == 0 {
			// An empty rule still matters, because it overrides the rules of wildcards that match the host.
			headers = append(headers, network.Header{Host: host})
		}

		for _, name := range slices.Sorted(maps.Keys(values)) {
			literals, secretIDs, err := s.parseSecretReferences(ctx, caller, values[name])
			if err != nil {
				return nil, err
			}
			headers = append(headers, network.Header{Host: host, Name: name, Text: literals, Secrets: secretIDs})
		}
	}
	return headers, nil
}

// describeNetwork translates a sandbox's present settings, which Paddock's own API may have changed. It also reports
// whether they allow any outbound traffic.
func (s *server) describeNetwork(c *call, box *sandbox.Sandbox) (settings networkSettings, internet bool, err error) {
	allowByDefault := false
	for _, entry := range box.Network.Rules {
		text := entry.Rule.String()
		if prefix, ok := entry.Rule.Range(); ok && prefix.IsSingleIP() && text == prefix.String() {
			text = prefix.Addr().String()
		}
		switch {
		case text == anyHost:
			allowByDefault = !entry.Deny
		case entry.Deny:
			settings.Deny = append(settings.Deny, text)
		default:
			settings.Allow = append(settings.Allow, text)
		}
	}
	if !allowByDefault {
		settings.Deny = append(settings.Deny, allTraffic)
	}

	settings.Public = new(false)
	if box.Ingress != nil {
		settings.Public = &box.Ingress.Public
		settings.MaskHost = box.Ingress.Host
		settings.HTTPSPorts = box.Ingress.TLS
	}

	if len(box.Network.Headers) > 0 {
		settings.HeaderRules, err = s.describeHeaderRules(c)
	}
	return settings, allowByDefault || len(settings.Allow) > 0, err
}

// describeHeaderRules returns no rules to a caller who may not read them.
func (s *server) describeHeaderRules(c *call) (map[string][]headerRule, error) {
	headers, err := s.Lifecycle.Headers(c.Context(), c.target())
	if err != nil && !errdefs.Is(err, errdefs.Forbidden) {
		return nil, err
	}

	rules := map[string][]headerRule{}
	for _, header := range headers {
		if rules[header.Host] == nil {
			rules[header.Host] = []headerRule{{Transform: headerTransform{Headers: map[string]string{}}}}
		}
		if header.Name != "" {
			rules[header.Host][0].Transform.Headers[header.Name] = s.headerValue(c, header)
		}
	}
	return rules, nil
}

// headerValue joins a header's literal text with the placeholders of its secrets.
func (s *server) headerValue(c *call, header network.Header) string {
	var value strings.Builder
	for i, literal := range header.Text {
		value.WriteString(literal)
		if i < len(header.Secrets) {
			value.WriteString(s.placeholderByID(c.Context(), c.caller, header.Secrets[i]))
		}
	}
	return value.String()
}
