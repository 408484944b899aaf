package runner

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/host/gateway"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

const fakeRuntime = "fake runtime"

var (
	owner     = &runnerpb.Owner{Sandbox: "sandbox", Epoch: 2}
	resources = sandbox.Resources{CPUs: 1, Memory: 1 << 30, Disk: 1 << 30, Processes: 100}
)

// fixture is a runner over a fake driver. It is for use inside a synctest bubble.
type fixture struct {
	*Runner

	t    *testing.T
	fake *fakeDriver
}

// newFixture returns a runner that has not been started. The options may change its configuration.
func newFixture(t *testing.T, options ...func(*Config)) *fixture {
	t.Helper()
	fake := &fakeDriver{t: t, hooks: map[string]func(context.Context) error{}}
	fake.state.capability = guestapi.Capability
	config := Config{
		Driver:     fake,
		Backend:    sandbox.BackendGVisor,
		Dir:        t.TempDir(),
		WarmDir:    t.TempDir(),
		CaptureDir: t.TempDir(),
	}
	for _, option := range options {
		option(&config)
	}

	runner, err := newRunner(config)
	require.NoError(t, err)
	runner.newNetwork = func(link guestnet.Conn, _ gateway.Router) (guestNetwork, error) {
		return link.(*fakeLink).network, nil //nolint:errcheck // A fakeGuest has no other kind of link.
	}
	return &fixture{Runner: runner, t: t, fake: fake}
}

// newClaimedFixture returns a runner that has booted and belongs to owner. Its log of calls is empty.
func newClaimedFixture(t *testing.T, options ...func(*Config)) *fixture {
	t.Helper()
	f := newFixture(t, options...)
	f.startAndClaim()
	return f
}

func newStartRequest() *runnerpb.StartRequest {
	template := &runnerpb.Template{Digest: "digest", Env: map[string]string{"A": "template", "B": "template"}}
	return &runnerpb.StartRequest{Template: template, Shape: ResourcesToProto(resources)}
}

func (f *fixture) startAndClaim() {
	f.t.Helper()
	req := newStartRequest()
	req.Build = true
	_, err := f.Start(f.t.Context(), req)
	require.NoError(f.t, err)
	_, err = f.Claim(f.t.Context(), &runnerpb.ClaimRequest{Owner: owner})
	require.NoError(f.t, err)
	f.takeCalls()
}

// takeCalls waits until the runner has nothing left to do, and returns and clears the log of calls.
func (f *fixture) takeCalls() []string {
	synctest.Wait()
	f.fake.mu.Lock()
	defer f.fake.mu.Unlock()
	calls := f.fake.calls
	f.fake.calls = nil
	return calls
}

func (f *fixture) awaitExit() *runnerpb.WaitResponse {
	f.t.Helper()
	res, err := f.Wait(f.t.Context(), &emptypb.Empty{})
	require.NoError(f.t, err)
	return res
}

func requireCode(t *testing.T, code errdefs.Code, err error) {
	t.Helper()
	require.True(t, errdefs.Is(err, code), "got %v, want the code %s", err, code)
}

// fakeDriver starts guests that exist only in memory. It logs the calls to itself, its guests and their agents.
type fakeDriver struct {
	t *testing.T

	mu    sync.Mutex
	calls []string
	// hooks run during the call of the same name, and decide its result.
	hooks map[string]func(context.Context) error
	state guestState
}

// guestState is what the fake guests report, and what they have been told.
type guestState struct {
	capability     uint32
	ownKernel      bool
	filesUnchanged bool
	memory         driver.Memory
	memoryErr      error
	load           driver.Load
	stats          *guestpb.StatsResponse
	startExitCode  int32
	// activity and diskUsage make the guest a driver.ActivityNotifier or a driver.DiskGuard.
	activity  chan struct{}
	diskUsage *driver.DiskUsage

	memoryPolls int
	settings    *guestpb.Settings
	diskLimit   guestapi.DiskLimit
}

func (d *fakeDriver) update(change func(*guestState)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(&d.state)
}

func (d *fakeDriver) current() guestState {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.state
}

// on sets the hook for a call. A nil hook lets the call succeed.
func (d *fakeDriver) on(name string, hook func(context.Context) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hooks[name] = hook
}

