package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func curlStatus(t *testing.T, box *paddock.Sandbox, args string) string {
	t.Helper()
	return run(t, box, paddock.CommandRequest{Script: "curl -s -o /dev/null -w '%{http_code}' " + args}).Stdout
}

func TestARefusalNamesTheRuleThatWouldAllowIt(t *testing.T) {
	t.Parallel()
	host := serve(hello)
	box := newBox(t)
	for _, c := range []struct{ script, rule string }{
		{"curl -fsS https://HOST/", "HOST"},
		{"curl -sS --fail-with-body -d x https://HOST/it\\'s", "POST HOST/it%27s"},
		{"exec 3<>/dev/tcp/HOST/5432", "tcp://HOST:5432"},
		{
			`python3 -c 'import socket; s = socket.create_connection(("HOST", 443)); s.send(b"\0"); assert s.recv(1)' || exit`,
			"tcp://HOST:443",
		},
		{"exec 3<>/dev/tcp/203.0.113.1/22", "tcp://203.0.113.1:22"},
	} {
		script := strings.ReplaceAll(c.script, "HOST", host)
		rule := strings.ReplaceAll(c.rule, "HOST", host)
		refused := run(t, box, paddock.CommandRequest{Script: script})
		require.False(t, refused.OK(), script)
		require.Contains(t, refused.Notice, fmt.Sprintf("paddock net allow %s '%s'", box.ID, rule), script)
		cli(t, shared, "", "net", "allow", box.ID, rule)
		// That rule is a raw tunnel to a server that expects TLS.
		if !strings.HasSuffix(rule, ":443") {
			sh(t, box, script)
		}
		require.NoError(t, errOf(box.UpdateNetwork(t.Context(),
			paddock.NetworkChange{Rules: []paddock.Rule{{Action: "allow", Rule: "GET " + host}}})))
	}
	require.Contains(t, sh(t, box, "curl -s https://other.test/; true"), "paddock net allow "+box.ID+" 'other.test'")
	require.Equal(t, "true", sh(t, box, `curl -s --json {} https://other.test/ | jq '.error | contains("net allow")'`))
}

func TestRulesFromTheCLI(t *testing.T) {
	t.Parallel()
	host := serve(hello)
	id := cli(t, shared, "", "create", "--allow", "HTTPS://"+strings.ToUpper(host)+"./", "--allow", "bücher.test",
		"--deny", host+"/admin/*")
	box := shared.Client.Sandbox(id)
	defer box.Delete(t.Context())
	require.Equal(t, "200 403 404", curlStatus(t, box, "https://"+host)+" "+curlStatus(t, box, "https://"+host+"/admin")+
		" "+curlStatus(t, box, "https://bücher.test"))

	cli(t, shared, "", "net", "allow", id, "GET "+host+"/admin/status")
	cli(t, shared, "", "net", "deny", id, "BÜCHER.test")
	require.Equal(t, "200 403",
		curlStatus(t, box, "https://"+host+"/admin/status")+" "+curlStatus(t, box, "https://bücher.test"))
	listed := cli(t, shared, "", "net", "ls", id)
	require.Regexp(t,
		`(?s)deny +xn--bcher-kva.test .*allow +GET \S+/admin/status .*deny +\S+/admin/\* .*allow +`+host+` .*deny +all else`,
		listed)

	for want, args := range map[string][]string{
		`allow[1]: the rule "x.test:0" is wrong at column 8`: {"allow", id, "good.test", "x.test:0"},
		`has no rule "absent.test"`:                          {"rm", id, host, "absent.test"},
		"--private-range 10.0.0.0/8":                         {"allow", id, "10.0.0.0/8"},
		"max_connections is 9999":                            {"limit", id, "--max-connections", "9999"},
	} {
		result := shared.CLI(append([]string{"net"}, args...)...)
		require.Equal(t, 1, result.Status)
		require.Contains(t, result.Stderr, want)
	}
	for _, c := range []struct{ body, want string }{
		{
			`{"rules": [{"action": "allow", "rule": "a.test"}, {"action": "allow", "rule": "b.test", "port": 1}]}`,
			`there is no field "rules[1].port"`,
		},
		{`{"rules": [{"action": "permit", "rule": "a.test"}]}`, "rules[0].action"},
		{`{"allow": ["a.test"], "alow": []}`, `there is no field "alow"`},
	} {
		require.Contains(t, call(t, "PATCH /v1/sandboxes/"+id+"/network", c.body).problem(t).Detail, c.want)
	}
	require.Equal(t, listed, cli(t, shared, "", "net", "ls", id), "the old policy stays")
	cli(t, shared, "", "net", "rm", id, host+".")
	require.Equal(t, "403", curlStatus(t, box, "https://"+host))
}

