package harness

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock-run/paddock/internal/ops/selftest/mock"
)

// Reach configures the server, from its next start, to resolve the mocks' host names and trust their CA. GitHub's host
// names and the given names resolve to the mocks too.
func (s *Server) Reach(world *mock.World, names ...string) error {
	root := filepath.Join(s.Dir, "world.pem")
	overrides := world.Overrides()
	for _, name := range append(names, "github.com", "*.github.com") {
		overrides = append(overrides, name+"="+world.HTTPS)
	}
	s.Env = append(s.Env, "PADDOCK_RESOLVE="+strings.Join(overrides, ","), "PADDOCK_UPSTREAM_CA="+root)
	return os.WriteFile(root, []byte(world.Root), 0o644)
}

// UseProxies passes on the caller's proxy and CA variables, so that the server can reach the package registries.
func (s *Server) UseProxies() {
	for _, entry := range os.Environ() {
		variable, _, _ := strings.Cut(entry, "=")
		if strings.HasSuffix(strings.ToUpper(variable), "_PROXY") || strings.HasPrefix(variable, "SSL_CERT_") {
			s.Env = append(s.Env, entry)
		}
	}
}
