package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/ops/selftest/mock"
	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// world holds the mock servers, which are the only hosts that the tests' sandboxes can reach.
var world *mock.World

// serve registers a handler under a new mock host name, and returns that name.
func serve(handler http.HandlerFunc) (host string) {
	host = strings.ToLower(rand.Text()[:8]) + ".mock.test"
	world.Mux.Handle(host+"/", handler)
	return host
}

func hello(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") }

// greetAndEcho serves a WebSocket that greets with the request's Authorization header, and then echoes each message.
func greetAndEcho(w http.ResponseWriter, r *http.Request) {
	socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{
		CompressionMode:      websocket.CompressionContextTakeover,
		CompressionThreshold: 1,
	})
	if err != nil {
		return
	}
	kind := websocket.MessageText
	data := []byte("welcome, " + r.Header.Get("Authorization"))
	for err == nil && socket.Write(r.Context(), kind, data) == nil {
		kind, data, err = socket.Read(r.Context())
	}
}

// endlessStream returns a handler that sends one line and keeps the response open. It sends on gone when the client
// disconnects.
func endlessStream(gone chan<- struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "begun")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		gone <- struct{}{}
	}
}

func newBoxAllowing(t *testing.T, rules ...string) *paddock.Sandbox {
	t.Helper()
	return createOn(t, shared.Client, paddock.CreateRequest{Allow: rules})
}

// newWorldServer starts a server for one test that can reach the mock hosts. It has no warm pool.
func newWorldServer(t *testing.T, env ...string) *harness.Server {
	t.Helper()
	s := harness.Home(t, append(env, "PADDOCK_POOL_SIZE=0")...)
	require.NoError(t, s.Reach(world))
	require.NoError(t, s.Start())
	return s
}

var goClient = sync.OnceValues(func() ([]byte, error) {
	program := filepath.Join(shared.Dir, "client")
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", program, "./testdata/client")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, out)
	}
	return os.ReadFile(program)
})

func installGoClient(t *testing.T, box *paddock.Sandbox) {
	t.Helper()
	program, err := goClient()
	require.NoError(t, err)
	_, err = box.Files.WriteFrom(t.Context(), "/usr/local/bin/client", strings.NewReader(string(program)), 0o755)
	require.NoError(t, err)
}

// cli runs a CLI command that must succeed, and returns its trimmed output.
func cli(t *testing.T, s *harness.Server, stdin string, args ...string) string {
	t.Helper()
	cmd := s.Command(args...)
	cmd.Stdin = strings.NewReader(stdin)
	result := harness.Run(cmd)
	require.Zero(t, result.Status, "%v: %s", args, result.Stderr)
	return strings.TrimSpace(result.Stdout)
}

// events lists the audit events of the given types. An empty sandbox selects all of the team's events.
func events(t *testing.T, client *paddock.Client, sandbox string, types ...string) []paddock.AuditEvent {
	t.Helper()
	all, err := client.ListAudit(t.Context(), paddock.AuditFilter{Sandbox: sandbox, Types: types})
	require.NoError(t, err)
	return all
}

// summarize returns one line for each audit event.
func summarize(all []paddock.AuditEvent) []string {
	lines := make([]string, len(all))
	for i, e := range all {
		lines[i] = strings.Join(strings.Fields(strings.Join([]string{e.Type, e.Outcome, e.Target, e.Rule}, " ")), " ")
	}
	return lines
}
