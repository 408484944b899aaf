// Package router serves all the HTTP edges on one origin: the E2B-compatible API, exposed ports, the dashboard, and
// Paddock's own API with its MCP endpoint. It runs in the server.
package router

import (
	"net/http"
	"strings"

	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/server/api"
	"github.com/paddock-run/paddock/internal/server/dashboard"
	"github.com/paddock-run/paddock/internal/server/e2b"
	"github.com/paddock-run/paddock/internal/server/ingress"
	"github.com/paddock-run/paddock/internal/server/middleware"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
)

// Config is what the edges need besides the control plane.
type Config struct {
	Version string
	// PublicURL is the origin at which browsers reach the server, if that is a proxy's origin.
	PublicURL string
	// Metrics serves the server's metrics in Prometheus's format.
	Metrics http.Handler
	// Stop stops the server once the requests under way have been answered.
	Stop func()
}

// New returns the handler of every request. Each edge takes the requests that it recognizes and passes the rest on.
func New(services *control.Services, config Config) http.Handler {
	site := middleware.Site{PublicOrigin: config.PublicURL}
	portProxy := ingress.New(services.Ports)

	handler := api.New(apiServices(services, config, site))
	handler = dashboard.Wrap(site, handler)
	handler = portProxy.Wrap(handler)
	handler = e2b.New(e2b.Services{
		Auth:         services.Auth,
		Idempotency:  services.Idempotency,
		Log:          services.Log,
		ScopedTokens: services.ScopedTokens,
		Templates:    services.Templates,
		Sandboxes:    services.Sandboxes,
		Lifecycle:    services.Lifecycle,
		Guests:       services.Guests,
		Commands:     services.Commands,
		Cells:        services.Cells,
		Files:        services.Files,
		Snapshots:    services.Snapshots,
		Volumes:      services.Volumes,
		History:      services.History,
		Secrets:      services.Secrets,
		Ports:        services.Ports,
		Ingress:      portProxy,
	}, handler)
	return allowReclaiming(services.DB.Ballast(), handler)
}

func apiServices(services *control.Services, config Config, site middleware.Site) api.Services {
	return api.Services{
		Auth:        services.Auth,
		Idempotency: services.Idempotency,
		Templates:   services.Templates,
		Sandboxes:   services.Sandboxes,
		Lifecycle:   services.Lifecycle,
		Guests:      services.Guests,
		Commands:    services.Commands,
		Cells:       services.Cells,
		Files:       services.Files,
		Snapshots:   services.Snapshots,
		Volumes:     services.Volumes,
		History:     services.History,
		Undo:        services.Undo,
		Secrets:     services.Secrets,
		Ports:       services.Ports,
		Tools:       services.Tools,
		Log:         services.Log,
		Webhooks:    services.Webhooks,
		Agents:      services.Agents,
		Batches:     services.Batches,
		GPUs:        services.GPUs,
		Usage:       services.Usage,
		Replicas:    services.Replicas,
		Metrics:     config.Metrics,
		Version:     config.Version,
		Site:        site,
		Stop:        config.Stop,
	}
}

// allowReclaiming lets the requests that free disk space draw on the ballast when the disk is full. It wraps every
// edge, because a request records its idempotency key in the database before its use case runs.
func allowReclaiming(ballast *diskspace.Ballast, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path := strings.TrimSuffix(r.URL.Path, "/")
		if r.Method == http.MethodDelete || path == "/v1/storage/collect" || path == "/v1/server/shutdown" {
			done := ballast.Reclaiming()
			defer done()
		}
		next.ServeHTTP(w, r)
	})
}