func TestAWithdrawnRuleClosesItsFlowsAndNoOthers(t *testing.T) {
	t.Parallel()
	gone := make(chan struct{}, 9)
	withdrawn := serve(endlessStream(gone))
	kept := serve(endlessStream(make(chan struct{}, 1)))
	sockets := serve(greetAndEcho)
	flood := serve(func(w http.ResponseWriter, _ *http.Request) {
		for _, err := w.Write([]byte("begun")); err == nil; {
			_, err = w.Write(make([]byte, 1<<20))
		}
	})
	box := newBoxAllowing(t, withdrawn, kept, sockets, flood)
	installGoClient(t, box)
	var commands []*paddock.Command
	for _, script := range []string{
		"curl -sSN https://" + kept, "curl -sSN --http1.1 https://" + withdrawn, "curl -sSN --http2 https://" + withdrawn,
		"client websocket wss://" + sockets + " wait | sed -u s/MessageBinary/begun/; exit ${PIPESTATUS[0]}",
		"curl -sSN https://" + flood + " | { head -c5; sleep 600; }", // This client stops reading.
	} {
		commands = append(commands, start(t, box, paddock.CommandRequest{Script: script}))
		awaitOutput(t, commands[len(commands)-1], "begun")
	}
	require.NoError(t, errOf(box.UpdateNetwork(t.Context(), paddock.NetworkChange{
		Remove: []string{withdrawn, flood},
		Deny:   []string{sockets},
	})))
	ends := events(t, shared.Client, box.ID, "net.response")
	require.Len(t, ends, 4, "they are over when the call returns")
	for _, e := range ends {
		require.Equal(t, "its rules or secrets changed", e.Details["error"])
	}
	<-gone
	<-gone
	for _, command := range commands[1:4] {
		ended, err := command.Wait(t.Context())
		require.NoError(t, err)
		require.False(t, ended.OK(), "a stream that was cut must not look whole")
	}
	survivor, err := commands[0].Info(t.Context())
	require.NoError(t, err)
	require.Nil(t, survivor.ExitCode)
}

