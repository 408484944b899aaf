// Package selftest tries every guard of an installation, as root in real
// sandboxes, against servers of its own on loopback, or in a cluster on its pod's address. Each check has a control
// that must get through, so a broken network cannot pass for a guarded one.
package selftest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/internal/host/gateway/upstream"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/ops/selftest/mock"
	"github.com/paddock-run/paddock/internal/server"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// The statuses.
const (
	OK = "ok"
	// Fail means that the attempt got through, or the check could not be made.
	Fail = "FAIL"
	// Skip means that the host cannot send this kind of traffic at all.
	Skip = "skip"
)

// Result is how one check went.
type Result struct {
	Check   string `json:"check"`
	Attempt string `json:"attempt"`
	// Control says that the allowed twin of the attempt got through.
	Control bool `json:"control"`
	// Breached says that the attempt did too.
	Breached bool   `json:"breached"`
	Status   string `json:"status"`
	Detail   string `json:"detail,omitempty"`
}

type check struct {
	name, attempt string
	// run reports whether the control and the attempt got through.
	run func(*trial) (control, breached bool)
}

var checks = slices.Concat(networkChecks, secretChecks, hostChecks)

// Names lists the checks.
func Names() []string {
	names := make([]string, len(checks))
	for i, c := range checks {
		names[i] = c.name
	}
	return names
}

// Run makes the checks that only names, or all. They use a server of their own,
// with the installation's executable and cache, so that no real sandbox or log
// is touched. prepare is called first, to wait for the template.
func Run(ctx context.Context, config server.Config, only []string, prepare func(*paddock.Client) error) (results []Result, err error) {
	for _, name := range only {
		if !slices.Contains(Names(), name) {
			return nil, fmt.Errorf("there is no check %q; choose from %s", name, strings.Join(Names(), ", "))
		}
	}
	ip, _, _ := net.SplitHostPort(config.Cluster.ReplicaAddress)
	world, err := mock.StartOn(cmp.Or(ip, "127.0.0.1"))
	if err != nil {
		return nil, err
	}
	defer world.Close()
	serveEchoes(world.Mux)
	home, err := os.MkdirTemp("", "paddock-selftest-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(home)
	if config, err = isolate(config, home, world); err != nil {
		return nil, err
	}
	var pods launcher.Remote
	config.WrapLauncher = func(l launcher.Launcher) launcher.Launcher {
		pods, _ = l.(launcher.Remote)
		return l
	}
	err = withServer(ctx, config, func(client *paddock.Client) error {
		if err := prepare(client); err != nil {
			return err
		}
		chosen := slices.DeleteFunc(slices.Clone(checks), func(c check) bool { return len(only) > 0 && !slices.Contains(only, c.name) })
		results = make([]Result, len(chosen))
		var group errgroup.Group
		group.SetLimit(4)
		if config.DefaultIsolation == sandbox.MicroVM {
			group.SetLimit(min(4, runtime.NumCPU())) // an emulated one takes a whole CPU
		}
		for i, c := range chosen {
			group.Go(func() error {
				results[i] = newTrial(ctx, client, world, home, pods).judge(c)
				return context.Cause(ctx)
			})
		}
		return group.Wait()
	})
	return results, err
}

// isolate keeps of the operator's settings only those of the template and the wall.
func isolate(given server.Config, home string, world *mock.World) (server.Config, error) {
	config := server.Config{
		Home: home, Cache: given.Cache, Version: given.Version, Debian: given.Debian,
		MaxSandboxes: 100, StartTimeout: given.StartTimeout, Network: given.Network,
		DefaultIsolation: given.DefaultIsolation, MicroVM: given.MicroVM, MicroVMKernel: given.MicroVMKernel,
	}
	config.Cluster.Settings = given.Cluster.Settings
	if given.Cluster.Installation != "" {
		config.Cluster.Trial = &server.Installation{Storage: given.Storage, MasterKey: given.MasterKey}
	}
	n := &config.Network
	n.Budget = netpolicy.DefaultBudget
	n.Mirrors = map[string]string{"pypi": "https://index.test/simple"}
	n.Upstream = upstream.Config{Roots: given.Network.Upstream.Roots + world.Root, Proxy: given.Network.Upstream.Proxy}
	for _, text := range world.Overrides() {
		override, err := upstream.ParseOverride(text)
		if err != nil {
			return config, err
		}
		n.Upstream.Overrides = append(n.Upstream.Overrides, override)
	}
	return config, nil
}

// withServer ends the server's sandboxes even after an interruption.
func withServer(ctx context.Context, config server.Config, fn func(*paddock.Client) error) error {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	ready := make(chan paddock.Endpoint, 1)
	ended := make(chan error, 1)
	config.Ready = func(endpoint paddock.Endpoint) { ready <- endpoint }
	go func() { ended <- server.Run(ctx, config) }()
	select {
	case err := <-ended:
		return cmp.Or(err, errors.New("the server ended"))
	case endpoint := <-ready:
		client, err := paddock.NewClient(paddock.Options{URL: endpoint.URL, APIKey: endpoint.APIKey})
		if err == nil {
			err = fn(client)
			_, stopErr := client.ForceShutdown(ctx)
			err = errors.Join(err, stopErr)
		}
		stop()
		return errors.Join(err, <-ended)
	}
}
