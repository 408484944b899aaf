// Package api is Paddock's own HTTP API, including its MCP endpoint. It runs in the server.
//
// The handlers only translate between HTTP and the services in internal/control, which hold every rule, including who
// may do what. Requests and responses are the Go SDK's types, so the API and the SDK cannot drift apart.
//
// The huma library validates requests against those types and generates the OpenAPI document from them. A doc tag is
// therefore shown to users, in that document and in the Python and TypeScript SDKs. huma reads only exported embedded
// structs, which is why the parameter groups here, such as [SandboxRef] and [Paging], are exported.
//
// Each file covers one resource, in the same order: its routes, its handlers, and its conversions to the SDK's types.
package api

import (
	"io"
	"net/http"
	"reflect"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/auth"
	"github.com/paddock-run/paddock/internal/control/cells"
	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/commands"
	"github.com/paddock-run/paddock/internal/control/files"
	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/jobs/agents"
	"github.com/paddock-run/paddock/internal/control/jobs/batches"
	"github.com/paddock-run/paddock/internal/control/jobs/gpus"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/ports"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/secrets"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/templates"
	"github.com/paddock-run/paddock/internal/control/tools"
	"github.com/paddock-run/paddock/internal/control/undo"
	"github.com/paddock-run/paddock/internal/control/usage"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/control/webhooks"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/server/middleware"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// Services are the parts of the control plane that the API calls, and the server's own settings.
type Services struct {
	Auth        *auth.Service
	Idempotency *idempotency.KeyStore
	Templates   *templates.Service
	Sandboxes   *sandboxes.Service
	Lifecycle   *lifecycle.Service
	Guests      *guestconn.Service
	Commands    *commands.Service
	Cells       *cells.Service
	Files       *files.Service
	Snapshots   *snapshots.Service
	Volumes     *volumes.Service
	History     *history.Service
	Undo        *undo.Service
	Secrets     *secrets.Service
	Ports       *ports.Service
	Tools       *tools.Service
	Log         *auditlog.Service
	Webhooks    *webhooks.Service
	Agents      *agents.Service
	Batches     *batches.Service
	GPUs        *gpus.Service
	Usage       *usage.Service
	Replicas    *cluster.Group

	// Metrics serves the server's metrics in Prometheus's format.
	Metrics http.Handler
	Version string
	Site    middleware.Site
	// Stop stops the server once the requests in progress have been answered.
	Stop func()
}

type server struct {
	Services

	api huma.API
}

// New returns the handler for the whole API.
func New(services Services) http.Handler {
	s, mux := newServer(services)
	mux.HandleFunc("GET /healthz", serveProbe)
	mux.HandleFunc("GET /readyz", serveProbe)
	mux.HandleFunc("GET /metrics", s.serveMetrics)
	mux.Handle("/mcp", s.mcpHandler())
	return s.guard(mux)
}

// OpenAPI returns the document that a server publishes at /openapi.json. It depends only on the routes and their
// types, so it needs no services.
func OpenAPI() *huma.OpenAPI {
	s, _ := newServer(Services{})
	return s.api.OpenAPI()
}

// newServer registers every route that the OpenAPI document describes.
func newServer(services Services) (*server, *http.ServeMux) {
	mux := http.NewServeMux()
	s := &server{Services: services, api: humago.New(mux, humaConfig(services.Version))}
	s.addSandboxRoutes()
	s.addSnapshotRoutes()
	s.addSnapshotFileRoutes()
	s.addStepRoutes()
	s.addCommandRoutes()
	s.addCommandOutputRoutes()
	s.addCellRoutes()
	s.addFileRoutes()
	s.addWatchRoutes()
	s.addFileTransferRoutes()
	s.addTemplateRoutes()
	s.addBuildRoutes()
	s.addVolumeRoutes()
	s.addVolumeFileRoutes()
	s.addNetworkRoutes()
	s.addPortRoutes()
	s.addToolRoutes()
	s.addTurnRoutes()
	s.addBatchRoutes()
	s.addGPURoutes()
	s.addUsageRoutes()
	s.addAuditRoutes()
	s.addWebhookRoutes()
	s.addKeyRoutes()
	s.addTeamRoutes()
	s.addBrowserSessionRoutes()
	s.addStorageRoutes()
	s.addAdminRoutes()
	return s, mux
}

func humaConfig(version string) huma.Config {
	config := huma.DefaultConfig("Paddock", version)
	config.Info.Description = "Self-hosted sandboxes for AI agents."
	config.RejectUnknownQueryParameters = true
	config.Formats = map[string]huma.Format{jsonType: jsonFormat, "json": jsonFormat}

	// huma's documentation page loads scripts from other sites, and its hooks add fields to every response.
	config.DocsPath = ""
	config.SchemasPath = ""
	config.CreateHooks = nil

	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"key": {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{"key": {}}}

	// The SDK cannot depend on huma, so the schemas of its unit types are declared here.
	schemas := config.Components.Schemas
	schemas.RegisterTypeAlias(reflect.TypeFor[paddock.Size](), reflect.TypeFor[sizeSchema]())
	schemas.RegisterTypeAlias(reflect.TypeFor[paddock.Duration](), reflect.TypeFor[durationSchema]())
	return config
}

// serveProbe answers health and readiness probes. It does not check the database: during an outage, clients are better
// served by a clear error than by a server that has been taken out of service.
func serveProbe(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }

// serveMetrics authenticates by itself instead of using the guard, so that a scraper does not fill the audit log.
func (s *server) serveMetrics(w http.ResponseWriter, r *http.Request) {
	key, err := s.Auth.Authenticate(r.Context(), middleware.BearerToken(r))
	if err != nil {
		writeProblem(w, r, err)
		return
	}
	if err := key.Require(apikey.Read); err != nil {
		writeProblem(w, r, err)
		return
	}
	s.Metrics.ServeHTTP(w, r)
}
