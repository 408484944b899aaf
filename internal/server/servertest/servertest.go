// Package servertest serves the real HTTP handlers in front of a controltest.Plane, for the tests of the HTTP edges and
// of their clients. Like a plane, it needs no root, network or sandbox, and works inside testing/synctest.
package servertest

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/server/router"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// URL is the server's address for Server.HTTP.
const URL = "http://localhost"

// Server is a control plane with every HTTP edge. It follows the plane through restarts.
type Server struct {
	*controltest.Plane

	// HTTP connects to the server in memory, whatever host a plain HTTP URL names. So it also reaches the subdomains of
	// exposed ports and of the E2B-compatible API. It adds no API key.
	HTTP *http.Client
	// Client is the Go SDK over HTTP, with the plane's API key.
	Client *paddock.Client
	// ShutdownRequested is set when a caller has shut the server down through the API. The server keeps running.
	ShutdownRequested atomic.Bool

	t       testing.TB
	current atomic.Pointer[run]
}

// run is the HTTP side of one start of the plane.
type run struct {
	handler http.Handler
	server  *controltest.MemoryServer
}

// New starts a server, which stops when the test ends.
func New(t testing.TB, opts ...controltest.Option) *Server {
	t.Helper()
	s := &Server{t: t}
	s.Plane = controltest.New(t, append([]controltest.Option{controltest.OnStart(s.serve)}, opts...)...)
	s.HTTP = &http.Client{Transport: &http.Transport{
		DialContext:        func(context.Context, string, string) (net.Conn, error) { return s.current.Load().server.Dial() },
		DisableCompression: true,
	}}
	s.Client = s.ClientFor(s.Secret)
	return s
}

func (s *Server) serve(ctx context.Context, services *control.Services) {
	handler := router.New(services, router.Config{
		Version: "test",
		Metrics: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "# EOF\n") }),
		Stop:    func() { s.ShutdownRequested.Store(true) },
	})
	s.current.Store(&run{handler: handler, server: controltest.NewMemoryServer(ctx, handler)})
}

// ServeHTTP is the server's handler, for use with an httptest.ResponseRecorder.
func (s *Server) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	s.current.Load().handler.ServeHTTP(w, req)
}

// ClientFor returns the Go SDK with another API key.
func (s *Server) ClientFor(secret string) *paddock.Client {
	s.t.Helper()
	client, err := paddock.NewClient(paddock.Options{URL: URL, APIKey: secret, HTTPClient: s.HTTP})
	require.NoError(s.t, err)
	return client
}

// Listen also serves on a loopback port, for a client that dials by itself, such as the CLI. It returns the URL. A test
// that calls Listen cannot use synctest.
func (s *Server) Listen() string {
	server := httptest.NewServer(s)
	s.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}
