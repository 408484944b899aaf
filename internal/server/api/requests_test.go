package api_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/server/servertest"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func TestEveryDocumentedRouteNeedsAKey(t *testing.T) {
	t.Parallel()
	server := servertest.New(t)
	parameter := regexp.MustCompile(`\{\w+\}`)
	paths := decode[struct{ Paths map[string]map[string]any }](t, send(t, server, "GET /openapi.json", "")).Paths
	require.NotEmpty(t, paths)

	for path, operations := range paths {
		for method := range operations {
			route := strings.ToUpper(method) + " " + parameter.ReplaceAllString(path, "1")
			res := send(t, server, route, "", "Authorization", "", "Origin", servertest.URL)
			assert.Equal(t, http.StatusUnauthorized, res.status, route)
			assert.Equal(t, "Bearer", res.header.Get("WWW-Authenticate"), route)
		}
	}
	assert.Equal(t, http.StatusUnauthorized, send(t, server, "GET /metrics", "", "Authorization", "").status)
	assert.Equal(t, http.StatusOK, send(t, server, "GET /healthz", "", "Authorization", "").status)
}

func TestABadRequestGetsAProblemThatNamesTheMistake(t *testing.T) {
	t.Parallel()
	server, _ := newSandbox(t)
	const create = "POST /v1/sandboxes"
	for _, c := range []struct {
		route, body  string
		status       int
		code, detail string
	}{
		{create, `{"memroy": 1}`, 400, "invalid_request", `no field "memroy"`},
		{create, `{"memory": true}`, 400, "invalid_request", "memory: expected a number"},
		{create, `{"ttl": "soon"}`, 400, "invalid_request", "not a duration"},
		{create, "\xff\xfe{}", 400, "invalid_request", "not UTF-8"},
		{create, strings.Repeat("[", 101), 413, "too_large", "nested"},
		{create, `{"template": "nope"}`, 404, "template_not_found", "nope"},
		{"PUT /v1/quotas/default", strings.Repeat("[", 101), 413, "too_large", "nested"},
		{"POST /v1/sandboxes/box/pause", `{"force": true}`, 400, "invalid_request", `no field "force"`},
		{"POST /v1/sandboxes/box/commands", `{"stdin": "a", "stdin_base64": "YQ=="}`, 400, "invalid_request", "both"},
		{"GET /v1/sandboxes?lable=a", "", 400, "invalid_request", "lable"},
		{"GET /v1/sandboxes?label=a=1&label=a=2", "", 400, "invalid_request", "label filter"},
		{"GET /v1/sandboxes?search=%zz", "", 400, "invalid_request", "query is malformed"},
		{"GET /v1/sandboxes?cursor=zz", "", 400, "invalid_request", "cursor"},
		{"GET /v1/audit/events?cursor=-1", "", 400, "invalid_request", "cursor"},
		{"GET /v1/sandboxes/box/changes?cursor=zz", "", 400, "invalid_request", "cursor"},
		{"GET /v1/sandboxes/nope", "", 404, "sandbox_not_found", "nope"},
		{"GET /v1/sandboxes/box/files?path=nope", "", 404, "file_not_found", "nope"},
		{"GET /v1/sandboxes/box/commands/nope/events", "", 404, "command_not_found", "nope"},
		{"GET /v1/sandboxes/box/commands/nope/terminal", "", 400, "invalid_request", "WebSocket"},
		{"GET /v1/sandboxes/box/ports/80/connect", "", 400, "invalid_request", "upgrade"},
		{"GET /v1/nothing", "", 404, "not_found", "no route"},
		{"GET //v1/me", "", 404, "not_found", "no route"},
	} {
		res := send(t, server, c.route, c.body)
		assert.Equal(t, c.status, res.status, c.route)
		assert.Equal(t, "application/problem+json", res.header.Get("Content-Type"), c.route)
		problem := decode[paddock.Error](t, res)
		assert.Equal(t, c.code, problem.Code, c.route)
		assert.Contains(t, problem.Detail, c.detail, c.route)
	}
}

