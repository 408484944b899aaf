package egress

import (
	"net/http"
	"strings"

	"github.com/paddock-run/paddock/internal/host/gateway/inject"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// maxExpiredCookies limits the cookies that one refusal tells the client to delete.
const maxExpiredCookies = 16

// policyWithoutScopes returns the policy without the entries for the secrets' scopes, which the server appends after
// the sandbox's own rules.
func (c *Config) policyWithoutScopes() *netpolicy.Policy {
	policy := c.Policy
	for _, credential := range c.Credentials {
		if credential.Fixed == nil {
			policy.Entries = policy.Entries[:max(len(policy.Entries)-len(credential.Scope), 0)]
		}
	}
	return &policy
}

// checkAccount confines a request that only a secret's scope allows to the account of that secret. Otherwise the
// sandbox could use a key of its own to send data to an attacker's account on the same host.
func (e *Egress) checkAccount(x *exchange) *refusal {
	if len(x.state.Credentials) == 0 || x.state.policyWithoutScopes().Decide(x.traffic).Allowed {
		return nil
	}

	wasIssued := func(name, value string) bool { return e.issued.contains(x.traffic.Host, name, value) }
	location := inject.FindForeign(x.request, x.state.Credentials, x.injections, wasIssued)
	if location == "" {
		return nil
	}
	x.expireCookies(inject.ForeignCookies(x.request, x.injections, wasIssued))

	refused := x.state.refusedByPolicy(x.traffic, netpolicy.Decision{})
	refused.rule = ruleOwnCredential
	refused.reason = location + " holds a credential of the sandbox's own, and only a secret's scope allows this host"
	refused.hint = "send the secret's placeholder instead, or " + refused.hint
	return refused
}

// expireCookies tells the client to delete some cookies, so that its next request can pass. The host may well have
// set them, but before a pause, when the sandbox had another runner.
//
//nolint:gosec // These cookies have no value to protect.
func (x *exchange) expireCookies(names []string) {
	for _, name := range names[:min(len(names), maxExpiredCookies)] {
		http.SetCookie(x.response, &http.Cookie{Name: name, Path: "/", MaxAge: -1, Secure: x.scheme == "https"})

		// The cookie may have been set for any parent domain.
		domain := x.traffic.Host
		for strings.Contains(domain, ".") {
			http.SetCookie(x.response, &http.Cookie{Name: name, Path: "/", MaxAge: -1, Domain: domain})
			_, domain, _ = strings.Cut(domain, ".")
		}
	}
}
