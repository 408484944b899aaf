package e2b_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/server/servertest"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// The tests speak E2B's wire protocol directly, and share no type with the package, so they notice a changed JSON
// field.

type object = map[string]any

// client sends requests with a fixed set of headers.
type client struct {
	t      *testing.T
	server *servertest.Server
	header http.Header
}

// withClient runs a test on a fake clock, with a client of the control API on a new server.
func withClient(t *testing.T, test func(*testing.T, client), opts ...controltest.Option) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		server := servertest.New(t, opts...)
		test(t, client{t: t, server: server, header: http.Header{"X-Api-Key": {server.Secret}}})
	})
}

// with returns a client that also sends the given header.
func (c client) with(name, value string) client {
	c.header = c.header.Clone()
	c.header.Set(name, value)
	return c
}

func (c client) anonymous() client {
	c.header = http.Header{}
	return c
}

// withNewKey returns a client with a new API key of the same team, and the key's ID.
func (c client) withNewKey(scopes ...string) (client, string) {
	key, err := c.server.Client.CreateKey(c.t.Context(), paddock.KeyRequest{Scopes: scopes})
	require.NoError(c.t, err)
	return c.with("X-Api-Key", key.Secret), key.ID
}

// open sends a request such as "GET /path" or "GET http://host/path", and leaves the reply's body unread.
func (c client) open(request, body string) *http.Response {
	c.t.Helper()
	method, url, _ := strings.Cut(request, " ")
	if strings.HasPrefix(url, "/") {
		url = servertest.URL + url
	}
	req, err := http.NewRequestWithContext(c.t.Context(), method, url, strings.NewReader(body))
	require.NoError(c.t, err)
	req.Header = c.header.Clone()
	res, err := c.server.HTTP.Do(req)
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = res.Body.Close() })
	return res
}

type reply struct {
	t      *testing.T
	header http.Header
	body   string
}

// expect sends a request, and requires the reply to have the given status.
func (c client) expect(status int, request, body string) reply {
	c.t.Helper()
	res := c.open(request, body)
	text, err := io.ReadAll(res.Body)
	require.NoError(c.t, err)
	require.Equal(c.t, status, res.StatusCode, "%s %s: %s", request, body, text)
	return reply{t: c.t, header: res.Header, body: string(text)}
}

func (c client) get(path string) reply {
	c.t.Helper()
	return c.expect(http.StatusOK, "GET "+path, "")
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

func encode(t *testing.T, value any) string {
	t.Helper()
	encoded, err := json.Marshal(value)
	require.NoError(t, err)
	return string(encoded)
}

func (r reply) object() object { return decode[object](r.t, r.body) }

func (r reply) list() []object { return decode[[]object](r.t, r.body) }

// text returns a string field of the reply.
func (r reply) text(field string) string {
	r.t.Helper()
	value, ok := r.object()[field].(string)
	require.True(r.t, ok, "no %s in %s", field, r.body)
	return value
}

// field returns a field of the reply as JSON, for further checks.
func (r reply) field(name string) reply {
	r.body = encode(r.t, r.object()[name])
	return r
}

// has requires the reply to have the fields of a JSON object. It may have others.
func (r reply) has(fields string) reply {
	r.t.Helper()
	got := r.object()
	for name, want := range decode[object](r.t, fields) {
		require.Contains(r.t, got, name)
		require.Equal(r.t, want, got[name], "%s in %s", name, r.body)
	}
	return r
}

// column returns one field of each object in a list.
func (r reply) column(field string) []any {
	values := []any{}
	for _, item := range r.list() {
		values = append(values, item[field])
	}
	return values
}

// testSandbox is a sandbox as a client knows it after creating it or connecting to it.
type testSandbox struct {
	api client
	// path is the sandbox's path in the control API.
	path string

	id           string
	accessToken  string
	trafficToken string
}

func (c client) create(body string) testSandbox {
	c.t.Helper()
	return c.sandboxFrom(c.expect(http.StatusCreated, "POST /v2/sandboxes", body))
}

func (c client) sandboxFrom(connection reply) testSandbox {
	id := connection.text("sandboxID")
	return testSandbox{
		api:          c,
		path:         "/sandboxes/" + id,
		id:           id,
		accessToken:  connection.text("envdAccessToken"),
		trafficToken: connection.text("trafficAccessToken"),
	}
}

// port returns a client of one of the sandbox's ports, with no token.
func (s testSandbox) port(port int) client {
	return s.api.anonymous().with("E2b-Sandbox-Id", s.id).with("E2b-Sandbox-Port", strconv.Itoa(port))
}

func (s testSandbox) envd() client {
	return s.port(49983).with("X-Access-Token", s.accessToken).with("Content-Type", "application/json")
}

func (s testSandbox) interpreter() client { return s.port(49999).with("X-Access-Token", s.accessToken) }

// events is the reply of a streaming Connect RPC.
type events struct {
	t    *testing.T
	body io.Reader
}

// stream starts a streaming RPC with the given request messages.
func (c client) stream(method string, messages ...string) events {
	c.t.Helper()
	var body []byte
	for _, message := range messages {
		body = binary.BigEndian.AppendUint32(append(body, 0), uint32(len(message)))
		body = append(body, message...)
	}
	streaming := c.with("Content-Type", "application/connect+json")
	res := streaming.open("POST "+method, string(body))
	require.Equal(c.t, http.StatusOK, res.StatusCode)
	return events{t: c.t, body: res.Body}
}

// next returns the next message. The last message of a stream is {}, or an object with an error.
func (e events) next() reply {
	e.t.Helper()
	prefix := make([]byte, 5)
	_, err := io.ReadFull(e.body, prefix)
	require.NoError(e.t, err)
	var message bytes.Buffer
	_, err = io.CopyN(&message, e.body, int64(binary.BigEndian.Uint32(prefix[1:])))
	require.NoError(e.t, err)
	return reply{t: e.t, body: message.String()}
}

// expect requires the next messages to equal the given JSON.
func (e events) expect(messages ...string) {
	e.t.Helper()
	for _, want := range messages {
		require.JSONEq(e.t, want, e.next().body)
	}
}
