package acp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/jobs/agents/turnlog"
)

// Lines from an agent. CALL stands for the ID of the client's pending call.
const (
	initializeResponse = `{"id": CALL, "result": {"protocolVersion": 1, "agentCapabilities": {"loadSession": true}}}`
	sessionResponse    = `{"id": CALL, "result": {"sessionId": "s", "models": {}}}`
	emptyResponse      = `{"id": CALL, "result": {}}`
	permissionRequest  = `{"id": "q", "method": "session/request_permission", "params": {"toolCall": {"toolCallId": "t"},
		"options": [{"optionId": "A", "kind": "allow_always"}, {"optionId": "a", "kind": "allow_once"}]}}`
)

var helloUpdate = update(`"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "hello"}`)

func update(fields string) string {
	return `{"method": "session/update", "params": {"sessionId": "s", "update": {` + fields + `}}}`
}

// receive gives a client some lines. After each line the client is encoded and decoded, as a restart would do.
func receive(t testing.TB, c *Client, setup *Setup, lines ...string) []turnlog.Event {
	var events []turnlog.Event
	for _, line := range lines {
		line = strings.ReplaceAll(line, "CALL", strconv.FormatInt(c.PendingID, 10))
		events = append(events, c.Receive(setup, []byte(line))...)

		stored, err := json.Marshal(c)
		require.NoError(t, err)
		*c = Client{}
		require.NoError(t, json.Unmarshal(stored, c))
	}
	return events
}

// sent lists the method of each request in the outbox, and the result of each response.
func sent(c *Client) []string {
	var all []string
	for line := range bytes.Lines(c.Outbox) {
		msg := decode[message](line)
		all = append(all, msg.Method+string(msg.Result))
	}
	return all
}

// prompted returns a client that has sent its prompt.
func prompted(setup *Setup) *Client {
	c := &Client{Session: "s"}
	c.Prompt(setup)
	c.Acknowledge(c.OutboxEnd())
	return c
}

func TestASessionThatCannotBeLoadedIsReplaced(t *testing.T) {
	c := &Client{Session: "s"}
	c.Start()
	events := receive(t, c, &Setup{Mode: "m", Model: "x"},
		"a banner",
		initializeResponse,
		helloUpdate, // a replay of the history
		`{"id": 0, "result": {}}`,
		`{"id": CALL, "error": {"message": "gone"}}`,
		sessionResponse,
		emptyResponse,
		emptyResponse,
		`{"id": 7, "method": "fs/write_text_file"}`,
		helloUpdate,
		`{"id": CALL, "result": {"stopReason": "max_tokens"}}`,
		helloUpdate, // too late
	)

	const errorResponse = ""
	require.Equal(t, []string{
		methodInitialize, methodLoadSession, methodNewSession, methodSetMode, methodSetModel, methodPrompt, errorResponse,
	}, sent(c))
	require.Len(t, events, 2)
	require.Equal(t, turnlog.TypeNotice, events[0].Type)
	require.Equal(t, "hello", c.Reply)
	require.Equal(t, "max_tokens", c.StopReason)
	require.True(t, c.Reusable)
}

func TestAModelIsSelectedThroughAConfigOption(t *testing.T) {
	c := &Client{}
	c.Start()
	server := MCPServer{Name: "docs", Command: "serve", Env: map[string]string{"A": "1"}}
	receive(t, c, &Setup{Model: "large", MCP: []MCPServer{server}},
		initializeResponse,
		`{"id": CALL, "result": {"sessionId": "s", "models": {}, "configOptions": [{"id": "m", "category": "model"}]}}`,
		emptyResponse,
	)

	require.Equal(t, []string{methodInitialize, methodNewSession, methodSetOption, methodPrompt}, sent(c))
	require.Contains(t, string(c.Outbox), `{"configId":"m","sessionId":"s","value":"large"}`)
	require.Contains(t, string(c.Outbox), `"args":["-c","serve"],"command":"/bin/sh","env":[{"name":"A","value":"1"}]`)
}

func TestAFailedHandshakeEndsTheTurn(t *testing.T) {
	for want, lines := range map[string][]string{
		"speaks version 2":                     {`{"id": CALL, "result": {"protocolVersion": 2}}`},
		`refused initialize: no key: {"at":1}`: {`{"id": CALL, "error": {"message": "no key", "data": {"at":1}}}`},
		"usable session ID":                    {initializeResponse, emptyResponse},
	} {
		c := &Client{}
		c.Start()
		receive(t, c, &Setup{}, lines...)
		require.True(t, c.Done, want)
		require.False(t, c.Reusable, want)
		require.Contains(t, c.Error, want)
	}
}

