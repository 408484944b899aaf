package e2e

import (
	"context"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// These are the last revision of MCP that has sessions, and the first revision that does not.
const withSessions, sessionless = "2025-11-25", "2026-07-28"

type withKey string

func (k withKey) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(k))
	return http.DefaultTransport.RoundTrip(r)
}

func overHTTP(client *paddock.Client, query string) mcp.Transport {
	to := client.Endpoint()
	return &mcp.StreamableClientTransport{
		Endpoint:   to.URL + "/mcp?" + query,
		HTTPClient: &http.Client{Transport: withKey(to.APIKey)},
	}
}

func mcpCommand(client *paddock.Client, flags ...string) *exec.Cmd {
	cmd := shared.Command(append([]string{"mcp"}, flags...)...)
	cmd.Env = append(cmd.Env, "PADDOCK_URL="+client.Endpoint().URL, "PADDOCK_API_KEY="+client.Endpoint().APIKey)
	return cmd
}

func overStdio(cmd *exec.Cmd) mcp.Transport {
	return &mcp.CommandTransport{Command: cmd, TerminateDuration: time.Minute}
}

type mcpClient struct {
	*mcp.ClientSession

	t        *testing.T
	progress *syncBuffer
}

func connectMCP(t *testing.T, transport mcp.Transport, revision string) mcpClient {
	t.Helper()
	progress := &syncBuffer{}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) {
			_, _ = progress.Write([]byte(req.Params.Message))
		},
	}).Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	require.NoError(t, err)
	t.Cleanup(func() { _ = session.Close() })
	require.Equal(t, revision, session.InitializeResult().ProtocolVersion)
	return mcpClient{session, t, progress}
}

// use calls a tool and returns the text parts of the result. It is safe to call from any goroutine.
func (c mcpClient) use(name string, args toolArgs, isError bool) (texts []string) {
	c.t.Helper()
	result, err := c.CallTool(c.t.Context(), &mcp.CallToolParams{Name: name, Arguments: args})
	if !assert.NoError(c.t, err) {
		return []string{""}
	}
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			texts = append(texts, text.Text)
		}
	}
	assert.Equal(c.t, isError, result.IsError, texts)
	return texts
}

func (c mcpClient) sh(script string) string {
	c.t.Helper()
	return strings.TrimSuffix(c.use("run_command", toolArgs{"command": script}, false)[0], "\n[Exit code 0.]")
}

func awaitNoSandbox(t *testing.T, client *paddock.Client) {
	t.Helper()
	await(t, "the sandboxes to go", func() bool { return len(idsOf(t, client, paddock.ListFilter{})) == 0 })
}

func TestMCPSessionLifecycle(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ transport, revision string }{
		{"stdio", withSessions},
		{"stdio", sessionless},
		{"http", withSessions},
		{"http", sessionless},
	} {
		t.Run(c.transport+" "+c.revision, func(t *testing.T) {
			t.Parallel()
			team := newTeam(t)
			host := serve(hello)
			transport := overHTTP(team, "template=base&memory=512m&env=A=b&allow="+host)
			if c.transport == "stdio" {
				transport = overStdio(mcpCommand(team, "--template", "base", "--memory", "512m", "--env", "A=b", "--allow", host))
			}
			client := connectMCP(t, transport, c.revision)
			require.Contains(t, client.InitializeResult().Instructions, "sandbox")
			listed, err := client.ListTools(t.Context(), nil)
			require.NoError(t, err)
			require.Len(t, listed.Tools, 14)
			require.Equal(t, "edit_file", listed.Tools[0].Name)
			require.Equal(t, &mcp.ToolAnnotations{
				DestructiveHint: new(true),
				OpenWorldHint:   new(false),
			}, listed.Tools[0].Annotations)
			require.Empty(t, idsOf(t, team, paddock.ListFilter{}))

			var first sync.WaitGroup
			for range 4 {
				first.Go(func() { client.sh("echo $A >> f") })
			}
			first.Wait()
			require.Equal(t, "b\nb\nb\nb\nhello", client.sh("cat f; curl -s https://"+host))
			client.use("write_file", toolArgs{"path": "a.json", "content": toolArgs{"a": 1}}, false)
			require.Equal(t, "{\n  \"a\": 1\n}", client.sh("cat a.json"))
			boxes, err := team.List(t.Context(), paddock.ListFilter{})
			require.NoError(t, err)
			require.Len(t, boxes, 1)
			require.Equal(t, []any{paddock.Size(512 << 20), "delete"}, []any{boxes[0].Memory, boxes[0].OnExpire})
			box := team.Sandbox(boxes[0].ID)

			// Each tool call renews the sandbox's lifetime.
			require.NoError(t, errOf(box.Update(t.Context(), paddock.UpdateRequest{TTL: new(paddock.Hour)})))
			client.use("run_code", toolArgs{"code": "k = 7"}, false)
			info, err := box.Info(t.Context())
			require.NoError(t, err)
			require.WithinDuration(t, time.Now().Add(24*time.Hour), *info.ExpiresAt, time.Hour)

			cancel := func(name string, args toolArgs, when func()) {
				ctx, cancel := context.WithCancel(t.Context())
				var calling sync.WaitGroup
				calling.Go(func() {
					assert.Error(t, errOf(client.CallTool(ctx, &mcp.CallToolParams{
						Name:      name,
						Arguments: args,
						Meta:      mcp.Meta{"progressToken": name},
					})))
				})
				when()
				cancel()
				calling.Wait()
			}
			cancel("run_command", toolArgs{"command": "sleep 3000", "timeout": 3600}, func() {
				client.progress.await(t, "Running run_command")
				sh(t, box, "until pgrep -f '^sleep 3000'; do sleep 0.02; done")
			})
			await(t, "the kill", func() bool { return sh(t, box, "pgrep -cf '^sleep 3000' || true") == "0" })
			cancel("run_code", toolArgs{"code": "import time; open('began', 'w').close(); time.sleep(3000)", "timeout": 3600},
				func() {
					sh(t, box, "until [ -e began ]; do sleep 0.02; done")
				})
			require.Equal(t, []string{"7\n"}, client.use("run_code", toolArgs{"code": "k"}, false))

			client.use("fork", nil, false)
			// A sessionless client cannot tell the server that it is done.
			if c.transport == "http" && c.revision == sessionless {
				require.NoError(t,
					errOf(box.Update(t.Context(), paddock.UpdateRequest{TTL: new(paddock.Duration(time.Millisecond))})))
			}
			require.NoError(t, client.Close())
			awaitNoSandbox(t, team)
		})
	}
}

