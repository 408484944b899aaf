package controltest

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
)

// An Option changes how New sets up a plane.
type Option func(*options)

type options struct {
	configure []func(*control.Config)
	onStart   []func(context.Context, *control.Services)
	programs  map[string]Program
	harnesses string
	web       http.Handler
}

func newOptions(opts []Option) *options {
	o := &options{programs: builtInPrograms()}
	for _, apply := range opts {
		apply(o)
	}
	return o
}

// defaultSettings are those of a real server, but without warm pools and automatic checkpoints.
func defaultSettings() control.Settings {
	schedule, _ := snapshot.ParseSchedule(snapshot.DefaultSchedule) // the default is valid
	return control.Settings{
		MaxSandboxes: 100,
		StartTimeout: time.Minute,
		Snapshots:    snapshots.Settings{Schedule: schedule, CheckpointCache: 8 << 30},
		Network:      network.Settings{Budget: netpolicy.DefaultBudget, CertificateLifetime: 24 * time.Hour},
		PortURL:      "http://localhost",
	}
}

// WithConfig changes the control plane's configuration, such as its limits, prices or GPUs, at each start of a server.
//
// Webhooks are sent over real connections. A test of them must allow a loopback server in Network.Upstream, and cannot
// use synctest.
func WithConfig(change func(*control.Config)) Option {
	return func(o *options) { o.configure = append(o.configure, change) }
}

// WithProgram installs a program in every guest, or replaces a built-in program. Replacing "sh" intercepts all scripts.
// [CodingAgent] makes a program that plays a coding agent.
func WithProgram(name string, program Program) Option {
	return func(o *options) { o.programs[name] = program }
}

// WithHarnesses adds the entries of a catalog, in YAML, to the built-in catalog.
func WithHarnesses(catalog string) Option {
	return func(o *options) { o.harnesses = catalog }
}

// WithWeb answers the server's own requests during template builds, which are image pulls and the downloads of ADD,
// whatever their host. Without it, such requests fail.
func WithWeb(handler http.Handler) Option {
	return func(o *options) { o.web = handler }
}

// OnStart calls a hook after each start of a server. The context ends when that server stops.
func OnStart(hook func(context.Context, *control.Services)) Option {
	return func(o *options) { o.onStart = append(o.onStart, hook) }
}

// handlerTransport answers requests from a handler, without a network.
type handlerTransport struct{ handler http.Handler }

func (t handlerTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if t.handler == nil {
		return nil, fmt.Errorf("cannot reach %s: the test has no network", req.URL.Host)
	}
	recorder := httptest.NewRecorder()
	t.handler.ServeHTTP(recorder, req)
	res := recorder.Result()
	res.Request = req
	return res, nil
}