func TestARetryWithTheSameKeyDoesTheWorkOnce(t *testing.T) {
	t.Parallel()
	server, box := newSandbox(t)
	const run, script = "POST /v1/sandboxes/box/commands", `{"script": "echo ran >> log"}`

	first := decode[paddock.CommandInfo](t, send(t, server, run, script, "Idempotency-Key", "one"))
	retry := decode[paddock.CommandInfo](t, send(t, server, run, script, "Idempotency-Key", "one"))
	require.Equal(t, first.ID, retry.ID)
	require.Equal(t, "ran\n", server.Run(box.ID, "cat log"))

	different := send(t, server, run, `{"script": "true"}`, "Idempotency-Key", "one")
	require.Equal(t, "idempotency_conflict", decode[paddock.Error](t, different).Code)
}

func TestAWithdrawalDeletesOnlyWhatItsCreateMade(t *testing.T) {
	t.Parallel()
	server, _ := newSandbox(t)
	for name, wantStatus := range map[string]int{"box": http.StatusOK, "new": http.StatusCreated} {
		body := fmt.Sprintf(`{"name": %q}`, name)
		require.Equal(t, wantStatus, send(t, server, "POST /v1/sandboxes", body, "Idempotency-Key", name).status)
		res := send(t, server, "POST /v1/sandboxes", body, "Idempotency-Key", name, "Paddock-Withdraw", "true")
		require.Equal(t, http.StatusNoContent, res.status)
	}
	require.Equal(t, http.StatusOK, send(t, server, "GET /v1/sandboxes/box", "").status)
	require.Equal(t, http.StatusNotFound, send(t, server, "GET /v1/sandboxes/new", "").status)
}

func TestPagesOfAnySizeAddUpToTheWholeList(t *testing.T) {
	t.Parallel()
	server, box := newSandbox(t)
	server.Run(box.ID, "touch /tmp/a /tmp/b /tmp/c")
	_, err := box.Snapshot(t.Context(), paddock.SnapshotRequest{Name: "snap"})
	require.NoError(t, err)
	_, err = box.Fork(t.Context(), paddock.ForkRequest{Count: 2})
	require.NoError(t, err)

	type page = paddock.Page[struct{ ID, Path, Sandbox string }]
	for _, list := range []string{
		"GET /v1/sandboxes?order=oldest",
		"GET /v1/sandboxes?order=newest",
		"GET /v1/sandboxes/box/files/list?path=/tmp",
		"GET /v1/sandboxes/box/changes?path=/tmp",
		"GET /v1/snapshots/snap/files/list?path=/tmp",
		"GET /v1/audit/events?type=sandbox.*",
	} {
		whole := decode[page](t, send(t, server, list, ""))
		require.GreaterOrEqual(t, len(whole.Items), 3, list)
		require.Empty(t, whole.NextCursor, list)

		var joined page
		for {
			part := decode[page](t, send(t, server, list+"&limit=2&cursor="+joined.NextCursor, ""))
			require.LessOrEqual(t, len(part.Items), 2, list)
			joined.Items = append(joined.Items, part.Items...)
			joined.NextCursor = part.NextCursor
			if part.NextCursor == "" {
				break
			}
		}
		require.Equal(t, whole, joined, list)
	}
}

func TestABrowserSessionNeedsItsTokenCookieAndOrigin(t *testing.T) {
	t.Parallel()
	server := servertest.New(t)
	link, err := server.Client.SignInLink(t.Context())
	require.NoError(t, err)
	_, linkToken, _ := strings.Cut(link.URL, "#")
	signIn := func() rawResponse {
		return send(t, server, "POST /v1/session", "", "Authorization", "Bearer "+linkToken, "Origin", servertest.URL)
	}

	res := signIn()
	require.Equal(t, http.StatusCreated, res.status)
	require.Equal(t, http.StatusUnauthorized, signIn().status, "a link works once")

	bearer := "Bearer " + decode[struct{ Token string }](t, res).Token
	cookie, _, _ := strings.Cut(res.header.Get("Set-Cookie"), ";")
	status := func(route, cookie, origin string) int {
		return send(t, server, route, "", "Authorization", bearer, "Cookie", cookie, "Origin", origin).status
	}
	require.Equal(t, http.StatusOK, status("GET /v1/me", cookie, servertest.URL))
	require.Equal(t, http.StatusUnauthorized, status("GET /v1/me", "", servertest.URL))
	require.Equal(t, http.StatusForbidden, status("GET /v1/me", cookie, "http://localhost:1"))

	require.Equal(t, http.StatusNoContent, status("DELETE /v1/session", cookie, servertest.URL))
	require.Equal(t, http.StatusUnauthorized, status("GET /v1/me", cookie, servertest.URL))
}
