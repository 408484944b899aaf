// Package server puts the control plane together and runs it.
package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"time"

	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/host/driver/microvm"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image/debian"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// DefaultMaxTemplateSize bounds a template's image, and each archive of its build when that is unpacked.
const DefaultMaxTemplateSize = 20 << 30

// NoLimit as MaxSandboxes leaves it to the quotas and the scheduler, and spares the teams' creates from waiting for each other.
const NoLimit = database.NoLimit

// Config is everything that an operator can set.
type Config struct {
	Home, Cache string
	Version     string

	// Listen is empty for a free loopback port.
	Listen          string
	TLSCert, TLSKey string
	AllowPlaintext  bool
	// PublicURL is the origin at which browsers reach the server, if that is a proxy's.
	PublicURL string

	MaxSandboxes      int
	Reserve           int64
	PoolSize, PoolMax int
	StartTimeout      time.Duration
	Debian            debian.Source
	MaxTemplateSize   int64
	// Aliases has the template that each of some names stands for.
	Aliases map[string]string

	// DefaultIsolation is gVisor if empty.
	DefaultIsolation sandbox.Isolation
	MicroVM          microvm.Settings
	// MicroVMKernel is a file, or empty for Debian's.
	MicroVMKernel string

	// Storage is a folder or a URL, or empty for a folder in the home.
	Storage   string
	Snapshots snapshots.Settings
	// KeyChecks is how often teams' own keys are tried.
	KeyChecks time.Duration

	Network network.Settings
	// PortURL is what ports' URLs are subdomains of. It is empty for localhost.
	PortURL string
	// MasterKey is a file, or empty for that in the home.
	MasterKey    string
	OTLPEndpoint string

	// Harnesses is the text of a catalogue that is laid over the built-in one.
	Harnesses string
	Prices    metering.Prices
	// GPUs are the devices to lend.
	GPUs       []string
	GPUMaxTime time.Duration

	// Database is the URL of a PostgreSQL, or empty for SQLite in the home.
	Database string
	Cluster  Cluster
	// OperatorKey is the file of an API key to make an operator's, if the database has never had it.
	OperatorKey string

	// Launch, if set, is given the launcher, and returns the one to use.
	Launch func(launcher.Launcher) launcher.Launcher
	// Ready, if set, is told where the server is once it can be called.
	Ready func(paddock.Endpoint)
}

// Run serves until ctx ends or a caller shuts the server down. Only the latter pauses the sandboxes.
func Run(ctx context.Context, config Config) error {
	// Never touched, so it takes no memory. Without it a heap this small is collected in the middle of most resumes.
	defer runtime.KeepAlive(make([]byte, 16<<20))
	home, err := claimHome(config.Home)
	if err != nil {
		return err
	}
	defer home.release()
	listeners, err := listen(config, home.endpoint.URL)
	if err != nil {
		return err
	}
	defer listeners.close()
	asked := ctx
	ctx, end := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := func() { end(nil) }
	db, group, err := openDatabase(asked, config, func() { end(database.ErrFenced) })
	if err != nil {
		stop()
		return err
	}
	defer db.Close()
	defer group.Leave()

	services := &assembly{config: config, db: db, portURL: cmp.Or(config.PortURL, listeners.localhost())}
	defer services.wait()
	defer stop()
	services.Replicas = group
	starting := context.AfterFunc(asked, stop)
	if err := services.run(ctx); err != nil {
		return err
	}
	if group.Clustered() && starting() {
		defer context.AfterFunc(asked, func() {
			services.handOver()
			stop()
		})()
	}
	services.Stop = stop
	handler, err := services.handler(ctx)
	if err != nil {
		return err
	}
	endpoint, err := home.announce(ctx, listeners.localURL, services.Access, config.OperatorKey)
	if err != nil {
		return err
	}
	if config.Ready != nil {
		config.Ready(endpoint)
	}
	services.background.Go(func() { home.tend(ctx, stop) })
	slog.Info("serving", "url", cmp.Or(listeners.publicURL, listeners.localURL), "home", config.Home, "version", config.Version)
	err = serve(ctx, handler, listeners.all)
	if errors.Is(context.Cause(ctx), database.ErrFenced) {
		return database.ErrFenced
	}
	return err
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
