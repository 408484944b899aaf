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

// allTraffic is E2B's name for the internet, and everything is ours.
const allTraffic, everything = "0.0.0.0/0", "*"

type (
	transform struct {
		Transform struct {
			Headers map[string]string `json:"headers,omitempty"`
		} `json:"transform"`
	}
	egress struct {
		Allow []string               `json:"allowOut,omitempty"`
		Deny  []string               `json:"denyOut,omitempty"`
		Rules map[string][]transform `json:"rules,omitempty"`
		DNS   []string               `json:"dnsServers,omitempty"`
		Proxy *json.RawMessage       `json:"egressProxy,omitempty"`
	}
	networkSettings struct {
		egress
		Public    *bool    `json:"allowPublicTraffic,omitempty"`
		Localhost *bool    `json:"exposeLocalhostPorts,omitempty"`
		Host      string   `json:"maskRequestHost,omitempty"`
		HTTPS     []uint16 `json:"httpsPorts,omitempty"`
	}
	networkUpdate struct {
		egress
		Internet *bool `json:"allow_internet_access"`
	}
)

func (n networkSettings) ingress() (*sandbox.Ingress, error) {
	if isFalse(n.Localhost) {
		return nil, unsupported("exposeLocalhostPorts: false", "set allowPublicTraffic to false, so that visitors need a token")
	}
	return &sandbox.Ingress{Public: !isFalse(n.Public), Host: n.Host, TLS: n.HTTPS}, nil
}

// rules puts what is allowed first, since in E2B that wins. granted says that the sandbox has secrets, whose scopes would open hosts.
func (e egress) rules(internet *bool, granted bool) ([]network.Entry, error) {
	rules := []network.Entry{}
	closed := isFalse(internet) || slices.Contains(e.Deny, allTraffic)
	for i, text := range e.Allow {
		rule, err := netpolicy.Parse(text)
		if err != nil {
			return nil, netpolicy.ErrorAtIndex("allowOut", i, err)
		} else if rule.HasExplicitHosts() && !closed {
			return nil, errdefs.New(errdefs.Invalid, "allowOut names %s, and all else would be allowed too", rule).WithHint("put %s in denyOut", allTraffic)
		}
		rules = append(rules, network.Entry{Rule: text})
		if text == allTraffic {
			rules = append(rules, network.Entry{Rule: everything})
		}
	}
	for i, text := range e.Deny {
		if _, err := netpolicy.Parse(text); err != nil {
			return nil, netpolicy.ErrorAtIndex("denyOut", i, err)
		} else if text != allTraffic {
			rules = append(rules, network.Entry{Rule: text, Deny: true})
		}
	}
	// With no rule at all, lookups fail. With one, a request gets 403, which curl calls a success.
	if closed && !granted {
		return rules, nil
	}
	return append(rules, network.Entry{Rule: everything, Deny: closed, IfAllowed: true}), nil
}

// networkChange replaces all that a sandbox may reach.
func (s *server) networkChange(ctx context.Context, key *apikey.Key, e egress, internet *bool, granted bool) (c network.Change, err error) {
	if e.Proxy != nil {
		return c, unsupported("egressProxy", "the operator can set HTTPS_PROXY for the whole server")
	} else if len(e.DNS) > 0 {
		return c, unsupported("dnsServers", "leave it out: the gateway answers DNS itself")
	}
	c.Headers = []network.Header{}
	for _, host := range slices.Sorted(maps.Keys(e.Rules)) {
		headers := map[string]string{}
		for _, rule := range e.Rules[host] {
			maps.Copy(headers, rule.Transform.Headers)
		}
		if len(headers) == 0 {
			c.Headers = append(c.Headers, network.Header{Host: host})
		}
		for _, name := range slices.Sorted(maps.Keys(headers)) {
			h := network.Header{Host: host, Name: name}
			if h.Text, h.Secrets, err = s.references(ctx, key, headers[name]); err != nil {
				return c, err
			}
			c.Headers = append(c.Headers, h)
		}
	}
	c.Rules, err = e.rules(internet, granted)
	return c, err
}

func (s *server) updateNetwork(c *call, in *networkUpdate) (any, error) {
	box, err := s.Sandboxes.Get(c.Context(), c.key, c.target().Ref)
	if err != nil {
		return nil, err
	}
	change, err := s.networkChange(c.Context(), c.key, in.egress, in.Internet, len(box.Network.Grants) > 0)
	if err == nil {
		_, err = s.Lifecycle.EditNetwork(c.Context(), c.target(), change)
	}
	return nil, err
}

// networkOf describes a sandbox's rules as they are now, whoever has changed them, and says whether they allow anything.
func (s *server) networkOf(c *call, box *sandbox.Sandbox) (n networkSettings, internet bool, err error) {
	open := false
	for _, entry := range box.Network.Rules {
		text := entry.Rule.String()
		if prefix, ok := entry.Rule.Range(); ok && prefix.IsSingleIP() && text == prefix.String() {
			text = prefix.Addr().String()
		}
		switch {
		case text == everything:
			open = !entry.Deny
		case entry.Deny:
			n.Deny = append(n.Deny, text)
		default:
			n.Allow = append(n.Allow, text)
		}
	}
	n.Public = new(false)
	if box.Ingress != nil {
		n.Public = &box.Ingress.Public
		n.Host = box.Ingress.Host
		n.HTTPS = box.Ingress.TLS
	}
	if !open {
		n.Deny = append(n.Deny, allTraffic)
	}
	if len(box.Network.Headers) > 0 {
		n.Rules, err = s.transformsOf(c)
	}
	return n, open || len(n.Allow) > 0, err
}

// transformsOf is nil for a key that may not see them.
func (s *server) transformsOf(c *call) (map[string][]transform, error) {
	headers, err := s.Lifecycle.Headers(c.Context(), c.target())
	if errdefs.Is(err, errdefs.Forbidden) {
		err = nil
	}
	rules := map[string][]transform{}
	for _, h := range headers {
		if rules[h.Host] == nil {
			rules[h.Host] = make([]transform, 1)
			rules[h.Host][0].Transform.Headers = map[string]string{}
		}
		var value strings.Builder
		for i, text := range h.Text {
			value.WriteString(text)
			if i < len(h.Secrets) {
				value.WriteString(s.referenceTo(c.Context(), c.key, h.Secrets[i]))
			}
		}
		if h.Name != "" {
			rules[h.Host][0].Transform.Headers[h.Name] = value.String()
		}
	}
	return rules, err
}
