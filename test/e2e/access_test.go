package e2e

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/server/e2b"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// These tests read the routes from each API's own route table, so they cover a new route automatically. A GET route
// needs the `read` scope and any other route needs `manage`, unless scopeRules says otherwise.

// routeRules is a list of patterns and values. A route gets the value of the first pattern that matches it.
type routeRules [][2]string

func (r routeRules) lookup(route string) (text string, found bool) {
	for _, rule := range r {
		if regexp.MustCompile(rule[0]).MatchString(route) {
			return rule[1], true
		}
	}
	return "", false
}

var scopeRules = routeRules{
	{`/v1/me$`, ""},
	{`^(POST|DELETE) /v1/teams|^GET /v1/teams|/v1/storage/|/shutdown`, "operator"},
	{`/v1/(keys|webhooks|teams)|^PUT /v1/quotas`, "admin"},
	{`^POST /v1/batches$`, "read exec manage"},
	{`/undo$`, "read exec"},
	{`^POST .*/gpu-leases$`, "exec manage"},
	{`/watches|/audit/verify|/session/links|^POST (/v2)?/sandboxes/.*/(connect|resume)$`, "read"},
	{`^POST (/v2)?/sandboxes$`, "read manage"},
	{`Filesystem/(Stat|ListDir|.*Watch)|Process/(List|Connect)|^GET /contexts`, "read"},
	{
		`/ports|^[^G].*(/commands|/code|/contexts|/files|/turns|/tools|/gpu-leases|` +
			`/execute|/volumecontent|Process/|Filesystem/)`,
		"exec",
	},
	{`^GET /templates/.*/files/`, "manage"},
	{`^GET|^PATCH (/v2)?/templates`, "read"},
	{``, "manage"},
}

// These rules build a valid request for each route, so that the key is the only possible reason for a refusal.
var (
	queryRules = routeRules{
		{`/move$`, "?path=a&to=b"},
		{`/chmod$`, "?path=a&mode=7"},
		{`/measurements$`, "?sandbox={sandbox}"},
		{`^P(OST|UT) /volumecontent`, "?path=/made"},
		{
			`^GET /v1/volumes.*(/list|/archive)$|/dir$`,
			"?path=/",
		},
		{`(/list|/archive|/watches)$`, "?path=/tmp"},
		{`/v1/.*/files|/volumecontent|^\w+ /files$`, "?path=/a"},
	}
	bodyRules = routeRules{
		{`^GET|^DELETE /(v1|volumecontent)`, ""},
		{
			`/commands$|/gpu-leases$`,
			`{"script":"touch made"}`,
		},
		{`/extend$|/refreshes$`, `{"duration":1}`},
		{`/rewind(/preview)?$`, `{"ago":1}`},
		{`/ports$`, `{"port":80}`},
		{
			`/secrets$`,
			`{"name":"made","value":"made"}`,
		},
		{`/secrets/`, `{"value":"made"}`},
		{`/webhooks$`, `{"url":"https://hook.mock.test","events":["gpu.*"]}`},
		{
			`/code$|/execute$|/tools/`,
			`{"code":"1"}`,
		},
		{`/v1/.*/tags$`, `{"tag":"made"}`},
		{`/volumes$|/teams$|/v3/templates`, `{"name":"made"}`},
		{
			`^POST /templates/tags`,
			`{"target":"{template}","tags":["made"]}`,
		},
		{`^DELETE /templates/tags`, `{"name":"{template}","tags":["default"]}`},
		{
			`/v1/builds$`,
			`{"name":"made","dockerfile":"FROM scratch"}`,
		},
		{`/v2/templates/.*/builds/`, `{"fromTemplate":"base"}`},
		{
			`^PATCH /v1/volumes`,
			`{"size":"1g"}`,
		},
		{`^PATCH /v1/teams`, `{"audit_content":true}`},
		{`/turns$`, `{"prompt":"x"}`},
		{
			`/v1/batches$`,
			`{"tasks":[{"id":"a","command":"true"}]}`,
		},
		{`/timeout$`, `{"timeout":600}`},
		{`/paused-retention$`, `{"pausedRetentionSeconds":600}`},
		{
			`Process/Start`,
			`{"process":{"cmd":"true"}}`,
		},
		{`/StreamInput`, `{"start":{"process":{"pid":{pid}}}} {"data":{"input":{"stdin":"eA=="}}}`},
		{`/SendSignal`, `{"process":{"pid":{pid}},"signal":"SIGNAL_SIGTERM"}`},
		{
			`/SendInput`,
			`{"process":{"pid":{pid}},"input":{"stdin":"eA=="}}`,
		},
		{`Process/Update`, `{"process":{"pid":{pid}},"pty":{"size":{"cols":9,"rows":9}}}`},
		{`Process/(Connect|CloseStdin)`, `{"process":{"pid":{pid}}}`},
		{`/Move`, `{"source":"a","destination":"b"}`},
		{
			`/GetWatcherEvents|/RemoveWatcher`,
			`{"watcherId":"{watch}"}`,
		},
		{`/MakeDir`, `{"path":"made"}`},
		{`Filesystem/`, `{"path":"/a"}`},
		{`^PATCH /volumecontent`, `{"mode":384}`},
		{`^DELETE`, ""},
		{``, `{}`},
	}
)