func TestCeilings(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	a := serve(hello)
	b := serve(hello)
	admin := newTeam(t, "read", "exec", "manage", "admin")
	keyOf := func(parent *paddock.Client, ceiling []string) *paddock.Client {
		key, err := parent.CreateKey(ctx, paddock.KeyRequest{
			Scopes:  []string{"read", "exec", "manage", "admin"},
			Ceiling: ceiling,
		})
		require.NoError(t, err)
		client, err := paddock.NewClient(paddock.Options{URL: shared.Client.Endpoint().URL, APIKey: key.Secret})
		require.NoError(t, err)
		return client
	}
	reach := func(box *paddock.Sandbox) string {
		return curlStatus(t, box, "https://"+a) + " " + curlStatus(t, box, "https://"+b)
	}
	narrow := keyOf(admin, []string{a})
	free := createOn(t, admin, paddock.CreateRequest{Allow: []string{"*"}})
	bound := createOn(t, keyOf(narrow, []string{"*"}), paddock.CreateRequest{Allow: []string{"*"}})
	require.Equal(t, "200 200", reach(free))
	require.Equal(t, "200 403", reach(bound), "a key's keys are under its ceiling")
	requireCode(t, "forbidden", errOf(narrow.Create(ctx, paddock.CreateRequest{Allow: []string{b}})))
	requireCode(t, "forbidden", errOf(keyOf(admin, []string{}).Create(ctx, paddock.CreateRequest{Allow: []string{"*"}})))
	requireCode(t, "forbidden",
		errOf(admin.Sandbox(bound.ID).UpdateNetwork(ctx, paddock.NetworkChange{Allow: []string{b}})))
	requireCode(t, "forbidden",
		errOf(narrow.Sandbox(free.ID).UpdateNetwork(ctx, paddock.NetworkChange{Allow: []string{b}})))

	secret := paddock.SecretRequest{Name: "KEY", Value: "hunter2", Scope: []string{a}}
	require.NoError(t, errOf(narrow.SetSecret(ctx, secret)))
	secret.Scope = []string{b}
	requireCode(t, "forbidden", errOf(narrow.SetSecret(ctx, secret)))

	me, err := admin.Me(ctx)
	require.NoError(t, err)
	cli(t, shared, "", "team", "set", me.Team.Name, "--ceiling", b)
	require.Equal(t, "403 200 403 403", reach(free)+" "+reach(bound))
	requireCode(t, "forbidden", errOf(admin.UpdateTeam(ctx, me.Team.ID, paddock.TeamChange{NoCeiling: true})))
	cli(t, shared, "", "team", "set", me.Team.Name, "--ceiling", "none")
	require.Equal(t, "403 403", reach(free))
	cli(t, shared, "", "team", "set", me.Team.Name, "--no-ceiling")
	require.Equal(t, "200 200", reach(free))
}

func TestAMirrorTakesThePlaceOfItsPreset(t *testing.T) {
	t.Parallel()
	mirror := serve(http.NotFound)
	s := newWorldServer(t, "PADDOCK_PYPI_MIRROR=https://"+mirror+"/root/simple/")
	box := createOn(t, s.Client, paddock.CreateRequest{Allow: []string{"pypi"}})
	sh(t, box, "! sudo pip install absent")
	require.Contains(t, world.Seen(mirror)[0], "GET /root/simple/absent/ ")
	network, err := box.Network(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{"GET,HEAD " + mirror}, network.Presets["pypi"])
	for _, preset := range []string{"npm", "apt", "go"} {
		require.NotEmpty(t, network.Presets[preset], "the template's own tools name the hosts of %s", preset)
	}
}

func TestAFloodOfRefusalsIsCounted(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	sh(t, box, `#!/usr/bin/python3
import socket
for port in range(1, 3001):
    s = socket.socket(); s.connect_ex(("203.0.113.1", port)); s.close()`)
	await(t, "every refusal to be accounted for", func() bool {
		refusals := events(t, shared.Client, box.ID, "net.refusal")
		total := 0.0
		for _, e := range refusals {
			count, _ := e.Details["count"].(float64)
			total += max(count, 1)
		}
		return total == 3000
	})
}

func TestUnreadRepliesStayWithinTheBudget(t *testing.T) {
	t.Parallel()
	host := serve(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 600<<10)) })
	box := createOn(t, shared.Client, paddock.CreateRequest{
		Allow:  []string{host},
		Budget: paddock.Budget{MaxConnections: 1},
	})
	holder := start(t, box, paddock.CommandRequest{Script: `#!/usr/bin/python3
import socket, time
s = socket.socket(); s.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096); s.connect(("` + host + `", 80))
s.send(b"GET / HTTP/1.0\r\nHost: ` + host + `\r\n\r\n"); time.sleep(600)`})
	await(t, "the gateway to be done with the reply", func() bool {
		return len(events(t, shared.Client, box.ID, "net.response")) == 1
	})
	require.Equal(t, "000", curlStatus(t, box, "http://"+host))
	require.NoError(t, holder.Kill(t.Context()))
	await(t, "the place to be free", func() bool { return curlStatus(t, box, "http://"+host) == "200" })
}
