// Package api is Paddock's HTTP API. It translates and decides nothing: every
// rule, who may do what included, is in the use cases behind it. Its wire types
// are those of the Go SDK, so the two cannot drift apart.
package api

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"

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
	"github.com/paddock-run/paddock/internal/control/usage"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/control/webhooks"
	"github.com/paddock-run/paddock/internal/server/middleware"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// Services are the use cases.
type Services struct {
	Access    *auth.Service
	Ledger    *idempotency.KeyStore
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
	Tools     *tools.Service
	Log       *auditlog.Service
	Webhooks  *webhooks.Service
	Agents    *agents.Service
	Batches   *batches.Service
	GPUs      *gpus.Service
	Usage     *usage.Service
	Replicas  *cluster.Group
	// Metrics serves them in Prometheus's format.
	Metrics http.Handler
	Version string
	Site    middleware.Site
	// Stop ends the server once the calls under way have been answered.
	Stop func()
}

type server struct {
	Services

	api huma.API
}

// New returns the handler of every route.
func New(services Services) http.Handler {
	s, mux := newServer(services)
	// Neither asks the database: if that is away, a clear error is better than no server.
	for _, probe := range []string{"GET /healthz", "GET /readyz"} {
		mux.HandleFunc(probe, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	}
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
	config := huma.DefaultConfig("Paddock", services.Version)
	config.Info.Description = "Disposable Linux computers for AI agents."
	// huma's docs page loads scripts from elsewhere, and its hooks add fields to every reply.
	config.DocsPath = ""
	config.SchemasPath = ""
	config.CreateHooks = nil
	config.RejectUnknownQueryParameters = true
	config.Formats = map[string]huma.Format{"application/json": jsonFormat, "json": jsonFormat}
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"key": {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{"key": {}}}
	config.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[paddock.Size](), reflect.TypeFor[sizeSchema]())
	config.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[paddock.Duration](), reflect.TypeFor[durationSchema]())

	mux := http.NewServeMux()
	s := &server{Services: services, api: humago.New(mux, config)}
	s.sandboxRoutes()
	s.snapshotRoutes()
	s.historyRoutes()
	s.commandRoutes()
	s.outputRoutes()
	s.codeRoutes()
	s.fileRoutes()
	s.transferRoutes()
	s.templateRoutes()
	s.buildRoutes()
	s.volumeRoutes()
	s.networkRoutes()
	s.portRoutes()
	s.toolRoutes()
	s.turnRoutes()
	s.batchRoutes()
	s.gpuRoutes()
	s.usageRoutes()
	s.auditRoutes()
	s.accessRoutes()
	s.sessionRoutes()
	s.storageRoutes()
	s.serverRoutes()
	return s, mux
}

var jsonFormat = huma.Format{
	Marshal:   func(w io.Writer, v any) error { return json.NewEncoder(w).Encode(v) },
	Unmarshal: json.Unmarshal,
}

// reply is a JSON response.
type reply[T any] struct{ Body T }

// answer converts the result of a use case, if it succeeded.
func answer[From, To any](convert func(From) To) func(From, error) (*reply[To], error) {
	return func(result From, err error) (*reply[To], error) {
		if err != nil {
			return nil, err
		}
		return &reply[To]{Body: convert(result)}, nil
	}
}

func createdOrFound(created bool) int {
	if created {
		return http.StatusCreated
	}
	return http.StatusOK
}

// operation describes a route, given as "METHOD /path".
func operation(route, id, summary string) huma.Operation {
	method, path, _ := strings.Cut(route, " ")
	op := huma.Operation{
		Method: method, Path: path, OperationID: id, Summary: summary,
		// guard has read the body, within its own limits.
		MaxBodyBytes: -1, BodyReadTimeout: -1,
	}
	steps := strings.Split(path, "/")
	op.Tags = steps[2:3]
	if len(steps) > 4 && steps[2] != "volumes" && slices.Contains([]string{"commands", "code", "contexts", "files", "watches", "network", "ports", "snapshots", "turns", "gpu-leases"}, steps[4]) {
		op.Tags = steps[4:5]
	}
	return op
}

// handle adds a route whose request and response are JSON.
func handle[In, Out any](s *server, op huma.Operation, fn func(context.Context, *In) (*Out, error)) {
	huma.Register(s.api, op, func(ctx context.Context, in *In) (*Out, error) {
		out, err := fn(ctx, in)
		if err != nil {
			return nil, withHeaders(problemOf(ctx, err))
		}
		return out, nil
	})
	s.documentIdempotency(op)
}

// handleStream adds a route that writes its own response, of a media type. fn
// may return an error only before it has begun to.
func handleStream[In any](s *server, op huma.Operation, mediaType string, fn func(http.ResponseWriter, *http.Request, *In) error) {
	if op.Responses == nil {
		op.Responses = map[string]*huma.Response{"200": {Description: "OK", Content: map[string]*huma.MediaType{mediaType: {}}}}
	}
	op.Responses["default"] = s.jsonResponse("Error", problemType, reflect.TypeFor[problem]())
	huma.Register(s.api, op, func(_ context.Context, in *In) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(ctx huma.Context) {
			r, w := humago.Unwrap(ctx)
			w.Header().Set("Content-Type", mediaType)
			if err := fn(w, r, in); err != nil {
				writeProblem(w, r, err)
			}
		}}, nil
	})
	s.documentIdempotency(op)
}

func (s *server) jsonResponse(description, mediaType string, body reflect.Type) *huma.Response {
	schema := s.api.OpenAPI().Components.Schemas.Schema(body, true, "")
	return &huma.Response{Description: description, Content: map[string]*huma.MediaType{mediaType: {Schema: schema}}}
}

func (s *server) documentIdempotency(op huma.Operation) {
	item := s.api.OpenAPI().Paths[op.Path]
	mutations := map[string]*huma.Operation{
		http.MethodPost: item.Post, http.MethodPut: item.Put, http.MethodPatch: item.Patch, http.MethodDelete: item.Delete,
	}
	if added := mutations[op.Method]; added != nil {
		added.Parameters = append(added.Parameters, &huma.Param{
			Name: idempotencyHeader, In: "header", Schema: &huma.Schema{Type: huma.TypeString},
			Description: "Repeating a request under the same key within a day does its work once",
		})
	}
}

type (
	sizeSchema     struct{}
	durationSchema struct{}
)

func (sizeSchema) Schema(huma.Registry) *huma.Schema {
	return numberOrText(huma.TypeInteger, `Bytes. A request may also give text, such as "512m" or "1.5GiB".`)
}

func (durationSchema) Schema(huma.Registry) *huma.Schema {
	return numberOrText(huma.TypeNumber, `Seconds. A request may also give text, such as "90s" or "2d".`)
}

func numberOrText(number, description string) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{{Type: number, Description: description}, {Type: huma.TypeString}}}
}