// accessFixture has a team (the owner) with one resource of every kind, and keys that must not reach those resources.
type accessFixture struct {
	user

	owner, stranger paddock.Endpoint
	// without maps each scope to a key of the owner's team that lacks only that scope.
	without map[string]*paddock.Client
	ids     map[string]string
}

// must turns a call's results into a function that requires success and returns the value: must(f())(t).
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func newAccessFixture(t *testing.T) *accessFixture {
	t.Helper()
	e := &accessFixture{user: newGPUUser(t), without: map[string]*paddock.Client{}}
	ctx := t.Context()
	scopes := []string{"read", "exec", "manage", "admin"}
	team := must(e.Client.CreateTeam(ctx, "owners"))(t)
	other := must(e.Client.CreateTeam(ctx, "strangers"))(t)
	key := func(team string, scopes []string) *paddock.Client {
		made := must(e.Client.CreateKey(ctx, paddock.KeyRequest{Team: team, Scopes: scopes}))(t)
		return must(paddock.NewClient(paddock.Options{URL: e.Client.Endpoint().URL, APIKey: made.Secret}))(t)
	}
	for _, lacking := range append(scopes, "operator") {
		e.without[lacking] = key(team.ID,
			slices.DeleteFunc(slices.Clone(scopes), func(scope string) bool { return scope == lacking }))
	}
	owner := e.without["operator"]
	e.owner = owner.Endpoint()
	e.stranger = key(other.ID, scopes).Endpoint()

	box := newAgent(t, owner, paddock.CreateRequest{Name: "owners-box"})
	write(t, box.Files, "/tmp/a", "x")
	sh(t, box.Sandbox, "sudo touch /a")
	volume := must(owner.CreateVolume(ctx, paddock.VolumeRequest{Name: "owners-volume"}))(t)
	write(t, owner.VolumeFiles(volume.ID), "a", "x")
	must(owner.SetSecret(ctx, paddock.SecretRequest{
		Name:  "owners_secret",
		Value: "not-a-real-value",
		Scope: []string{"api.mock.test"},
	}))(t)
	must(box.OpenPort(ctx, paddock.PortRequest{Port: 80}))(t)
	leased, _ := awaitLeaseEnd(t, owner, leaseGPU(t, box.Sandbox, paddock.GPURequest{Script: "true"}), "completed")
	batch := must(owner.StartBatch(ctx, paddock.BatchRequest{Tasks: []paddock.Task{{ID: "a", Command: "true"}}}))(t)
	must(owner.FollowBatch(ctx, batch.ID, 0, func(paddock.TaskResult) error { return nil }))(t)
	command := start(t, box.Sandbox, paddock.CommandRequest{Argv: []string{"cat"}, Terminal: &paddock.TerminalSize{}})
	e.ids = map[string]string{
		"team":     team.ID,
		"owner":    team.ID,
		"key":      must(owner.Me(ctx))(t).Key.ID,
		"sandbox":  box.ID,
		"volume":   volume.ID,
		"secret":   "owners_secret",
		"batch":    batch.ID,
		"other":    batch.ID,
		"lease":    leased.ID,
		"turn":     box.runTurn("say hello").ID,
		"command":  command.ID,
		"step":     must(box.Steps(ctx))(t)[0].ID,
		"template": "owners-template",
		"build": must(owner.BuildTemplate(ctx, paddock.BuildRequest{
			Name:       "owners-template",
			Dockerfile: "FROM scratch\nCOPY <<END /f\nx\nEND",
		}, nil))(t).ID,
		"snapshot": snapshot(t, box.Sandbox, paddock.SnapshotRequest{}).ID,
		"cell":     must(box.Code(ctx, paddock.CodeRequest{Language: "bash", Code: "true"}))(t).ID,
		"watch":    must(box.Files.Watch(ctx, "/tmp", false))(t).ID,
		"webhook": must(owner.CreateWebhook(ctx, paddock.WebhookRequest{
			URL:    "https://" + serve(hello),
			Events: []string{"audit.gap"},
		}))(t).ID,
		"draft": fmt.Sprint(e2bUser{owner, t}.ok("POST /v3/templates", `{"name":"owners-template"}`)["buildID"]),
		// These values do not identify any of the owner's resources by themselves.
		"context": "bash",
		"port":    "80",
		"tool":    "run_code",
		"part":    "tags",
		"hash":    strings.Repeat("a", 64),
		"pid":     fmt.Sprint(command.PID),
	}
	return e
}

