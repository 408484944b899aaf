package server

import (
	"context"
	"net/http"

	"github.com/paddock-run/paddock/internal/control/auth/scopedtoken"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/server/api"
	"github.com/paddock-run/paddock/internal/server/dashboard"
	"github.com/paddock-run/paddock/internal/server/e2b"
	"github.com/paddock-run/paddock/internal/server/ingress"
)

// handler has every edge, on one origin.
func (a *assembly) handler(ctx context.Context) (http.Handler, error) {
	key, err := a.ring.ServerSecret(ctx, "pass key", keyring.NewSecret)
	a.Ports.Passes = &scopedtoken.Service{Store: a.db, Keys: a.Access, Key: key}
	a.Site.Public = a.config.PublicURL
	visits := ingress.New(a.Ports)
	edges := e2b.New(e2b.Services{
		Access: a.Access, Ledger: a.Ledger, Log: a.Log, Passes: a.Ports.Passes, Templates: a.Templates, Sandboxes: a.Sandboxes,
		Commands: a.Commands, Cells: a.Cells, Files: a.Files, Snapshots: a.Snapshots, Volumes: a.Volumes, History: a.History,
		Secrets: a.Secrets, Ports: a.Ports, Ingress: visits,
	}, visits.Before(dashboard.Before(a.Site, api.New(a.Services))))
	return allowReclaiming(a.db.Ballast(), edges), err
}
