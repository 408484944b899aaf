package egress

import (
	"crypto/tls"
	"reflect"
	"slices"
	"sync"

	"github.com/paddock-run/paddock/internal/host/gateway/ca"
	"github.com/paddock-run/paddock/internal/host/gateway/inject"
	"github.com/paddock-run/paddock/internal/host/gateway/mask"
	"github.com/paddock-run/paddock/internal/host/gateway/upstream"
)

const (
	// maxRetiredCredentials is how many replaced or revoked credentials are still masked in responses.
	maxRetiredCredentials = 32
	maxCachedHosts        = 512
)

// state is a Config together with everything that is derived from it. Once it is in use, only its caches change.
type state struct {
	Config

	dialer    *upstream.Dialer
	authority *ca.Authority
	// masked holds the current credentials, followed by retired credentials that a server could still echo.
	masked []*inject.Credential

	certificates hostCache[tls.Certificate]
	maskPatterns hostCache[mask.Patterns]
}

// keepMasking adds the credentials that an earlier state masked, most recent first, up to maxRetiredCredentials.
func (s *state) keepMasking(earlier []*inject.Credential) {
	for _, credential := range earlier {
		if len(s.masked) >= len(s.Credentials)+maxRetiredCredentials {
			return
		}
		isSame := func(other *inject.Credential) bool { return reflect.DeepEqual(other, credential) }
		if !slices.ContainsFunc(s.masked, isSame) {
			s.masked = append(s.masked, credential)
		}
	}
}

// maskPatternsFor returns the secrets to mask in a host's responses, or nil if the host cannot have received any.
func (s *state) maskPatternsFor(host string) *mask.Patterns {
	var secrets []string
	for _, credential := range s.masked {
		if credential.Value != "" && s.Policy.MentionsHost(credential.Scope, host) {
			secrets = append(secrets, credential.Value)
		}
	}
	if len(secrets) == 0 {
		return nil
	}

	compile := func(string) (*mask.Patterns, error) { return mask.Compile(secrets...), nil }
	patterns, _ := s.maskPatterns.get(host, compile) // compile never fails.
	return patterns
}

func (s *state) certificateFor(host string) (*tls.Certificate, error) {
	certificate, err := s.certificates.get(host, s.authority.IssueHost)
	if err != nil {
		return nil, err
	}
	if err := s.authority.CheckExpiry(); err != nil {
		return nil, err
	}
	return certificate, nil
}

// hostCache holds one value per host name. It is emptied when it is full. The zero value is ready for use.
type hostCache[T any] struct {
	mu     sync.Mutex
	values map[string]*T
}

func (c *hostCache[T]) get(host string, build func(host string) (*T, error)) (*T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()

	if value := c.values[host]; value != nil {
		return value, nil
	}
	value, err := build(host)
	if err != nil {
		return nil, err
	}
	if c.values == nil || len(c.values) >= maxCachedHosts {
		c.values = map[string]*T{}
	}
	c.values[host] = value
	return value, nil
}