var placeholder = regexp.MustCompile(`\{(\w+)\}`)

type reply struct {
	status int
	body   string
}

// send makes a valid request to a route. For an endless stream, it returns only the status.
func (e *accessFixture) send(as paddock.Endpoint, route string, overrides map[string]string, headers ...string) reply {
	e.t.Helper()
	fill := func(text string) string {
		return placeholder.ReplaceAllStringFunc(text, func(name string) string {
			value := cmp.Or(overrides[name[1:len(name)-1]], e.ids[name[1:len(name)-1]])
			require.NotEmpty(e.t, value, "the estate needs a %s for %s", name, route)
			return value
		})
	}
	query, _ := queryRules.lookup(route)
	body, _ := bodyRules.lookup(route)
	body = fill(body)
	kind := "application/json"
	streams := regexp.MustCompile(`Process/(Start|Connect|StreamInput)|/WatchDir`).MatchString(route)
	if streams {
		messages := strings.Fields(body)
		body = ""
		kind = "application/connect+json"
		for _, message := range messages {
			body += string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message)))) + message
		}
	}
	if strings.HasSuffix(route, "/{port}/connect") {
		headers = append(headers, "Upgrade", "tcp")
	}
	headers = append([]string{"Content-Type", kind, "Sec-WebSocket-Key", "x"}, headers...)
	res := must(http.DefaultClient.Do(request(e.t, as, fill(route+query), strings.NewReader(body), headers...)))(e.t)
	defer res.Body.Close()
	if res.StatusCode == http.StatusOK &&
		(res.Header.Get("Content-Type") == "text/event-stream" || strings.HasSuffix(route, "/output")) {
		return reply{status: res.StatusCode}
	}
	content := string(must(io.ReadAll(res.Body))(e.t))
	if streams && strings.Contains(content, `"code":"permission_denied"`) {
		return reply{http.StatusForbidden, content}
	}
	return reply{res.StatusCode, content}
}

