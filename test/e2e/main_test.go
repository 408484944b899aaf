// Package e2e tests the real executable, with real sandboxes, through its CLI, its SDK and plain HTTP.
package e2e

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// shared is the server for the tests that do not restart, reconfigure or damage it.
var shared *harness.Server

func TestMain(m *testing.M) {
	_, err := harness.Base()
	if err == nil {
		shared, err = harness.New()
	}
	if err == nil {
		world, err = shared.Share()
	}
	if err != nil {
		log.Fatal(err)
	}
	status := m.Run()
	if status != 0 {
		fmt.Println(shared.Log())
	}
	if err := shared.Close(); err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}

// newServer starts a server for one test, with the given environment variables.
func newServer(t *testing.T, env ...string) *harness.Server {
	t.Helper()
	s := harness.Home(t, env...)
	require.NoError(t, s.Start())
	return s
}

// runAsBothUsers runs a test against a server of the current user, and then against a server of an unprivileged user.
func runAsBothUsers(t *testing.T, test func(*testing.T, *harness.Server)) {
	t.Helper()
	t.Run("caller", func(t *testing.T) { test(t, shared) })
	t.Run("ordinary user", func(t *testing.T) {
		s := harness.Home(t)
		require.NoError(t, s.DropRoot())
		require.NoError(t, s.Start())
		test(t, s)
	})
}

// createOn creates a sandbox that is deleted when the test finishes.
func createOn(t *testing.T, client *paddock.Client, req paddock.CreateRequest) *paddock.Sandbox {
	t.Helper()
	box, err := client.Create(t.Context(), req)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, box.Delete(context.Background())) })
	return box
}

// newBox creates a default sandbox on the shared server.
func newBox(t *testing.T) *paddock.Sandbox {
	t.Helper()
	return createOn(t, shared.Client, paddock.CreateRequest{})
}

func run(t *testing.T, box *paddock.Sandbox, req paddock.CommandRequest) *paddock.CommandInfo {
	t.Helper()
	result, err := box.Run(t.Context(), req)
	require.NoError(t, err)
	return result
}

// sh runs a script that must succeed, and returns its trimmed output.
func sh(t *testing.T, box *paddock.Sandbox, script string) string {
	t.Helper()
	result := run(t, box, paddock.CommandRequest{Script: script})
	require.True(t, result.OK(), "%s\nended with %d: %s%s%s",
		script, *result.ExitCode, result.Stdout, result.Stderr, result.Notice)
	return strings.TrimSpace(result.Stdout)
}

func start(t *testing.T, box *paddock.Sandbox, req paddock.CommandRequest) *paddock.Command {
	t.Helper()
	command, err := box.Start(t.Context(), req)
	require.NoError(t, err)
	return command
}

// await polls until done returns true. The description what appears in the failure message.
func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	require.NoError(t, harness.Await(what, done))
}

func awaitOutput(t *testing.T, command *paddock.Command, text string) {
	t.Helper()
	await(t, fmt.Sprintf("the output %q", text), func() bool {
		info, err := command.Info(t.Context())
		require.NoError(t, err)
		return strings.Contains(info.Stdout, text)
	})
}

func requireCode(t *testing.T, code string, err error) {
	t.Helper()
	require.Equal(t, code, paddock.ErrorCode(err), "the error is: %v", err)
}

// errOf discards a call's result and returns its error.
func errOf[T any](_ T, err error) error { return err }

type response struct {
	*http.Response

	body string
}

func (r response) decode(t *testing.T, out any) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(r.body), out), r.body)
}

func (r response) problem(t *testing.T) (p paddock.Error) {
	t.Helper()
	require.Equal(t, "application/problem+json", r.Header.Get("Content-Type"), r.body)
	r.decode(t, &p)
	return p
}

// request builds an HTTP request. The route has the form "METHOD /path", and headers alternates names and values.
func request(t *testing.T, to paddock.Endpoint, route string, body io.Reader, headers ...string) *http.Request {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, to.URL+path, body)
	require.NoError(t, err)
	if to.APIKey != "" {
		req.Header.Set("Authorization", "Bearer "+to.APIKey)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	return req
}

// callOn sends a request to an endpoint, and reads the whole response.
func callOn(t *testing.T, to paddock.Endpoint, route, body string, headers ...string) response {
	t.Helper()
	res, err := http.DefaultClient.Do(request(t, to, route, strings.NewReader(body), headers...))
	require.NoError(t, err)
	defer res.Body.Close()
	content, err := io.ReadAll(res.Body)
	require.NoError(t, err)
	return response{res, string(content)}
}

// call sends a request to the shared server.
func call(t *testing.T, route, body string, headers ...string) response {
	t.Helper()
	return callOn(t, shared.Client.Endpoint(), route, body, headers...)
}

// newTeam returns a client of a new team on the shared server.
func newTeam(t *testing.T, scopes ...string) *paddock.Client {
	t.Helper()
	team, err := shared.Client.CreateTeam(t.Context(), "team-"+rand.Text())
	require.NoError(t, err)
	return newKey(t, team.ID, scopes...)
}

func newKey(t *testing.T, team string, scopes ...string) *paddock.Client {
	t.Helper()
	key, err := shared.Client.CreateKey(t.Context(), paddock.KeyRequest{Team: team, Scopes: scopes})
	require.NoError(t, err)
	client, err := paddock.NewClient(paddock.Options{URL: shared.Client.Endpoint().URL, APIKey: key.Secret})
	require.NoError(t, err)
	return client
}

// writeLocal writes a file on the host, creating its directory, and returns its name.
func writeLocal(t *testing.T, name, content string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
	require.NoError(t, os.WriteFile(name, []byte(content), 0o644))
	return name
}

func readLocal(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(name)
	require.NoError(t, err)
	return string(content)
}

// syncBuffer is a buffer that can be read while another goroutine writes to it.
type syncBuffer struct {
	mu      sync.Mutex
	content strings.Builder
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.content.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.content.String()
}

func (b *syncBuffer) await(t *testing.T, text string) {
	t.Helper()
	err := harness.Await(fmt.Sprintf("%q", text), func() bool { return strings.Contains(b.String(), text) })
	require.NoError(t, err, b.String())
}