func failWith(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

// hang is a hook that blocks until the test ends, like a guest that has stopped answering.
func (d *fakeDriver) hang(context.Context) error {
	<-d.t.Context().Done()
	return d.t.Context().Err()
}

func (d *fakeDriver) call(ctx context.Context, name string) error {
	d.mu.Lock()
	d.calls = append(d.calls, name)
	hook := d.hooks[name]
	d.mu.Unlock()

	if hook == nil {
		return nil
	}
	return hook(ctx)
}

func (*fakeDriver) Runtime() string { return fakeRuntime }

func (d *fakeDriver) Boot(ctx context.Context, _ driver.Spec) (driver.Guest, error) {
	return d.startGuest(ctx, "boot")
}

func (d *fakeDriver) Restore(ctx context.Context, _ driver.Spec, _ string) (driver.Guest, error) {
	return d.startGuest(ctx, "restore")
}

func (d *fakeDriver) Prepare(driver.Spec) (driver.Prepared, error) {
	return fakePrepared{d}, d.call(context.Background(), "prepare")
}

type fakePrepared struct{ driver *fakeDriver }

func (p fakePrepared) Restore(ctx context.Context, _ string) (driver.Guest, error) {
	return p.driver.startGuest(ctx, "restore prepared")
}

func (p fakePrepared) Stop() { _ = p.driver.call(context.Background(), "stop prepared") }

func (d *fakeDriver) startGuest(ctx context.Context, how string) (driver.Guest, error) {
	if err := d.call(ctx, how); err != nil {
		return nil, err
	}
	guest := &fakeGuest{driver: d, network: serveInMemory(d.agentHandler()), done: make(chan struct{})}
	d.t.Cleanup(guest.Stop)

	state := d.current()
	switch {
	case state.activity != nil:
		return notifyingGuest{guest}, nil
	case state.diskUsage != nil:
		return diskGuardGuest{guest}, nil
	}
	return guest, nil
}

type fakeGuest struct {
	driver   *fakeDriver
	network  *memoryServer
	done     chan struct{}
	stopOnce sync.Once
}

// fakeLink carries no packets. It only leads the fixture to the guest's agent.
type fakeLink struct {
	guestnet.Conn
	network *memoryServer
}

func (g *fakeGuest) Link() guestnet.Conn        { return &fakeLink{network: g.network} }
func (g *fakeGuest) Done() <-chan struct{}      { return g.done }
func (g *fakeGuest) Stop()                      { g.stopOnce.Do(func() { close(g.done) }) }
func (*fakeGuest) Console() string              { return "kernel panic" }
func (g *fakeGuest) Load() (driver.Load, error) { return g.driver.current().load, nil }

func (g *fakeGuest) Memory() (driver.Memory, error) {
	g.driver.update(func(state *guestState) { state.memoryPolls++ })
	state := g.driver.current()
	return state.memory, state.memoryErr
}

func (g *fakeGuest) Checkpoint(ctx context.Context, dir string) error {
	if err := g.driver.call(ctx, "checkpoint"); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "memory"), nil, 0o600)
}

type notifyingGuest struct{ *fakeGuest }

func (g notifyingGuest) Activity() <-chan struct{} { return g.driver.current().activity }

type diskGuardGuest struct{ *fakeGuest }

func (g diskGuardGuest) GuardDisks(context.Context) (driver.DiskUsage, error) {
	return *g.driver.current().diskUsage, nil
}

func (d *fakeDriver) agentHandler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle(guestpb.NewAgentServiceHandler(fakeAgent{driver: d}, rpc.HandlerOptions()))
	mux.Handle(guestpb.NewCommandServiceHandler(fakeCommands{driver: d}, rpc.HandlerOptions()))
	mux.HandleFunc(guestapi.LayerPath, d.serveLayer)
	mux.HandleFunc(guestapi.DisksPath, d.serveDiskLimit)
	return mux
}