func (e *accessFixture) expect(got reply, who, route string, statuses ...int) {
	e.t.Helper()
	assert.Contains(e.t, statuses, got.status, "%s, for %s: %.300s", route, who, got.body)
}

func (e *accessFixture) strangerClient() *paddock.Client {
	return must(paddock.NewClient(paddock.Options{URL: e.stranger.URL, APIKey: e.stranger.APIKey}))(e.t)
}

func scopesOf(route string) []string {
	scopes, _ := scopeRules.lookup(route)
	return strings.Fields(scopes)
}

// checkRoute verifies that a route refuses invalid keys, keys without its scopes, and another team's key.
func (e *accessFixture) checkRoute(route string) {
	e.t.Helper()
	for _, key := range []string{"", "wrong", "pds_wrong", "pdl_wrong", "pdk_" + strings.Repeat("0", 40)} {
		got := e.send(paddock.Endpoint{URL: e.owner.URL, APIKey: key}, route, nil, "Origin", e.owner.URL)
		e.expect(got, "the key "+key, route, 401)
	}
	if route == signIn || route == signOut {
		// These check the page's origin. sessions_test.go covers them.
		return
	}
	for _, scope := range scopesOf(route) {
		got := e.send(e.without[scope].Endpoint(), route, nil)
		e.expect(got, "a key without "+scope, route, 403)
		assert.Contains(e.t, got.body, scope, route)
	}
	body, _ := bodyRules.lookup(route)
	names := placeholder.FindAllString(route+body, -1)
	if len(names) > 0 &&
		// A {hash} route always gives the caller its own upload, whichever template the request names.
		!strings.HasSuffix(route, "{hash}") {
		e.expect(e.send(e.stranger, route, nil), "another team", route, 403, 404)
	}
}

// checkLists verifies that no list shows the owner's resources to another team. It must run first, because the other
// checks put the owner's IDs into the stranger's audit log.
func (e *accessFixture) checkLists(routes []string) {
	names := slices.DeleteFunc(slices.Collect(maps.Values(e.ids)), func(name string) bool { return len(name) < 10 })
	owners := regexp.MustCompile(strings.Join(names, "|"))
	for _, route := range routes {
		if strings.HasPrefix(route, "GET") && !strings.Contains(route, "{") {
			assert.Empty(e.t, owners.FindString(e.send(e.stranger, route, nil).body), route)
		}
	}
}

// requireOwnerCanRead proves that the resources hidden from the stranger do exist, and that no refused request removed
// them.
func (e *accessFixture) requireOwnerCanRead(routes []string) {
	e.t.Helper()
	for _, route := range routes {
		if strings.HasPrefix(route, "GET") && !slices.Contains(scopesOf(route), "operator") {
			assert.NotContains(e.t, []int{401, 403, 404}, e.send(e.owner, route, nil).status, route)
		}
	}
}

func (e *accessFixture) nativeRoutes() (routes []string) {
	var document struct {
		Paths map[string]map[string]any `json:"paths"`
	}
	callOn(e.t, paddock.Endpoint{URL: e.owner.URL}, "GET /openapi.json", "").decode(e.t, &document)
	for path, methods := range document.Paths {
		for method := range methods {
			routes = append(routes, strings.ToUpper(method)+" "+path)
		}
	}
	return append(routes, "GET /metrics")
}

