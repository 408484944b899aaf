// Package e2b lets E2B's clients use Paddock. It translates and decides nothing: every
// rule is in the use cases behind it. What they cannot honour, it refuses by name.
package e2b

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/auth"
	"github.com/paddock-run/paddock/internal/control/auth/scopedtoken"
	"github.com/paddock-run/paddock/internal/control/cells"
	"github.com/paddock-run/paddock/internal/control/commands"
	"github.com/paddock-run/paddock/internal/control/files"
	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/ports"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/secrets"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/templates"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/server/ingress"
	"github.com/paddock-run/paddock/internal/server/middleware"
)

const (
	// envdVersion is that of E2B's guest agent whose features are here. Clients go by it.
	envdVersion = "0.6.13"
	// The ports on which E2B has that agent, and its code interpreter.
	envdPort, interpreterPort = 49983, 49999

	sandboxHeader, portHeader  = "E2b-Sandbox-Id", "E2b-Sandbox-Port"
	accessHeader, visitsHeader = "X-Access-Token", "E2b-Traffic-Access-Token"
)

// Services are the use cases.
type Services struct {
	Access    *auth.Service
	Ledger    *idempotency.KeyStore
	Log       *auditlog.Service
	Passes    *scopedtoken.Service
	Templates *templates.Service
	Sandboxes *sandboxes.Service
	Lifecycle *lifecycle.Service
	Guests    *guestconn.Service
	Commands  *commands.Service
	Cells     *cells.Service
	Files     *files.Service
	Snapshots *snapshots.Service
	Volumes   *volumes.Service
	History   *history.Service
	Secrets   *secrets.Service
	Ports     *ports.Service
	Ingress   *ingress.Ingress
}

type server struct {
	Services
	// control has the routes that take an API key, and content those that take a volume's or an upload's token.
	control, content  *table
	envd, interpreter *table
}

// table is a mux that remembers its patterns.
type table struct {
	http.ServeMux

	patterns []string
}

func (t *table) Handle(pattern string, handler http.Handler) {
	t.patterns = append(t.patterns, pattern)
	t.ServeMux.Handle(pattern, handler)
}

// Routes lists the patterns that take an API key, a volume's or an upload's token, and a sandbox's on each of the two ports.
func Routes() (control, content, envd, interpreter []string) {
	s := newServer(Services{})
	return s.control.patterns, s.content.patterns, s.envd.patterns, s.interpreter.patterns
}

// roots are the first steps of the paths that are about no one sandbox's guest.
var roots = []string{"sandboxes", "v2", "v3", "templates", "snapshots", "secrets", "volumes", "teams", "volumecontent", "templatecontent"}

func newServer(services Services) *server {
	s := &server{services, &table{}, &table{}, &table{}, &table{}}
	s.sandboxRoutes()
	s.lifecycleRoutes()
	s.snapshotRoutes()
	s.reportRoutes()
	s.secretRoutes()
	s.templateRoutes()
	s.buildRoutes()
	s.volumeRoutes()
	s.processRoutes()
	s.filesystemRoutes()
	s.watchRoutes()
	s.transferRoutes()
	s.interpreterRoutes()
	return s
}

// New returns a handler that takes the requests of E2B's clients, and leaves the rest to next.
func New(services Services, next http.Handler) http.Handler {
	s := newServer(services)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handler := s.handler(r); handler != nil {
			handler.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

// handler goes by a request's headers, then its host, then its path. It is nil for one that is not E2B's.
func (s *server) handler(r *http.Request) http.Handler {
	address, byHost := ports.ParseHost(r.Host)
	if id := r.Header.Get(sandboxHeader); id != "" {
		port, _ := strconv.ParseUint(r.Header.Get(portHeader), 10, 16)
		return s.sandboxHandler(ports.Address{Sandbox: id, Port: uint16(port)})
	} else if byHost && s.Passes.HasGrants(r.Context(), address.Sandbox) {
		return s.sandboxHandler(address)
	} else if byHost {
		return nil
	}
	switch root, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/"); {
	case r.URL.Path == "/files": // a signed URL, which names no sandbox
		return s.sandboxHandler(ports.Address{Port: envdPort})
	case !slices.Contains(roots, root):
		return nil
	case strings.HasSuffix(root, "content"):
		return middleware.ForBrowsers(routesOf(s.content, r, refuse))
	}
	return middleware.ForBrowsers(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, pattern := s.control.Handler(r)
		secret := r.Header.Get("X-Api-Key")
		if secret == "" {
			secret = middleware.Bearer(r)
		}
		s.guard(refuse).Serve(w, r, secret, pattern, routesOf(s.control, r, refuse))
	}))
}

func (s *server) guard(refuse refusal) *middleware.Guard {
	return &middleware.Guard{Access: s.Access, Ledger: s.Ledger, Log: s.Log, Refuse: refuse}
}

// routesOf keeps a route that is missing from answering 404, which clients take for a sandbox or a file that is.
func routesOf(mux *table, r *http.Request, refuse refusal) http.Handler {
	if _, pattern := mux.Handler(r); pattern != "" {
		return mux
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		refuse(w, r, errdefs.New(errdefs.Invalid, "Paddock does not have E2B's route %s %.200q", r.Method, r.URL.Path).WithHint("see docs/e2b.md"))
	})
}
