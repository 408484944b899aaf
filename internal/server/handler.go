package server

import (
	"context"
	"net/http"

	"github.com/paddock-run/paddock/internal/api"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/control/passes"
	"github.com/paddock-run/paddock/internal/e2b"
	"github.com/paddock-run/paddock/internal/ingress"
	"github.com/paddock-run/paddock/internal/web"
)

// handler has every edge, on one origin.
func (a *assembly) handler(ctx context.Context) (http.Handler, error) {
	key, err := a.ring.Keep(ctx, "pass key", keyring.NewSecret)
	a.Ports.Passes = &passes.Service{Store: a.db, Keys: a.Access, Key: key}
	a.Site.Public = a.config.PublicURL
	visits := ingress.New(a.Ports)
	edges := e2b.New(e2b.Services{
		Access: a.Access, Ledger: a.Ledger, Log: a.Log, Passes: a.Ports.Passes, Templates: a.Templates, Sandboxes: a.Sandboxes,
		Commands: a.Commands, Cells: a.Cells, Files: a.Files, Snapshots: a.Snapshots, Volumes: a.Volumes, History: a.History,
		Secrets: a.Secrets, Ports: a.Ports, Ingress: visits,
	}, visits.Before(web.Before(a.Site, api.New(a.Services))))
	return allowReclaiming(a.db.Ballast(), edges), err
}