func TestEveryRouteChecksItsKey(t *testing.T) {
	t.Parallel()
	e := newAccessFixture(t)
	control, content, envd, interpreter := e2b.Routes()
	keyed := e.nativeRoutes()
	for _, route := range control {
		keyed = append(keyed, strings.Replace(route, "{build}", "{draft}", 1))
	}
	require.Greater(t, len(keyed), 150)
	e.checkLists(keyed)
	before := len(events(t, e.without["operator"], ""))
	for _, route := range keyed {
		e.checkRoute(route)
	}
	for _, event := range events(t, e.without["operator"], "")[before:] {
		refused := event.Type == "api.request" && event.Outcome != "ok"
		auditRead := event.Type == "api.request" && strings.HasPrefix(event.Target, "GET /v1/audit")
		assert.True(t, refused || auditRead, "%+v", event)
	}
	e.requireOwnerCanRead(keyed)
	e.checkReferences()
	e.checkGuestRoutes(49983, envd)
	e.checkGuestRoutes(49999, interpreter)
	e.checkContentRoutes(content)
	e.checkMCPTools()
	e.requireOwnerCanRead(keyed)
}

// checkReferences verifies that a stranger cannot use the owner's resources by naming them in a body or a query.
func (e *accessFixture) checkReferences() {
	own := createOn(e.t, e.strangerClient(), paddock.CreateRequest{}).ID
	for _, request := range []string{
		`POST /v1/sandboxes {"from":"{snapshot}"}`,
		`POST /v1/sandboxes {"template":"{template}"}`,
		`POST /v1/sandboxes {"secrets":["{secret}"]}`,
		`POST /v1/sandboxes {"volumes":[{"volume":"{volume}","path":"/v"}]}`,
		`POST /v1/builds {"name":"made","sandbox":"{sandbox}"}`,
		`POST /v1/batches {"volume":"{volume}","tasks":[{"id":"a","command":"true"}]}`,
		`POST /v1/keys {"team":"{team}"}`,
		`GET /v1/keys?team={team}`,
		`POST /v1/sandboxes/` + own + `/rewind {"snapshot":"{snapshot}"}`,
		`POST /v1/sandboxes/` + own + `/fork {"snapshot":"{snapshot}"}`,
		`GET /v1/sandboxes/` + own + `/changes?from={snapshot}`,
		`POST /v1/sandboxes/` + own + `/rewind {"before":"{step}"}`,
		`POST /v1/sandboxes/` + own + `/undo {"command":"{step}"}`,
		`GET /v1/sandboxes/` + own + `/changes?command={step}`,
		`GET /v1/sandboxes/` + own + `/steps/{step}`,
		`GET /v1/sandboxes/` + own + `/turns/{turn}`,
		`GET /v1/audit/events?team={team}`,
		`GET /v1/audit/events?sandbox={sandbox}`,
		`GET /v1/audit/export?team={team}`,
		`GET /v1/usage?team={team}`,
		`POST /v2/sandboxes {"templateID":"{template}"}`,
		`POST /v2/sandboxes {"templateID":"{snapshot}"}`,
	} {
		filled := placeholder.ReplaceAllStringFunc(request, func(name string) string {
			return e.ids[name[1:len(name)-1]]
		})
		parts := append(strings.Fields(filled), "")
		res := callOn(e.t, e.stranger, parts[0]+" "+parts[1], parts[2])
		e.expect(reply{res.StatusCode, res.body}, "another team", request, 403, 404)
	}
	for _, list := range []string{"measurements", "snapshots", "turns"} {
		res := callOn(e.t, e.stranger, "GET /v1/"+list+"?sandbox="+e.ids["sandbox"], "")
		hidden := res.StatusCode == http.StatusNotFound || strings.Contains(res.body, `"items":[]`)
		assert.True(e.t, hidden, "%s: %s", list, res.body)
	}
}

