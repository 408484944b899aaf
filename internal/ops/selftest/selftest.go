// Package selftest tests an installation's security controls, for `paddock selftest`. It runs in the CLI's process.
//
// Each check acts as root in a real sandbox and makes two tries against mock servers: an attempt, which must be
// blocked, and a control, which is similar but allowed and must get through. The control keeps a broken network from
// passing for a secure one. The mock servers listen on loopback, or in a cluster on the pod's own address.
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

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/ops/selftest/mock"
	"github.com/paddock-run/paddock/internal/server"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// The statuses of a Result.
const (
	OK = "ok"
	// Fail means that the attempt got through, or that the check could not be carried out.
	Fail = "FAIL"
	// Skip means that the host cannot send this kind of traffic at all.
	Skip = "skip"
)

const maxConcurrentChecks = 4

// Result is the outcome of one check.
type Result struct {
	Check string `json:"check"`
	// Attempt describes what the check tried to do.
	Attempt string `json:"attempt"`
	// Control is true if the control got through, and Breached if the attempt did.
	Control  bool   `json:"control"`
	Breached bool   `json:"breached"`
	Status   string `json:"status"`
	Detail   string `json:"detail,omitempty"`
}

type check struct {
	name    string
	attempt string
	run     func(*trial) outcome
}

// outcome says which of a check's two tries got through.
type outcome struct{ control, breached bool }

var checks = slices.Concat(networkChecks, secretChecks, hostChecks)

// Names returns the name of every check.
func Names() []string {
	names := make([]string, len(checks))
	for i, c := range checks {
		names[i] = c.name
	}
	return names
}

// environment is what all the checks of one run share.
type environment struct {
	world *mock.World
	// home is the temporary server's home directory.
	home string
	// pods is nil unless the sandboxes run in a cluster.
	pods launcher.Remote
}

// Run runs the named checks, or every check if names is empty. It starts a temporary server from the installation's
// executable and cache, so no real sandbox or audit log is touched. It calls prepare before the first check, so that
// the caller can wait for the template.
func Run(
	ctx context.Context, installation server.Config, names []string, prepare func(*paddock.Client) error,
) ([]Result, error) {
	selected, err := selectChecks(names)
	if err != nil {
		return nil, err
	}

	podIP, _, _ := net.SplitHostPort(installation.Cluster.ReplicaAddress) // empty on a single host
	world, err := mock.StartOn(cmp.Or(podIP, "127.0.0.1"))
	if err != nil {
		return nil, err
	}
	defer world.Close()
	addMockRoutes(world.Mux)

	home, err := os.MkdirTemp("", "paddock-selftest-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(home)

	env := &environment{world: world, home: home}
	config, err := env.serverConfig(installation)
	if err != nil {
		return nil, err
	}
	temporary, err := startServer(ctx, config)
	if err != nil {
		return nil, err
	}

	var results []Result
	err = prepare(temporary.client)
	if err == nil {
		results, err = env.runChecks(ctx, temporary.client, selected, concurrencyFor(config.DefaultIsolation))
	}
	return results, errors.Join(err, temporary.shutDown(ctx))
}

func selectChecks(names []string) ([]check, error) {
	if len(names) == 0 {
		return checks, nil
	}
	for _, name := range names {
		if !slices.Contains(Names(), name) {
			return nil, fmt.Errorf("there is no check %q; choose from %s", name, strings.Join(Names(), ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(checks), func(c check) bool { return !slices.Contains(names, c.name) }), nil
}

func concurrencyFor(isolation sandbox.Isolation) int {
	if isolation == sandbox.MicroVM {
		return min(maxConcurrentChecks, runtime.NumCPU()) // an emulated microVM takes a whole CPU
	}
	return maxConcurrentChecks
}

func (env *environment) runChecks(
	ctx context.Context, client *paddock.Client, selected []check, concurrency int,
) ([]Result, error) {
	results := make([]Result, len(selected))
	var group errgroup.Group
	group.SetLimit(concurrency)
	for i, c := range selected {
		group.Go(func() error {
			results[i] = newTrial(ctx, env, client).run(c)
			return nil
		})
	}
	_ = group.Wait() // failures are in the results
	return results, context.Cause(ctx)
}