// serveLayer sends the name of its own call in place of a real stream of files.
func (d *fakeDriver) serveLayer(w http.ResponseWriter, req *http.Request) {
	name := "layer"
	if pass := req.URL.Query().Get("pass"); pass != "" {
		name += " " + pass
	}
	if err := d.call(req.Context(), name); err != nil {
		rpc.WriteError(w, err)
		return
	}

	w.Header().Set("Trailer", guestapi.UnchangedTrailer)
	_, _ = io.WriteString(w, name)
	if d.current().filesUnchanged {
		w.Header().Set(guestapi.UnchangedTrailer, "true")
	}
}

func (d *fakeDriver) serveDiskLimit(w http.ResponseWriter, req *http.Request) {
	var limit guestapi.DiskLimit
	err := json.NewDecoder(req.Body).Decode(&limit)
	if err := errors.Join(err, d.call(req.Context(), "limit disks")); err != nil {
		rpc.WriteError(w, err)
		return
	}
	d.update(func(state *guestState) { state.diskLimit = limit })
}

type fakeAgent struct {
	guestpb.UnimplementedAgentServiceHandler
	driver *fakeDriver
}

func (a fakeAgent) Hello(context.Context, *guestpb.HelloRequest) (*guestpb.HelloResponse, error) {
	state := a.driver.current()
	return &guestpb.HelloResponse{Capability: state.capability, OwnKernel: state.ownKernel}, nil
}

func (a fakeAgent) Configure(ctx context.Context, settings *guestpb.Settings) (*emptypb.Empty, error) {
	if err := a.driver.call(ctx, "configure"); err != nil {
		return nil, err
	}
	a.driver.update(func(state *guestState) { state.settings = settings })
	return &emptypb.Empty{}, nil
}

func (a fakeAgent) Stats(context.Context, *emptypb.Empty) (*guestpb.StatsResponse, error) {
	return a.driver.current().stats, nil
}

func (a fakeAgent) Freeze(ctx context.Context, _ *emptypb.Empty) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, a.driver.call(ctx, "freeze")
}

func (a fakeAgent) Thaw(ctx context.Context, _ *emptypb.Empty) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, a.driver.call(ctx, "thaw")
}

func (a fakeAgent) Relieve(ctx context.Context, _ *guestpb.RelieveRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, a.driver.call(ctx, "oom kill")
}

type fakeCommands struct {
	guestpb.UnimplementedCommandServiceHandler
	driver *fakeDriver
}

func exitedWith(code int32) *guestpb.ResultResponse {
	return &guestpb.ResultResponse{Command: &guestpb.Command{Exit: &guestpb.Exit{Code: code}}, Stderr: []byte("output")}
}

func (c fakeCommands) Start(ctx context.Context, req *guestpb.StartRequest) (*guestpb.Command, error) {
	return &guestpb.Command{}, c.driver.call(ctx, "start "+req.GetScript())
}

func (c fakeCommands) Result(context.Context, *guestpb.ResultRequest) (*guestpb.ResultResponse, error) {
	return exitedWith(c.driver.current().startExitCode), nil
}

// Run makes a script exit with status 1 if its hook fails.
func (c fakeCommands) Run(ctx context.Context, req *guestpb.RunRequest) (*guestpb.ResultResponse, error) {
	var code int32
	if c.driver.call(ctx, "run "+req.GetStart().GetScript()) != nil {
		code = 1
	}
	return exitedWith(code), nil
}

// memoryServer is an HTTP server whose connections are pipes, on which a synctest bubble can wait. It implements
// guestNetwork.
type memoryServer struct {
	listener pipeListener
	server   *http.Server
}

func serveInMemory(handler http.Handler) *memoryServer {
	s := &memoryServer{
		listener: pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})},
		server:   &http.Server{Handler: handler},
	}
	go s.server.Serve(s.listener)
	return s
}

func (s *memoryServer) Dial(context.Context, uint16) (net.Conn, error) {
	clientEnd, serverEnd := net.Pipe()
	select {
	case s.listener.conns <- serverEnd:
		return clientEnd, nil
	case <-s.listener.closed:
		return nil, net.ErrClosed
	}
}

func (s *memoryServer) Close() { _ = s.server.Close() }

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l pipeListener) Close() error {
	close(l.closed)
	return nil
}

func (pipeListener) Addr() net.Addr { return &net.TCPAddr{} }
