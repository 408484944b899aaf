package egress

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/internal/host/gateway/inject"
)

const issuedGenerationSize = 2048

// issuedCredentials remembers the cookies and signed redirect parameters that hosts in a secret's scope have issued
// to the sandbox. The sandbox may send these back, because they belong to the secret's account.
//
// It approximates an LRU set with two generations: when the newer is full, it replaces the older.
type issuedCredentials struct {
	mu           sync.Mutex
	newer, older map[issuedKey]bool
}

type issuedKey [sha256.Size]byte

// newIssuedKey treats the hosts under one parent domain as the same, because they share cookies and redirect to each
// other.
func newIssuedKey(host, name, value string) issuedKey {
	if _, parent, _ := strings.Cut(host, "."); strings.Contains(parent, ".") {
		host = parent
	}
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q", host, name, value))
}

func (c *issuedCredentials) contains(host, name, value string) bool {
	key := newIssuedKey(host, name, value)
	c.mu.Lock()
	defer c.mu.Unlock()

	if c.older[key] {
		c.addLocked(key)
	}
	return c.newer[key]
}

func (c *issuedCredentials) add(host, name, value string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.addLocked(newIssuedKey(host, name, value))
}

func (c *issuedCredentials) addLocked(key issuedKey) {
	if c.newer == nil || len(c.newer) >= issuedGenerationSize {
		c.older = c.newer
		c.newer = map[issuedKey]bool{}
	}
	c.newer[key] = true
}

// addFromResponse remembers the credentials in a response's Set-Cookie and Location headers.
func (c *issuedCredentials) addFromResponse(x *exchange, header http.Header) {
	// A request with a body and no secret could be a login to another account.
	if len(x.injections) == 0 && x.traffic.SendsData {
		return
	}

	for _, line := range header["Set-Cookie"] {
		pair, _, _ := strings.Cut(line, ";")
		name, value := inject.SplitCookie(pair)
		c.add(x.traffic.Host, name, value)
	}

	location, err := url.Parse(header.Get("Location"))
	if err != nil {
		return
	}
	host := strings.ToLower(location.Hostname())
	if host == "" {
		host = x.traffic.Host
	}
	for name, value := range inject.QueryParameters(location.RawQuery) {
		// A redirect such as /login?next=... repeats part of the request, which the sandbox chose and the host did not.
		if inject.IsCredentialParameter(name, value) && !strings.Contains(x.request.RequestURI, value) {
			c.add(host, name, value)
		}
	}
}
