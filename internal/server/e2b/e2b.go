// Package e2b serves the API of E2B, a hosted sandbox service, so that E2B's SDKs and CLI work against Paddock. It runs
// in the server.
//
// The package only translates. Permissions, limits and every other rule belong to the services in internal/control.
// A field, parameter or route that those services cannot honour is rejected by name, and never ignored.
//
// E2B's API has four parts, each with its own credential and its own route table:
//
//   - The control API manages sandboxes, templates, secrets and volumes. It takes an API key.
//   - The content API carries the files of volumes and builds. It takes a scoped token for one volume or upload.
//   - envd is E2B's guest agent, which runs commands and accesses files. It takes a scoped token for one sandbox.
//   - The code interpreter runs cells, and takes the same token as envd.
//
// On E2B, envd and the interpreter listen on ports inside the sandbox. Here the server answers for those two ports, and
// calls Paddock's own guest agent. Requests for any other port are proxied into the sandbox.
package e2b

import (
	"net/http"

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
	"github.com/paddock-run/paddock/internal/server/ingress"
)

const (
	// envdVersion is the version of envd whose features this package implements. Clients enable features by it.
	envdVersion = "0.6.13"

	envdPort        = 49983
	interpreterPort = 49999

	sandboxHeader      = "E2b-Sandbox-Id"
	portHeader         = "E2b-Sandbox-Port"
	accessTokenHeader  = "X-Access-Token"
	trafficTokenHeader = "E2b-Traffic-Access-Token" //nolint:gosec // the name of a header
)

// Services are the parts of the server that requests are translated for.
type Services struct {
	Auth         *auth.Service
	Idempotency  *idempotency.KeyStore
	Log          *auditlog.Service
	ScopedTokens *scopedtoken.Service
	Templates    *templates.Service
	Sandboxes    *sandboxes.Service
	Lifecycle    *lifecycle.Service
	Guests       *guestconn.Service
	Commands     *commands.Service
	Cells        *cells.Service
	Files        *files.Service
	Snapshots    *snapshots.Service
	Volumes      *volumes.Service
	History      *history.Service
	Secrets      *secrets.Service
	Ports        *ports.Service
	Ingress      *ingress.Ingress
}

type server struct {
	Services

	control     routeTable
	content     routeTable
	envd        routeTable
	interpreter routeTable
}

// New returns a handler that serves the requests of E2B's clients, and passes all other requests to next.
func New(services Services, next http.Handler) http.Handler {
	s := newServer(services)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler := s.handlerFor(r)
		if handler == nil {
			handler = next
		}
		handler.ServeHTTP(w, r)
	})
}

// Routes returns the patterns in each of the four route tables, so that a test can try the access checks of every
// route.
func Routes() (control, content, envd, interpreter []string) {
	s := newServer(Services{})
	return s.control.patterns, s.content.patterns, s.envd.patterns, s.interpreter.patterns
}

func newServer(services Services) *server {
	s := &server{Services: services}
	s.addSandboxRoutes()
	s.addLifecycleRoutes()
	s.addSnapshotRoutes()
	s.addReportRoutes()
	s.addSecretRoutes()
	s.addTemplateRoutes()
	s.addBuildRoutes()
	s.addVolumeRoutes()
	s.addVolumeContentRoutes()
	s.addProcessRoutes()
	s.addFilesystemRoutes()
	s.addWatchRoutes()
	s.addTransferRoutes()
	s.addInterpreterRoutes()
	return s
}
