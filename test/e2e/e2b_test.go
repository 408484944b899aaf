package e2e

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// test/clients/e2b runs E2B's own clients. These tests send requests that those clients would never send.

// e2bUser calls the E2B-compatible routes with a Paddock client's key.
type e2bUser struct {
	*paddock.Client

	t *testing.T
}

type e2bBox struct {
	*paddock.Sandbox

	user                      e2bUser
	accessToken, trafficToken string
}

func (u e2bUser) anonymous(route, body string, headers ...string) response {
	u.t.Helper()
	return callOn(u.t, paddock.Endpoint{URL: u.Endpoint().URL}, route, body, headers...)
}

func (u e2bUser) call(route, body string) response {
	u.t.Helper()
	return u.anonymous(route, body, "X-API-Key", strings.Replace(u.Endpoint().APIKey, "pdk_", "e2b_", 1))
}

// ok requires a call to succeed, and returns the JSON object in its reply.
func (u e2bUser) ok(route, body string) (reply map[string]any) {
	u.t.Helper()
	res := u.call(route, body)
	require.Less(u.t, res.StatusCode, 300, "%s: %s", route, res.body)
	_ = json.Unmarshal([]byte(res.body), &reply)
	return reply
}

func (u e2bUser) connection(route, body string) e2bBox {
	u.t.Helper()
	reply := u.ok(route, body)
	box := u.Sandbox(fmt.Sprint(reply["sandboxID"]))
	box.ID = fmt.Sprint(reply["sandboxID"])
	return e2bBox{box, u, fmt.Sprint(reply["envdAccessToken"]), fmt.Sprint(reply["trafficAccessToken"])}
}

func (u e2bUser) create(body string) e2bBox {
	u.t.Helper()
	box := u.connection("POST /v2/sandboxes", body)
	u.t.Cleanup(func() { require.NoError(u.t, box.Delete(context.Background())) })
	return box
}

func (u e2bUser) connect(box e2bBox) e2bBox {
	u.t.Helper()
	return u.connection("POST /v2/sandboxes/"+box.ID+"/connect", `{"timeout": 1}`)
}

func (b e2bBox) guest(port int, route, body string, headers ...string) response {
	b.user.t.Helper()
	routing := []string{"E2b-Sandbox-Id", b.ID, "E2b-Sandbox-Port", fmt.Sprint(port), "Content-Type", "application/json"}
	return b.user.anonymous(route, body, append(routing, headers...)...)
}

// statuses returns the HTTP statuses of a file stat, a file write, a cell and a list of contexts.
func (b e2bBox) statuses() []int {
	b.user.t.Helper()
	token := []string{"X-Access-Token", b.accessToken}
	return []int{
		b.guest(49983, "POST /filesystem.Filesystem/Stat", `{"path": "/"}`, token...).StatusCode,
		b.guest(49983, "POST /files?path=a", "x", token...).StatusCode,
		b.guest(49999, "POST /execute", `{"code": "true", "language": "bash"}`, token...).StatusCode,
		b.guest(49999, "GET /contexts", "", "E2b-Traffic-Access-Token", b.trafficToken).StatusCode,
	}
}

func (b e2bBox) signed(operation, path string) string {
	sum := sha256.Sum256([]byte(path + ":" + operation + "::" + b.accessToken))
	return "/files?" + url.Values{
		"path":      {path},
		"signature": {"v1_" + base64.RawStdEncoding.EncodeToString(sum[:])},
	}.Encode()
}

func teamOf(t *testing.T, client *paddock.Client) string {
	t.Helper()
	me, err := client.Me(t.Context())
	require.NoError(t, err)
	return me.Team.ID
}

