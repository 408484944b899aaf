package egress

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/internal/host/gateway/inject"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// ownRules is the policy without the secrets' scopes, which control lists after the sandbox's rules.
func (c *Config) ownRules() *netpolicy.Policy {
	rules := c.Policy
	for _, credential := range c.Credentials {
		if credential.Fixed == nil {
			rules.Entries = rules.Entries[:max(len(rules.Entries)-len(credential.Scope), 0)]
		}
	}
	return &rules
}

// checkAccount keeps a request that only a secret's scope allows to that secret's account.
// With a key of its own, a sandbox could send data to a stranger's account on the same host.
func (e *Egress) checkAccount(x *exchange) *refusal {
	if len(x.state.Credentials) == 0 || x.state.ownRules().Decide(x.req).Allowed {
		return nil
	}
	issued := func(name, value string) bool { return e.issued.has(x.req.Host, name, value) }
	where := inject.Foreign(x.r, x.state.Credentials, x.uses, issued)
	if where == "" {
		return nil
	}
	x.expireCookies(inject.ForeignCookies(x.r, x.uses, issued))
	r := x.state.byPolicy(x.req, netpolicy.Decision{})
	r.rule = "own credential"
	r.why = fmt.Sprintf("%s holds a credential of the sandbox's own, and only a secret's scope allows this host", where)
	r.fix = "send the secret's placeholder instead, or " + r.fix
	return r
}

// expireCookies lets a client's next request pass, in case its cookies are from before a pause, and so unknown here.
//
//nolint:gosec // these cookies have no value to protect
func (x *exchange) expireCookies(names []string) {
	const most = 16
	for _, name := range names[:min(len(names), most)] {
		http.SetCookie(x.w, &http.Cookie{Name: name, Path: "/", MaxAge: -1, Secure: x.scheme == "https"})
		for domain := x.req.Host; strings.Contains(domain, "."); _, domain, _ = strings.Cut(domain, ".") {
			http.SetCookie(x.w, &http.Cookie{Name: name, Path: "/", MaxAge: -1, Domain: domain})
		}
	}
}

// keptIssued bounds each of the two generations of issued.
const keptIssued = 2048

// issued remembers the cookies and signed redirects that hosts in a secret's scope have handed to the sandbox.
type issued struct {
	mu           sync.Mutex
	newer, older map[[sha256.Size]byte]bool
}

// issuedKey counts the hosts of one parent domain as one, since they share cookies and redirect to each other.
func issuedKey(host, name, value string) [sha256.Size]byte {
	if _, parent, _ := strings.Cut(host, "."); strings.Contains(parent, ".") {
		host = parent
	}
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q", host, name, value))
}

func (i *issued) has(host, name, value string) bool {
	key := issuedKey(host, name, value)
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.older[key] {
		i.keep(key)
	}
	return i.newer[key]
}

func (i *issued) add(host, name, value string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.keep(issuedKey(host, name, value))
}

func (i *issued) keep(key [sha256.Size]byte) {
	if i.newer == nil || len(i.newer) >= keptIssued {
		i.older = i.newer
		i.newer = map[[sha256.Size]byte]bool{}
	}
	i.newer[key] = true
}

// note remembers what a reply hands out, unless the request may have been a login with a password in its body.
func (i *issued) note(x *exchange, reply http.Header) {
	if len(x.uses) == 0 && x.req.SendsData {
		return
	}
	for _, line := range reply["Set-Cookie"] {
		pair, _, _ := strings.Cut(line, ";")
		name, value := inject.SplitCookie(pair)
		i.add(x.req.Host, name, value)
	}
	location, err := url.Parse(reply.Get("Location"))
	if err != nil {
		return
	}
	host := strings.ToLower(location.Hostname())
	if host == "" {
		host = x.req.Host
	}
	for name, value := range inject.Parameters(location.RawQuery) {
		// A redirect often repeats a part of the request, as in /login?next=..., which the sandbox chose.
		if inject.IsCredential(name, value) && !strings.Contains(x.r.RequestURI, value) {
			i.add(host, name, value)
		}
	}
}
