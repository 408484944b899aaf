// Package server puts the control plane together and runs it.
package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/api"
	"github.com/paddock-run/paddock/internal/bundle"
	"github.com/paddock-run/paddock/internal/control/access"
	"github.com/paddock-run/paddock/internal/control/commands"
	"github.com/paddock-run/paddock/internal/control/files"
	"github.com/paddock-run/paddock/internal/control/once"
	"github.com/paddock-run/paddock/internal/control/pools"
	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/templates"
	"github.com/paddock-run/paddock/internal/launch/local"
	"github.com/paddock-run/paddock/internal/store"
	"github.com/paddock-run/paddock/internal/template"
	"github.com/paddock-run/paddock/internal/template/debian"
	builtin "github.com/paddock-run/paddock/templates"
)

// Config is everything that an operator can set.
type Config struct {
	Home, Cache string
	Version     string

	// Listen is empty for a free loopback port.
	Listen          string
	TLSCert, TLSKey string
	AllowPlaintext  bool

	MaxSandboxes      int
	Reserve           int64
	PoolSize, PoolMax int
	StartTimeout      time.Duration
	Debian            debian.Source
}

// Run serves until ctx ends or a caller shuts the server down. Only the latter ends the sandboxes.
func Run(ctx context.Context, config Config) error {
	home, err := claimHome(config.Home)
	if err != nil {
		return err
	}
	defer home.release()
	listeners, err := listen(config, home.previous.URL)
	if err != nil {
		return err
	}
	defer listeners.close()
	db, err := store.OpenSQLite(ctx, filepath.Join(config.Home, "paddock.db"))
	if err != nil {
		return err
	}
	defer db.Close()

	ctx, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	services, err := assemble(ctx, config, db, &background)
	if err != nil {
		return err
	}
	services.Stop = stop
	if err := home.announce(ctx, listeners.localURL, services.Access); err != nil {
		return err
	}
	background.Go(func() { home.stopIfDeleted(ctx, stop) })
	slog.Info("serving", "url", cmp.Or(listeners.publicURL, listeners.localURL), "home", config.Home, "version", config.Version)
	return serve(ctx, api.New(services), listeners.all)
}

func assemble(ctx context.Context, config Config, db *store.Store, background *sync.WaitGroup) (api.Services, error) {
	services := api.Services{Access: &access.Service{Store: db}, Ledger: &once.Ledger{Store: db}, Version: config.Version}
	runtime, err := bundle.Unpack(config.Cache)
	if err != nil {
		return services, err
	}
	launcher, err := local.New(local.Options{Dir: config.Home, Cache: config.Cache, Runtime: runtime, Reserve: config.Reserve})
	if err != nil {
		return services, err
	}
	fleet := runners.New(launcher, config.StartTimeout)
	services.Templates, err = templates.New(ctx, builtin.Sources, template.Cache{Dir: config.Cache}, fleet, config.Debian)
	if err != nil {
		return services, err
	}
	spares := pools.New(fleet, config.PoolSize, config.PoolMax)
	services.Sandboxes, err = sandboxes.Open(ctx, sandboxes.Config{
		Store: db, Templates: services.Templates, Fleet: fleet, Pools: spares, MaxSandboxes: config.MaxSandboxes,
	})
	if err != nil {
		return services, err
	}
	background.Go(func() {
		spares.Run(ctx)
		services.Sandboxes.Wait()
		services.Templates.Wait()
	})
	services.Commands = &commands.Service{Sandboxes: services.Sandboxes}
	services.Files = &files.Service{Sandboxes: services.Sandboxes}
	return services, nil
}

func serve(ctx context.Context, handler http.Handler, listeners []net.Listener) error {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		// Calls end with the server. Their clients retry, and streams resume.
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
	defer server.Close()
	failed := make(chan error, len(listeners))
	for _, listener := range listeners {
		go func() { failed <- server.Serve(listener) }()
	}
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if err := server.Shutdown(grace); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}