func TestMCPClientsOverHTTPGetTheirOwnSandboxes(t *testing.T) {
	t.Parallel()
	team := newTeam(t)
	t.Cleanup(func() {
		boxes, _ := team.List(context.Background(), paddock.ListFilter{})
		for _, box := range boxes {
			require.NoError(t, team.Sandbox(box.ID).Delete(context.Background()))
		}
	})
	sandboxOf := func(client *paddock.Client, query, revision string) string {
		c := connectMCP(t, overHTTP(client, "template=base&"+query), revision)
		defer c.Close()
		return c.sh("hostname")
	}
	open := connectMCP(t, overHTTP(team, "template=base"), withSessions)
	require.Contains(t, open.use("list_files", nil, false)[1], "began a new sandbox")
	own := open.sh("hostname")
	require.NotEqual(t, own, sandboxOf(team, "", withSessions))

	common := sandboxOf(team, "", sessionless)
	alice := sandboxOf(team, "session=alice", withSessions)
	named := sandboxOf(team, "name=notes", withSessions)
	require.Equal(t, []string{common, alice, named}, []string{
		sandboxOf(team, "", sessionless),
		sandboxOf(team, "session=alice", sessionless),
		sandboxOf(team, "name=notes", sessionless),
	})
	stdio := connectMCP(t, overStdio(mcpCommand(team, "--name", "notes")), withSessions)
	require.Equal(t, named, stdio.sh("hostname"))
	require.NoError(t, stdio.Close())

	// A session ID is useless with a different key.
	me, err := team.Me(t.Context())
	require.NoError(t, err)
	for _, other := range []*paddock.Client{newTeam(t), newKey(t, me.Team.ID)} {
		require.Equal(t, http.StatusNoContent,
			callOn(t, other.Endpoint(), "DELETE /mcp?template=base", "", "Mcp-Session-Id", open.ID()).StatusCode)
	}
	require.Equal(t, []string{own, common, alice, named}, idsOf(t, team, paddock.ListFilter{}))
	notes, err := team.Sandbox("notes").Info(t.Context())
	require.NoError(t, err)
	require.Nil(t, notes.ExpiresAt)

	narrow := newKey(t, me.Team.ID, "read", "exec")
	require.Equal(t, named, sandboxOf(narrow, "name=notes", withSessions))
	require.Contains(t, connectMCP(t, overHTTP(narrow, ""), withSessions).use("list_files", nil, true)[0],
		`lacks the scope "manage"`)
	require.Contains(t, connectMCP(t, overHTTP(team, "template=nothing"), withSessions).use("list_files", nil, true)[0],
		`no template "nothing"`)
	otherIsolation := map[string]string{"gvisor": "microvm", "microvm": "gvisor"}[notes.Isolation]
	require.Contains(t,
		connectMCP(t, overHTTP(team, "name=notes&isolation="+otherIsolation), withSessions).use("list_files", nil, true)[0],
		"its isolation is")

	// The model is told when its sandbox has been replaced.
	require.NoError(t, team.Sandbox(own).Delete(t.Context()))
	require.Contains(t, open.use("list_files", nil, false)[1], "began a new sandbox")
}

