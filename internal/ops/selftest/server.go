package selftest

import (
	"context"
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/internal/host/gateway/upstream"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/server"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// serverConfig returns the temporary server's configuration. From the installation it takes only what is needed to
// build the template and start sandboxes, and it routes the test host names to the mock servers.
func (env *environment) serverConfig(installation server.Config) (server.Config, error) {
	config := server.Config{
		Home:             env.home,
		Cache:            installation.Cache,
		Version:          installation.Version,
		Debian:           installation.Debian,
		MaxSandboxes:     100,
		StartTimeout:     installation.StartTimeout,
		Network:          installation.Network,
		DefaultIsolation: installation.DefaultIsolation,
		MicroVM:          installation.MicroVM,
		MicroVMKernel:    installation.MicroVMKernel,
	}
	config.Cluster.Settings = installation.Cluster.Settings
	if installation.Cluster.Installation != "" {
		config.Cluster.Trial = &server.Installation{Storage: installation.Storage, MasterKey: installation.MasterKey}
	}
	// Some checks reach into a pod's directories, for which they need the server's launcher.
	config.WrapLauncher = func(chosen launcher.Launcher) launcher.Launcher {
		env.pods, _ = chosen.(launcher.Remote)
		return chosen
	}

	network := &config.Network
	network.Budget = netpolicy.DefaultBudget
	network.Mirrors = map[string]string{"pypi": "https://index.test/simple"}
	network.Upstream = upstream.Config{
		Roots: installation.Network.Upstream.Roots + env.world.Root,
		Proxy: installation.Network.Upstream.Proxy,
	}
	for _, text := range env.world.Overrides() {
		override, err := upstream.ParseOverride(text)
		if err != nil {
			return config, fmt.Errorf("route %s to a mock server: %w", text, err)
		}
		network.Upstream.Overrides = append(network.Upstream.Overrides, override)
	}
	return config, nil
}

// temporaryServer is a server that runs in this process.
type temporaryServer struct {
	client *paddock.Client
	cancel context.CancelFunc
	exited <-chan error
}

// startServer returns once the server is ready. Cancelling ctx does not stop the server, because only shutDown also
// stops its sandboxes.
func startServer(ctx context.Context, config server.Config) (*temporaryServer, error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	ready := make(chan paddock.Endpoint, 1)
	exited := make(chan error, 1)
	config.Ready = func(endpoint paddock.Endpoint) { ready <- endpoint }
	go func() { exited <- server.Run(ctx, config) }()

	select {
	case err := <-exited:
		cancel()
		if err == nil {
			err = errors.New("the temporary server exited before it was ready")
		}
		return nil, err
	case endpoint := <-ready:
		client, err := paddock.NewClient(paddock.Options{URL: endpoint.URL, APIKey: endpoint.APIKey})
		if err != nil {
			cancel()
			return nil, errors.Join(err, <-exited)
		}
		return &temporaryServer{client: client, cancel: cancel, exited: exited}, nil
	}
}

// shutDown stops the sandboxes and the server, even if ctx is cancelled.
func (s *temporaryServer) shutDown(ctx context.Context) error {
	_, err := s.client.ForceShutdown(context.WithoutCancel(ctx))
	s.cancel()
	return errors.Join(err, <-s.exited)
}