func TestAnAnswerSelectsTheOptionOfItsKind(t *testing.T) {
	for answer, want := range map[Answer]string{
		{}:             `{"optionId":"a","outcome":"selected"}`,
		{Always: true}: `{"optionId":"A","outcome":"selected"}`,
		{Deny: true}:   `{"outcome":"cancelled"}`,
	} {
		setup := &Setup{Permissions: PermissionsAsk}
		c := prompted(setup)
		receive(t, c, setup, permissionRequest)

		require.Len(t, c.Answer(answer, "key"), 1)
		require.Empty(t, c.Answer(answer, "key"))
		require.Equal(t, []string{`{"outcome":` + want + "}"}, sent(c))
	}
}

func TestCancel(t *testing.T) {
	starting := &Client{}
	starting.Start()
	starting.Cancel()
	require.True(t, starting.Done, "before the prompt there is nothing to wait for")

	setup := &Setup{Permissions: PermissionsAsk}
	working := prompted(setup)
	receive(t, working, setup, permissionRequest)
	events := working.Cancel()
	require.False(t, working.Done)
	require.Len(t, events, 1)
	require.Equal(t, turnlog.Cancelled, events[0].Permission.Answer)
	require.Equal(t, []string{"session/cancel", `{"outcome":{"outcome":"cancelled"}}`}, sent(working))
}

func TestTerminalOutputIsLoggedWithTheEndOfItsCall(t *testing.T) {
	setup := &Setup{}
	delta := update(`"sessionUpdate": "tool_call_update", "toolCallId": "t",
		"_meta": {"terminal_output_delta": {"data": "ab"}}`)
	events := receive(t, prompted(setup), setup,
		update(`"sessionUpdate": "tool_call", "toolCallId": "t", "title": "ls", "kind": "execute"`),
		delta,
		delta,
		update(`"sessionUpdate": "tool_call_update", "toolCallId": "t", "status": "completed", "title": null`),
	)

	require.Len(t, events, 2)
	want := &turnlog.ToolCall{ID: "t", Title: "ls", Kind: "execute", Status: "completed", Output: "abab"}
	require.Equal(t, want, events[1].Tool)
}

func TestARepeatedDiffIsLoggedOnce(t *testing.T) {
	setup := &Setup{}
	edit := update(`"sessionUpdate": "tool_call_update", "toolCallId": "t",
		"content": [{"type": "diff", "path": "/f", "oldText": "a\n", "newText": "b\n"}]`)
	events := receive(t, prompted(setup), setup, edit, edit)

	require.Len(t, events, 3)
	require.Equal(t, turnlog.TypeDiff, events[1].Type)
	require.Equal(t, "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n", events[1].Text)
	require.Equal(t, turnlog.TypeTool, events[2].Type)
}

func TestRawOutputText(t *testing.T) {
	for raw, want := range map[string]string{
		``:                              "",
		`null`:                          "",
		`"plain"`:                       "plain",
		`{"output": 1, "stdout": "hi"}`: "hi",
		`{"other":"x"}`:                 `{"other":"x"}`,
	} {
		require.Equal(t, want, rawOutputText(json.RawMessage(raw)), raw)
	}
}

func TestAnAgentCannotMakeTheClientGrowWithoutLimit(t *testing.T) {
	setup := &Setup{Permissions: PermissionsAsk}
	c := prompted(setup)
	long := strings.Repeat("x", 100<<10)
	const request = `{"id": %d, "method": "session/request_permission",
		"params": {"toolCall": {"toolCallId": "%[1]d", "title": "%s", "rawInput": "%[2]s"}}}`
	for i := range 300 {
		c.Receive(setup, fmt.Appendf(nil, request, i, long))
		c.Receive(setup, []byte(strings.Replace(helloUpdate, "hello", long, 1)))
	}
	stored, err := json.Marshal(c)
	require.NoError(t, err)
	require.Less(t, len(stored), 300<<10)

	for !c.Done {
		c.Receive(setup, []byte(`{"id": 1, "method": "x"}`))
	}
	require.Equal(t, "the agent sends requests faster than it reads the responses", c.Error)
}

func FuzzReceive(f *testing.F) {
	diff := update(`"sessionUpdate": "tool_call", "rawInput": [1], "content": [{"type": "diff", "newText": "a"}]`)
	for _, line := range []string{initializeResponse, sessionResponse, permissionRequest, helloUpdate, diff} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		c := &Client{}
		c.Start()
		setup := &Setup{Permissions: PermissionsAllow}
		events := receive(t, c, setup, line, initializeResponse, line, sessionResponse, line, line)

		_, err := json.Marshal(events)
		require.NoError(t, err)
		for line := range bytes.Lines(c.Outbox) {
			require.True(t, json.Valid(line), "%q", line)
		}
	})
}