func TestMCPOverHTTPRefusesBadRequests(t *testing.T) {
	t.Parallel()
	const ping = `{"jsonrpc": "2.0", "id": 1, "method": "ping"}`
	accept := []string{"Accept", "application/json, text/event-stream"}
	require.Contains(t, call(t, "POST /mcp", ping, accept...).body, `"result":{}`)
	require.Equal(t, "unauthenticated",
		callOn(t, paddock.Endpoint{URL: shared.Client.Endpoint().URL}, "POST /mcp", ping, accept...).problem(t).Code)
	for query, want := range map[string]string{
		"alow=pypi":        `unknown parameter "alow"`,
		"name=":            "is empty",
		"name=a&name=b":    "more than once",
		"name=a&session=b": "both",
		"memory=lots":      "memory cannot be",
		"ttl=soon":         "ttl cannot be",
		"env=A":            "KEY=VALUE",
		"volume=data":      "NAME:/PATH",
	} {
		require.Contains(t, call(t, "POST /mcp?"+query, ping, accept...).problem(t).Detail, want)
	}
	require.Equal(t, http.StatusBadRequest, call(t, "POST /mcp", "{", accept...).StatusCode)
	require.Equal(t, http.StatusMethodNotAllowed, call(t, "GET /mcp", "", accept...).StatusCode)
}

// This test uses plain HTTP because the library's client also drops the request that it cancels. That would hide a
// server that ignores the notification.
func TestMCPHandlesACancellationNotification(t *testing.T) {
	t.Parallel()
	box := createOn(t, shared.Client, paddock.CreateRequest{Name: "mcp-notice"})
	post := func(session, body string) response {
		return call(t, "POST /mcp?name=mcp-notice", body, "Accept", "application/json, text/event-stream",
			"Mcp-Session-Id", session)
	}
	var calling sync.WaitGroup
	calling.Go(func() {
		post("mine", `{"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": {"name": "run_command", `+
			`"arguments": {"command": "sleep 3000", "timeout": 3600}}}`)
	})
	sh(t, box, "until pgrep -x sleep -a | grep -q 3000; do sleep 0.02; done")
	const notice = `{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}`
	require.Equal(t, http.StatusAccepted, post("another", notice).StatusCode)
	sh(t, box, "pgrep -f '^sleep 3000'")
	post("mine", notice)
	await(t, "the kill", func() bool { return sh(t, box, "pgrep -cf '^sleep 3000' || true") == "0" })
	calling.Wait()
}

func TestMCPOverStdioExitsInTheMiddleOfACall(t *testing.T) {
	t.Parallel()
	for _, end := range []string{"stdin closes", "a signal"} {
		team := newTeam(t)
		cmd := mcpCommand(team, "--template", "base")
		in, err := cmd.StdinPipe()
		require.NoError(t, err)
		var stdout, stderr syncBuffer
		cmd.Stdout = &stdout
		cmd.Stderr = &stderr
		require.NoError(t, cmd.Start())
		const messages = `{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2024-11-05", ` +
			`"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}}` + "\n" +
			`{"jsonrpc": "2.0", "method": "notifications/initialized"}` + "\n" +
			`{"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "run_command", ` +
			`"arguments": {"command": "sleep 3000", "timeout": 3600}, "_meta": {"progressToken": 1}}}` + "\n"
		require.NoError(t, errOf(in.Write([]byte(messages))))
		stdout.await(t, "Running run_command")
		if end == "a signal" {
			require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		} else {
			require.NoError(t, in.Close())
		}
		awaitNoSandbox(t, team)
		require.NoError(t, cmd.Wait(), stderr.String())
		require.Regexp(t, `^(\{"jsonrpc":"2.0",.*\}\n)+$`, stdout.String())
	}
}

func TestMCPOutlivesTheServer(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0")
	web := connectMCP(t, overHTTP(s.Client, "template=base"), withSessions)
	local := connectMCP(t, overStdio(s.Command("mcp", "--template", "base")), withSessions)
	webBox := web.sh("hostname")
	localBox := s.Client.Sandbox(local.sh("hostname"))

	// Stopping the server must not cancel a call in progress.
	var calling sync.WaitGroup
	calling.Go(func() {
		assert.Equal(t, "once", local.sh("echo once >> f; until [ -e go ]; do sleep 0.02; done; cat f"))
	})
	sh(t, localBox, "until [ -e f ]; do sleep 0.02; done")
	require.NoError(t, s.Signal(syscall.SIGTERM))
	require.NoError(t, s.Start())
	sh(t, localBox, "touch go")
	calling.Wait()

	require.NoError(t, s.Signal(syscall.SIGKILL))
	require.Equal(t, "once", local.sh("cat f"), "it starts the home's server again")
	require.Equal(t, webBox, web.sh("hostname"))
	require.NoError(t, web.Close())
	require.NoError(t, local.Close())
	require.Empty(t, idsOf(t, s.Client, paddock.ListFilter{}))
}