func TestE2BTokensHaveTheirKeysRightsForOneSandbox(t *testing.T) {
	t.Parallel()
	owner := e2bUser{newTeam(t), t}
	box := owner.create(`{"network": {"allowPublicTraffic": false}}`)
	other := owner.create("")
	visit := func(b e2bBox) int {
		return b.guest(8000, "GET /", "", "E2b-Traffic-Access-Token", b.trafficToken).StatusCode
	}
	require.Equal(t, []any{[]int{200, 200, 200, 200}, 502}, []any{box.statuses(), visit(box)})
	for _, tokens := range [][2]string{{}, {other.accessToken, other.trafficToken}, {box.trafficToken, box.accessToken}} {
		forged := box
		forged.accessToken = tokens[0]
		forged.trafficToken = tokens[1]
		require.Equal(t, []any{[]int{401, 401, 401, 401}, 403}, []any{forged.statuses(), visit(forged)})
	}

	reader := e2bUser{newKey(t, teamOf(t, owner.Client), "read"), t}.connect(box)
	require.Equal(t, []any{[]int{200, 403, 403, 200}, 403}, []any{reader.statuses(), visit(reader)})
	for _, route := range []string{
		"POST /v2/sandboxes",
		"DELETE /sandboxes/" + box.ID,
		"POST /sandboxes/" + box.ID + "/pause",
		"PUT /sandboxes/" + box.ID + "/network",
	} {
		require.Equal(t, 403, reader.user.call(route, "").StatusCode, route)
	}
	for _, route := range []string{
		"GET /sandboxes/%s",
		"POST /v2/sandboxes/%s/connect",
		"DELETE /sandboxes/%s",
		"GET /sandboxes/%s/metrics",
		"POST /sandboxes/%s/fork",
	} {
		require.Equal(t, 404, e2bUser{newTeam(t), t}.call(fmt.Sprintf(route, box.ID), "").StatusCode, route)
		require.Equal(t, 401, owner.anonymous(fmt.Sprintf(route, box.ID), "").StatusCode, route)
	}

	require.Equal(t, "x", owner.anonymous("GET "+reader.signed("read", "a"), "").body)
	require.Equal(t, 403, owner.anonymous("POST "+reader.signed("write", "a"), "y").StatusCode)
	require.Equal(t, 401, owner.anonymous("POST "+box.signed("read", "a"), "y").StatusCode)
	require.Equal(t, 401,
		owner.anonymous("GET "+strings.Replace(box.signed("read", "a"), "path=a", "path=b", 1), "").StatusCode)

	log, err := json.Marshal(events(t, owner.Client, ""))
	require.NoError(t, err)
	require.Contains(t, string(log), "file.write")
	require.NotRegexp(t, "signature=v1|"+box.accessToken+"|"+box.trafficToken, string(log))

	key, _, _ := strings.Cut(reader.accessToken, "-")
	require.NoError(t, shared.Client.RevokeKey(t.Context(), key))
	require.Equal(t, []int{401, 401, 401, 401}, reader.statuses())
	require.Equal(t, 401, owner.anonymous("GET "+reader.signed("read", "a"), "").StatusCode)
}

func TestE2BVolumeTokensOpenOneVolume(t *testing.T) {
	t.Parallel()
	u := e2bUser{newTeam(t), t}
	first := u.ok("POST /volumes", `{"name": "first"}`)
	second := u.ok("POST /volumes", `{"name": "second"}`)
	for token, status := range map[any]int{first["token"]: 201, second["token"]: 401, "": 401} {
		route := fmt.Sprintf("PUT /volumecontent/%s/file?path=/a", first["volumeID"])
		require.Equal(t, status, u.anonymous(route, "x", "Authorization", fmt.Sprint("Bearer ", token)).StatusCode)
	}
}

func TestE2BSandboxesOutliveTheServer(t *testing.T) {
	t.Parallel()
	s := newWorldServer(t)
	u := e2bUser{s.Client, t}
	host := serve(hello)
	box := u.create(`{"network": {"rules": {"` + host + `": [{"transform": {"headers": {"X-Kept": "sealed-text"}}}]}}}`)
	require.NoError(t, s.Signal(syscall.SIGKILL))
	require.NoError(t, s.Start())
	require.Equal(t, []int{200, 200, 200, 200}, box.statuses())

	u.ok("POST /sandboxes/"+box.ID+"/pause", "")
	require.Equal(t, []int{503, 502, 502, 502}, box.statuses(), "only a connect wakes it")
	u.connect(box)
	u.ok("POST /sandboxes/"+box.ID+"/timeout", `{"timeout": 600}`)
	require.Equal(t, "x", u.anonymous("GET "+box.signed("read", "a"), "").body)
	sh(t, box.Sandbox, "curl -f https://"+host)
	require.Contains(t, world.Seen(host)[0], "X-Kept: sealed-text")
	require.NotContains(t, readLocal(t, s.Home+"/paddock.db")+readLocal(t, s.Home+"/paddock.db-wal"), "sealed-text")
}

func TestE2BInternetAccessStaysWithinTheCeiling(t *testing.T) {
	t.Parallel()
	inside := serve(hello)
	outside := serve(hello)
	for reached, ceiling := range map[string][]string{"hello": {inside}, "": {}} {
		key, err := shared.Client.CreateKey(t.Context(), paddock.KeyRequest{Team: teamOf(t, newTeam(t)), Ceiling: ceiling})
		require.NoError(t, err)
		client, err := paddock.NewClient(paddock.Options{URL: shared.Client.Endpoint().URL, APIKey: key.Secret})
		require.NoError(t, err)
		u := e2bUser{client, t}
		require.Equal(t, reached,
			sh(t, u.create("").Sandbox, fmt.Sprintf("curl -sf https://%s; curl -sf https://%s; true", inside, outside)))
		refused := u.call("POST /v2/sandboxes", `{"network": {"allowOut": ["`+outside+`"], "denyOut": ["0.0.0.0/0"]}}`)
		require.Equal(t, 403, refused.StatusCode)
		require.Contains(t, refused.body, "beyond the ceiling")
	}
	require.Empty(t, world.Seen(outside))
}

