// Package controltest runs a whole control plane inside a test. It needs no root, network, sandbox or built runtime.
//
// The services, SQLite, the chunk store and the volumes are real, in a temporary directory. Only the launcher is fake:
// its runners live in the test's process, and serve a fake [Guest] over the real wire protocols on in-memory
// connections. So a plane also works inside [testing/synctest], where a test can let hours pass in an instant.
//
//	plane := controltest.New(t)
//	box := plane.Create(lifecycle.Request{})
//	stdout := plane.Run(box.ID, "echo hello > greeting; cat greeting")
//	snapshot, err := plane.Lifecycle.Snapshot(ctx, plane.Target(box.ID), lifecycle.SnapshotRequest{})
//
// [Program] describes the commands that a guest can run, and [Faults] makes single steps fail. Package servertest puts
// the HTTP handlers in front of a plane.
//
// This package imports every service, so a service's tests that use it must be in an external package, such as
// files_test.
package controltest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

const databaseFile = "paddock.db"

// Plane is a control plane and the host that it runs on. Its methods fail the test instead of returning errors.
type Plane struct {
	// Services are those of the server that is running. Start replaces them.
	*control.Services

	// Home is the server's state directory. The bucket is in its subdirectory "store".
	Home   string
	Host   *Host
	Faults *Faults
	// Caller is an operator's API key in the default team, with every scope. Secret is the text of that key.
	Caller *apikey.Key
	Secret string

	t       testing.TB
	options *options
	running bool
}

// New starts a control plane, which stops when the test ends. The built-in templates are ready, and all have the same
// small image: the users root and user, their homes, and /tmp.
func New(t testing.TB, opts ...Option) *Plane {
	t.Helper()
	t.Cleanup(outlastClosingConnections)
	seed, err := loadSeed()
	require.NoError(t, err)
	home, err := newHome()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(home)) })
	require.NoError(t, seed.copyTo(home))

	p := newPlane(home, opts...)
	p.t = t
	t.Cleanup(func() { require.NoError(t, p.close()) })
	p.Start()
	require.NoError(t, p.createCaller(t.Context()))
	return p
}

// outlastClosingConnections lets a second pass under synctest. Package net/http sleeps for half a second before it
// closes a connection whose request was cut short, and synctest fails a test that ends while a goroutine is asleep.
func outlastClosingConnections() {
	// The fake clock starts in the year 2000.
	if underSynctest := time.Now().Year() < 2020; underSynctest {
		time.Sleep(time.Second)
	}
}

func newPlane(home string, opts ...Option) *Plane {
	options := newOptions(opts)
	faults := &Faults{}
	return &Plane{Home: home, Host: newHost(home, faults, options.programs), Faults: faults, options: options}
}

// Start starts a server on what the last server left. New has already called it once.
func (p *Plane) Start() {
	p.t.Helper()
	require.False(p.t, p.running, "a server is already running")
	require.NoError(p.t, p.start())
}

// Stop stops the server as a signal does. The runners keep running.
func (p *Plane) Stop() {
	p.t.Helper()
	require.NoError(p.t, p.stop())
}

// Restart stops the server and starts a new one.
func (p *Plane) Restart() {
	p.t.Helper()
	p.Stop()
	p.Start()
}

func (p *Plane) start() error {
	ctx, cancel := context.WithCancel(context.Background())
	p.Faults.attach(cancel)
	db, err := database.OpenSQLite(ctx, filepath.Join(p.Home, databaseFile))
	if err != nil {
		return fmt.Errorf("open the database: %w", err)
	}
	services, err := p.startServices(ctx, db)
	if err != nil {
		return errors.Join(err, db.Close())
	}

	p.Services = services
	p.running = true
	for _, hook := range p.options.onStart {
		hook(ctx, services)
	}
	return nil
}

func (p *Plane) startServices(ctx context.Context, db *database.DB) (*control.Services, error) {
	ring, err := keyring.Load(ctx, db, filepath.Join(p.Home, "master.key"))
	if err != nil {
		return nil, fmt.Errorf("load the master key: %w", err)
	}
	builtIns, harnesses, err := loadBuiltIns(p.Home, p.options.harnesses)
	if err != nil {
		return nil, err
	}

	config := control.Config{
		Settings:       defaultSettings(),
		Home:           p.Home,
		DB:             db,
		LifecycleDB:    faultyDB{DB: db, faults: p.Faults},
		Replicas:       &cluster.Group{},
		Keyring:        ring,
		Bucket:         faultyBucket{Bucket: blob.Directory(filepath.Join(p.Home, "store")), faults: p.Faults},
		BucketName:     "in the home",
		Launcher:       p.Host,
		Host:           p.Host,
		BuiltIns:       builtIns,
		Catalog:        harnesses,
		SetCallbacks:   p.Host.setCallbacks,
		BuildTransport: handlerTransport{p.options.web},
	}
	for _, change := range p.options.configure {
		change(&config)
	}
	return control.Start(ctx, config)
}

func (p *Plane) stop() error {
	if !p.running {
		return nil
	}
	p.running = false
	p.Faults.stopServer()
	p.Services.Stop()
	return p.DB.Close()
}

func (p *Plane) close() error {
	defer p.Host.close()
	return p.stop()
}

func (p *Plane) createCaller(ctx context.Context) error {
	p.Secret = apikey.NewSecret()
	if err := p.Auth.Bootstrap(ctx, "test", p.Secret); err != nil {
		return fmt.Errorf("create the caller's key: %w", err)
	}
	caller, err := p.Auth.Authenticate(ctx, p.Secret)
	if err != nil {
		return fmt.Errorf("check the caller's key: %w", err)
	}
	p.Caller = caller
	return nil
}

// Target names a sandbox, by ID or name, for a call that Caller makes.
func (p *Plane) Target(ref string) sandboxes.Target {
	return sandboxes.Target{Caller: p.Caller, Ref: ref}
}

// Create creates a sandbox as Caller, and returns it once it is running.
func (p *Plane) Create(req lifecycle.Request) *sandbox.Sandbox {
	p.t.Helper()
	box, _, err := p.Lifecycle.Create(p.t.Context(), p.Caller, req)
	require.NoError(p.t, err)
	return box
}

// Run runs a script in a sandbox as Caller, and returns its standard output. The script must succeed.
func (p *Plane) Run(ref, script string) string {
	p.t.Helper()
	const maxOutput = 1 << 20
	result, err := p.Commands.Start(p.t.Context(), p.Target(ref), &guestpb.StartRequest{Script: script}, true, maxOutput)
	require.NoError(p.t, err)
	require.Zero(p.t, result.GetCommand().GetExit().GetCode(), "%s: %s", script, result.GetStderr())
	return string(result.GetStdout())
}

// Runner returns the runner that a running sandbox of any team has now. A resume or a rewind replaces it.
func (p *Plane) Runner(sandboxID string) *Runner {
	p.t.Helper()
	runner := p.Host.runnerOf(sandboxID)
	require.NotNil(p.t, runner, "the sandbox %s has no runner", sandboxID)
	return runner
}

// Guest returns the inside of a running sandbox, for a test to read or change without the control plane's knowledge.
func (p *Plane) Guest(sandboxID string) *Guest {
	p.t.Helper()
	return p.Runner(sandboxID).Guest()
}
