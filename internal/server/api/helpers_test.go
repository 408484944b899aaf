package api_test

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/server/servertest"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// rawResponse is a response whose body has been read.
type rawResponse struct {
	status int
	header http.Header
	body   string
}

// send makes a request without the SDK. route is "METHOD /path", and headers are pairs of name and value. The request
// has the server's API key unless headers set Authorization.
func send(t *testing.T, server *servertest.Server, route, body string, headers ...string) rawResponse {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, servertest.URL+path, strings.NewReader(body))
	require.NoError(t, err)
	req.Header.Set("Authorization", "Bearer "+server.Secret)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}

	res, err := server.HTTP.Do(req)
	require.NoError(t, err)
	defer res.Body.Close()
	received, err := io.ReadAll(res.Body)
	require.NoError(t, err)
	return rawResponse{status: res.StatusCode, header: res.Header, body: string(received)}
}

func decode[T any](t *testing.T, res rawResponse) T {
	t.Helper()
	var value T
	require.NoError(t, json.Unmarshal([]byte(res.body), &value), res.body)
	return value
}

// newSandbox starts a server with one sandbox, named "box".
func newSandbox(t *testing.T) (*servertest.Server, *paddock.Sandbox) {
	t.Helper()
	server := servertest.New(t)
	box, err := server.Client.Create(t.Context(), paddock.CreateRequest{Name: "box"})
	require.NoError(t, err)
	return server, box
}
