// Package server is the server process. It locks the home, opens the database, the bucket and the launcher, starts the
// control plane on them, and serves it over HTTP.
//
// Its sub-packages are the HTTP edges (api, e2b, mcp, ingress and dashboard), the router that puts them on one origin,
// their shared middleware, and telemetry.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/server/router"
	"github.com/paddock-run/paddock/internal/server/telemetry"
	"github.com/paddock-run/paddock/internal/storage/database"
)

const (
	// heapBallastSize is the size of an allocation that is never touched, and so takes no memory. Without it the heap is
	// so small that the garbage collector runs in the middle of most resumes.
	heapBallastSize = 16 << 20
	// shutdownGrace is how long a stopping server waits for the answers that are being written.
	shutdownGrace = time.Second
)

// server is one run of the server.
type server struct {
	config    Config
	home      *home
	listeners *listeners
	db        *database.DB
	replicas  *cluster.Group
	// stop ends the context in which everything runs.
	stop func()

	// telemetry and services are nil until they have started.
	telemetry  *telemetry.Telemetry
	services   *control.Services
	background sync.WaitGroup
}

// Run serves until ctx ends or a caller shuts the server down. A shutdown through the API pauses the sandboxes, whereas
// the end of ctx leaves them running for the next server.
func Run(ctx context.Context, config Config) error {
	defer runtime.KeepAlive(make([]byte, heapBallastSize))

	home, err := lockHome(config.Home)
	if err != nil {
		return err
	}
	defer home.unlock()

	listeners, err := listen(config, home.endpoint.URL)
	if err != nil {
		return err
	}
	defer listeners.close()
	config.PortURL = cmp.Or(config.PortURL, listeners.localhostURL())

	// The server has a context of its own, because a replica has work to do after ctx has ended.
	lifetime, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	db, replicas, err := openDatabase(ctx, config, func() { cancel(database.ErrFenced) })
	if err != nil {
		return err
	}
	defer db.Close()
	defer replicas.Leave()

	s := &server{
		config:    config,
		home:      home,
		listeners: listeners,
		db:        db,
		replicas:  replicas,
		stop:      func() { cancel(nil) },
	}
	defer s.close()

	// The end of ctx stops the server at once, except that a replica which has started hands its work over first.
	cancelAbruptStop := context.AfterFunc(ctx, s.stop)
	if err := s.startControlPlane(lifetime); err != nil {
		return err
	}
	if replicas.Clustered() && cancelAbruptStop() {
		cancelHandover := context.AfterFunc(ctx, s.handOverAndStop)
		defer cancelHandover()
	}
	return s.serve(lifetime)
}

// startControlPlane opens what the control plane depends on, and starts it.
func (s *server) startControlPlane(ctx context.Context) error {
	config := s.config

	// The master key is checked first, so that nothing is written with the wrong key.
	ring, err := keyring.Load(ctx, s.db, cmp.Or(config.MasterKey, filepath.Join(config.Home, "master.key")))
	if err != nil {
		return err
	}
	telemetryConfig := telemetry.Config{Endpoint: config.OTLPEndpoint, Version: config.Version}
	s.telemetry, err = telemetry.Open(ctx, telemetryConfig, s.countSandboxes)
	if err != nil {
		return fmt.Errorf("start telemetry: %w", err)
	}

	host, err := config.NewLauncher(config.Home)
	if err != nil {
		return err
	}
	builtIns, harnesses, err := config.LoadBuiltIns()
	if err != nil {
		return err
	}
	launchers := launchers{host: host}
	if config.Cluster.Installation != "" {
		launchers.pods, err = openPods(ctx, config, s.replicas.ID, host, builtIns)
		if err != nil {
			return err
		}
		s.background.Go(func() { pinRuntime(ctx, host) })
	}
	launcher := launchers.active()
	if config.WrapLauncher != nil {
		launcher = config.WrapLauncher(launcher)
	}

	bucket, err := openBucket(ctx, cmp.Or(config.Storage, filepath.Join(config.Home, "store")))
	if err != nil {
		return err
	}

	s.services, err = control.Start(ctx, control.Config{
		Settings:     config.Settings,
		Home:         config.Home,
		DB:           s.db,
		Replicas:     s.replicas,
		Keyring:      ring,
		Bucket:       bucket,
		BucketName:   cmp.Or(config.Storage, "in the home"),
		Launcher:     launcher,
		Host:         host,
		BuiltIns:     builtIns,
		Catalog:      harnesses,
		SetCallbacks: launchers.setCallbacks,
		ForgetImage:  launchers.forgetImage,
		Observer:     s.telemetry,
	})
	return err
}

// countSandboxes returns the number of sandboxes in each state. The usual states are present even when they are empty,
// so that their metrics fall to zero instead of vanishing.
func (s *server) countSandboxes(ctx context.Context) (map[string]int64, error) {
	counts := map[string]int64{"starting": 0, "running": 0, "paused": 0}
	found, err := s.db.CountSandboxes(ctx)
	maps.Copy(counts, found)
	return counts, err
}

// serve announces the server to its clients, and answers them until ctx ends.
func (s *server) serve(ctx context.Context) error {
	config := s.config
	handler := router.New(s.services, router.Config{
		Version:   config.Version,
		PublicURL: config.PublicURL,
		Metrics:   s.telemetry.Metrics,
		Stop:      s.stop,
	})

	endpoint, err := s.home.announce(ctx, s.listeners.localURL, s.services.Auth, config.OperatorKey)
	if err != nil {
		return err
	}
	if config.Ready != nil {
		config.Ready(endpoint)
	}
	s.background.Go(func() { s.home.maintain(ctx, s.stop) })

	url := cmp.Or(s.listeners.publicURL, s.listeners.localURL)
	slog.Info("serving", "url", url, "home", config.Home, "version", config.Version)
	err = serveHTTP(ctx, handler, s.listeners.all)
	if errors.Is(context.Cause(ctx), database.ErrFenced) {
		return database.ErrFenced
	}
	return err
}

// handOverAndStop stores the captures that only this replica has, and then stops the server.
func (s *server) handOverAndStop() {
	defer s.stop()
	ctx, cancel := context.WithTimeout(context.Background(), replicaTimeout)
	defer cancel()
	if err := s.services.Snapshots.FinalizeAll(ctx, ""); err != nil {
		slog.Warn("cannot store the files of some forks", "error", err)
	}
}

// close stops the server, and returns when its work has finished and the last telemetry has been exported.
func (s *server) close() {
	s.stop()
	s.background.Wait()
	if s.services != nil {
		s.services.Stop()
	}
	if s.telemetry != nil {
		_ = s.telemetry.Close() // telemetry logs its own export errors
	}
}

func serveHTTP(ctx context.Context, handler http.Handler, listeners []net.Listener) error {
	httpServer := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		// Requests are cancelled when the server stops. Clients retry their calls and resume their streams.
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
	defer httpServer.Close()

	failed := make(chan error, len(listeners))
	for _, listener := range listeners {
		go func() { failed <- httpServer.Serve(listener) }()
	}
	select {
	case err := <-failed:
		return fmt.Errorf("serve HTTP: %w", err)
	case <-ctx.Done():
	}

	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	err := httpServer.Shutdown(grace)
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("shut down the HTTP server: %w", err)
	}
	return nil
}