func TestE2BHeadersGoOnlyToTheirOwnHosts(t *testing.T) {
	t.Parallel()
	u := e2bUser{newTeam(t), t}
	echo := func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "[%s|%s]", r.Header.Get("X-Wide"), r.Header.Get("X-Close"))
	}
	closest := serve(echo)
	other := serve(echo)
	require.NoError(t, errOf(u.SetSecret(t.Context(), paddock.SecretRequest{
		Name:  "scoped",
		Value: "scoped-value",
		Scope: []string{closest + "/in/*"},
	})))
	rules := func(host string) string {
		return `{"network": {"rules": {"*.mock.test": [{"transform": {"headers": {"X-Wide": "wide"}}}],
			"` + host + `": [{"transform": {"headers": {"X-Close": "a ${e2b.secrets.scoped}"}}}]}}}`
	}
	box := u.create(rules(closest))
	require.Equal(t, "[|a ************][|][wide|][|]", sh(t, box.Sandbox,
		fmt.Sprintf("curl -sf https://%[1]s/in/ https://%[1]s/out https://%[2]s http://%[2]s", closest, other)))
	require.Contains(t, world.Seen(closest)[0], "X-Close: a scoped-value")
	require.Len(t, events(t, u.Client, box.ID, "secret.use"), 1)
	require.Contains(t, u.call("POST /v2/sandboxes", rules(other)).body, "outside the scope of the secret scoped")

	reader := e2bUser{newKey(t, teamOf(t, u.Client), "read"), t}
	require.Contains(t, u.call("GET /sandboxes/"+box.ID, "").body, "X-Wide")
	require.NotContains(t, fmt.Sprint(reader.ok("GET /sandboxes/"+box.ID, "")), "X-Wide")

	// A secret in a variable must not act like a grant, which would allow traffic to the secret's scope.
	closed := u.create(`{"envVars": {"KEY": "${e2b.secrets.scoped}"}, "allow_internet_access": false}`)
	require.Regexp(t, `^paddock-placeholder-\w+ 403$`,
		sh(t, closed.Sandbox, "echo $KEY $(curl -so /dev/null -w '%{http_code}' https://"+closest+"/in/)"))
}

func TestE2BSettingsAreRefusedByName(t *testing.T) {
	t.Parallel()
	u := e2bUser{newTeam(t), t}
	u.ok("POST /secrets", `{"name": "loose", "value": "loose-value"}`)
	const create = "POST /v2/sandboxes"
	id := u.create("").ID
	for named, call := range map[string][2]string{
		"iam":                  {create, `{"iam": {"tokens": {"a": {}}}}`},
		"egressProxy":          {create, `{"network": {"egressProxy": {"address": "proxy.test:1080"}}}`},
		"dnsServers":           {create, `{"network": {"dnsServers": ["203.0.113.1"]}}`},
		"exposeLocalhostPorts": {create, `{"network": {"exposeLocalhostPorts": false}}`},
		"teleport":             {create, `{"network": {"teleport": true}}`},
		"denyOut":              {create, `{"network": {"allowOut": ["a.test"]}}`},
		"Transfer-Encoding": {
			create,
			`{"network": {"rules": {"a.test": [{"transform": {"headers": {"Transfer-Encoding": "x"}}}]}}}`,
		},
		"X-Split": {
			create,
			`{"network": {"rules": {"a.test": [{"transform": {"headers": {"X-Split": "a\r\nHost: b"}}}]}}}`,
		},
		"has no scope":      {create, `{"envVars": {"A": "${e2b.secrets.loose}"}}`},
		"longer variable":   {create, `{"envVars": {"A": "Bearer ${e2b.secrets.loose}"}}`},
		"memoryMB":          {"POST /v2/sandboxes/" + id + "/connect", `{"memoryMB": 128}`},
		"tag on a snapshot": {"POST /sandboxes/" + id + "/snapshots", `{"name": "a:v1"}`},
		"maxCpuCount":       {"POST /v3/templates", `{"name": "a", "maxCpuCount": 2}`},
		"colour":            {"GET /v2/sandboxes?colour=red", ""},
		"GET \"/teams\"":    {"GET /teams", ""},
	} {
		res := u.call(call[0], call[1])
		var failure struct{ Message string }
		res.decode(t, &failure)
		require.Equal(t, 400, res.StatusCode, res.body)
		require.Contains(t, failure.Message, named)
	}
	boxes, err := u.List(t.Context(), paddock.ListFilter{})
	require.NoError(t, err)
	require.Len(t, boxes, 1)
}