// checkGuestRoutes checks the routes that take a sandbox token. The token has the rights of the key that obtained it.
func (e *accessFixture) checkGuestRoutes(port int, routes []string) {
	anonymous := paddock.Endpoint{URL: e.owner.URL}
	try := func(route, sandbox string, tokens e2bBox) reply {
		return e.send(anonymous, route, nil, "E2b-Sandbox-Id", sandbox, "E2b-Sandbox-Port", fmt.Sprint(port),
			"X-Access-Token", tokens.accessToken)
	}
	ours := e2bBox{Sandbox: &paddock.Sandbox{SandboxInfo: paddock.SandboxInfo{ID: e.ids["sandbox"]}}}
	strangers := e2bUser{e.strangerClient(), e.t}.create("")
	reader := e2bUser{e.without["exec"], e.t}.connect(ours)
	for _, route := range routes {
		e.expect(try(route, ours.ID, e2bBox{}), "no token", route, 401)
		e.expect(try(route, ours.ID, strangers), "another team's token", route, 401)
		// A key needs the read scope to get a token at all.
		if scope := scopesOf(route)[0]; scope != "read" {
			e.expect(try(route, ours.ID, reader), "the token of a key without "+scope, route, 403)
		}
	}
}

// checkContentRoutes checks the routes that take a volume token or an upload token.
func (e *accessFixture) checkContentRoutes(routes []string) {
	strangers := e2bUser{e.strangerClient(), e.t}.ok("POST /volumes", `{"name":"strangers"}`)
	narrow := map[string]map[string]any{
		"exec": e2bUser{e.without["exec"], e.t}.ok("GET /volumes/"+e.ids["volume"], ""),
		"read": e2bUser{e.without["read"], e.t}.ok("POST /volumes", `{"name":"unread"}`),
	}
	try := func(route string, subject, token any) reply {
		overrides := map[string]string{"subject": fmt.Sprint(subject), "token": cmp.Or(fmt.Sprint(token), "none")}
		return e.send(paddock.Endpoint{URL: e.owner.URL, APIKey: fmt.Sprint(token)}, route, overrides)
	}
	for _, route := range routes {
		e.expect(try(route, e.ids["volume"], ""), "no token", route, 401)
		e.expect(try(route, e.ids["volume"], strangers["token"]), "another team's token", route, 401)
		// A key needs the manage scope to get an upload token at all.
		if strings.Contains(route, "/volumecontent") {
			scope := scopesOf(route)[0]
			got := try(route, narrow[scope]["volumeID"], narrow[scope]["token"])
			e.expect(got, "the token of a key without "+scope, route, 403)
		}
	}
}

// checkMCPTools checks the scope of every tool. The MCP URL selects a sandbox by name, and the same name gives the
// stranger a different sandbox.
func (e *accessFixture) checkMCPTools() {
	call := func(as paddock.Endpoint, method, tool, arguments string) response {
		const format = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`
		body := fmt.Sprintf(format, tool, arguments)
		return callOn(e.t, as, method+" /mcp?name=owners-box", body, "Accept", "application/json, text/event-stream")
	}
	for _, method := range []string{"GET", "POST", "DELETE"} {
		assert.Equal(e.t, http.StatusUnauthorized, call(paddock.Endpoint{URL: e.owner.URL}, method, "", "{}").StatusCode)
	}
	const hostname, inTheOwners = `{"command":"hostname"}`, `{"command":"hostname","fork":%q}`
	assert.Contains(e.t, call(e.owner, "POST", "run_command", hostname).body, e.ids["sandbox"])
	assert.Contains(e.t, call(e.stranger, "POST", "run_command", `{"command":"ls /a"}`).body, "No such file")
	assert.Contains(e.t, call(e.stranger, "POST", "run_command", fmt.Sprintf(inTheOwners, e.ids["sandbox"])).body,
		`"isError":true`)
	needs := routeRules{{`^(read|list)_`, "read"}, {`^(snapshot|rewind|fork)$`, "manage"}, {``, "exec"}}
	for _, tool := range must(e.without["operator"].ListTools(e.t.Context()))(e.t) {
		scope, _ := needs.lookup(tool.Name)
		res := call(e.without[scope].Endpoint(), "POST", tool.Name, "{}")
		assert.Regexp(e.t, `lacks the scope \W+`+scope, res.body, tool.Name)
	}
}
