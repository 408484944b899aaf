package mcp_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/server/servertest"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// revisionWithSessions is the last revision of MCP that has session IDs.
const revisionWithSessions = "2025-11-25"

// withServer runs a test on a fake clock.
func withServer(t *testing.T, test func(*testing.T, *servertest.Server)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, servertest.New(t)) })
}

// keyTransport adds the server's API key to requests.
type keyTransport struct{ server *servertest.Server }

func (k keyTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+k.server.Secret)
	return k.server.HTTP.Transport.RoundTrip(req)
}

type client struct {
	*protocol.ClientSession

	t *testing.T
}

func connect(t *testing.T, server *servertest.Server, query string) client {
	t.Helper()
	transport := &protocol.StreamableClientTransport{
		Endpoint:   servertest.URL + "/mcp?" + query,
		HTTPClient: &http.Client{Transport: keyTransport{server}},
	}
	options := &protocol.ClientSessionOptions{ProtocolVersion: revisionWithSessions}
	mcpClient := protocol.NewClient(&protocol.Implementation{Name: "test"}, nil)
	session, err := mcpClient.Connect(t.Context(), transport, options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = session.Close() })
	return client{ClientSession: session, t: t}
}

// call calls a tool, and returns the text of its result.
func (c client) call(name string, args map[string]any) (text string, isError bool) {
	c.t.Helper()
	result, err := c.CallTool(c.t.Context(), &protocol.CallToolParams{Name: name, Arguments: args})
	require.NoError(c.t, err)
	var parts []string
	for _, content := range result.Content {
		part, ok := content.(*protocol.TextContent)
		require.True(c.t, ok, "the result has %T", content)
		parts = append(parts, part.Text)
	}
	return strings.Join(parts, "\n"), result.IsError
}

func (c client) run(script string) string {
	c.t.Helper()
	text, isError := c.call("run_command", map[string]any{"command": script})
	require.False(c.t, isError, text)
	return text
}

const newSandboxNotice = "began a new sandbox"

func listSandboxes(t *testing.T, server *servertest.Server) []paddock.SandboxInfo {
	t.Helper()
	boxes, err := server.Client.List(t.Context(), paddock.ListFilter{})
	require.NoError(t, err)
	return boxes
}

func TestListingToolsCreatesNoSandbox(t *testing.T) {
	withServer(t, func(t *testing.T, server *servertest.Server) {
		listed, err := connect(t, server, "").ListTools(t.Context(), nil)
		require.NoError(t, err)

		readOnly := map[string]bool{}
		for _, tool := range listed.Tools {
			readOnly[tool.Name] = tool.Annotations.ReadOnlyHint
		}
		require.Subset(t, readOnly, map[string]bool{"list_files": true, "run_command": false})
		require.Empty(t, listSandboxes(t, server))
	})
}

func TestEachSessionHasItsOwnSandbox(t *testing.T) {
	withServer(t, func(t *testing.T, server *servertest.Server) {
		first := connect(t, server, "")
		second := connect(t, server, "")
		require.Contains(t, first.run("echo first > owner"), "from the template code. It has no network access.")
		require.Contains(t, second.run("echo second > owner"), newSandboxNotice)

		server.Restart()
		require.Equal(t, "first\n[Exit code 0.]", first.run("cat owner"))

		require.NoError(t, first.Close())
		require.Len(t, listSandboxes(t, server), 1)
		require.Equal(t, "second\n[Exit code 0.]", second.run("cat owner"))
	})
}

func TestTheURLCanKeepASandboxBeyondItsSession(t *testing.T) {
	withServer(t, func(t *testing.T, server *servertest.Server) {
		for _, query := range []string{"name=notes", "session=alice", "session=bob"} {
			earlier := connect(t, server, query)
			require.Contains(t, earlier.run("touch kept"), newSandboxNotice)
			require.NoError(t, earlier.Close())
			require.Equal(t, "[Exit code 0.]", connect(t, server, query).run("cat kept"))
		}
	})
}

func TestSettingsComeFromTheURL(t *testing.T) {
	withServer(t, func(t *testing.T, server *servertest.Server) {
		const settings = "name=notes&memory=256m&env=COLOR=red&allow=a.test"
		output := connect(t, server, settings+"&template=base").run("echo $COLOR")
		require.Regexp(t, `(?s)^red\n.*from the template base\. It can reach: a\.test\.`, output)

		// The template is compared only if the URL names one.
		require.NotContains(t, connect(t, server, settings).run("true"), newSandboxNotice)

		for query, want := range map[string]string{"name=notes&memory=512m": "memory", "template=unknown": "no template"} {
			text, isError := connect(t, server, query).call("list_files", nil)
			require.True(t, isError)
			require.Contains(t, text, want)
		}
	})
}

func TestUseRenewsAnUnnamedSandbox(t *testing.T) {
	withServer(t, func(t *testing.T, server *servertest.Server) {
		session := connect(t, server, "")
		session.run("true")
		box := server.Client.Sandbox(listSandboxes(t, server)[0].ID)
		setLifetime := func(ttl time.Duration) {
			_, err := box.Update(t.Context(), paddock.UpdateRequest{TTL: new(paddock.Duration(ttl))})
			require.NoError(t, err)
		}

		// A lifetime that has hardly run down is not written again.
		for left, want := range map[time.Duration]time.Duration{
			23*time.Hour + 30*time.Minute: 23*time.Hour + 30*time.Minute,
			22 * time.Hour:                24 * time.Hour,
		} {
			setLifetime(left)
			session.run("true")
			require.Equal(t, want, time.Until(*listSandboxes(t, server)[0].ExpiresAt).Round(time.Minute))
		}

		setLifetime(time.Second)
		time.Sleep(10 * time.Second)
		require.Empty(t, listSandboxes(t, server))
		require.Contains(t, session.run("true"), newSandboxNotice)
	})
}

// post sends a JSON-RPC message in a session, and reads the whole reply.
func post(ctx context.Context, server *servertest.Server, session, message string) error {
	const url = servertest.URL + "/mcp?name=box"
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(message))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	req.Header.Set("Mcp-Session-Id", session)
	res, err := keyTransport{server}.RoundTrip(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	_, err = io.Copy(io.Discard, res.Body)
	return err
}

func TestOnlyItsOwnSessionCanCancelACall(t *testing.T) {
	const call = `{"jsonrpc": "2.0", "id": 1, "method": "tools/call",
		"params": {"name": "run_command", "arguments": {"command": "sleep 5; echo finished >> log"}}}`
	const cancel = `{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}`

	withServer(t, func(t *testing.T, server *servertest.Server) {
		for _, canceller := range []string{"another", "mine"} {
			go func() { assert.NoError(t, post(t.Context(), server, "mine", call)) }()
			time.Sleep(2 * time.Second)
			require.NoError(t, post(t.Context(), server, canceller, cancel))
			time.Sleep(10 * time.Second)

			// Only the first call finishes.
			require.Equal(t, "finished\n", server.Run("box", "cat log"))
		}
	})
}
