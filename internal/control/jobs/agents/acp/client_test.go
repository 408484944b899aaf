package acp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// play gives a client each line, in which CALL stands for the ID that it waits on. It is stored and read back between any two.
func play(t testing.TB, c *Client, s *Setup, lines ...string) (events []paddock.TurnEvent) {
	for _, line := range lines {
		events = append(events, c.Receive(s, []byte(strings.ReplaceAll(line, "CALL", fmt.Sprint(c.Call))))...)
		stored, err := json.Marshal(c)
		require.NoError(t, err)
		*c = Client{}
		require.NoError(t, json.Unmarshal(stored, c))
	}
	return events
}

func methods(c *Client) (all []string) {
	for line := range bytes.Lines(c.Out) {
		m := decode[message](line)
		all = append(all, m.Method+string(m.Result))
	}
	return all
}

func update(fields string) string {
	return `{"method": "session/update", "params": {"sessionId": "s", "update": {` + fields + `}}}`
}

const (
	greeting = `{"id": CALL, "result": {"protocolVersion": 1, "agentCapabilities": {"loadSession": true}}}`
	opened   = `{"id": CALL, "result": {"sessionId": "s", "models": {}}}`
	fine     = `{"id": CALL, "result": {}}`
	asking   = `{"id": "q", "method": "session/request_permission", "params": {"toolCall": {"toolCallId": "t"},
		"options": [{"optionId": "A", "kind": "allow_always"}, {"optionId": "a", "kind": "allow_once"}]}}`
)

var hello = update(`"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "hello"}`)

func TestASessionThatCannotBeLoadedBeginsAnew(t *testing.T) {
	c := &Client{Session: "s"}
	s := &Setup{Mode: "m", Model: "x"}
	c.Start()
	events := play(t, c, s, "a banner", greeting, hello, `{"id": 0, "result": {}}`, `{"id": CALL, "error": {"message": "gone"}}`, opened, fine, fine,
		`{"id": 7, "method": "fs/write_text_file"}`, hello, `{"id": CALL, "result": {"stopReason": "max_tokens"}}`, hello)
	require.Equal(t, []string{initialize, load, newSession, setMode, setModel, prompt, ""}, methods(c))
	require.Equal(t, []any{2, "notice", "hello", "max_tokens", true}, []any{len(events), events[0].Type, c.Reply, c.StopReason, c.Fit})
}

func TestAnswersGoByKind(t *testing.T) {
	for answer, want := range map[paddock.PermissionAnswer]string{
		{}: `{"optionId":"a","outcome":"selected"}`, {Always: true}: `{"optionId":"A","outcome":"selected"}`, {Deny: true}: `{"outcome":"cancelled"}`,
	} {
		c := &Client{Session: "s"}
		s := &Setup{Permissions: paddock.PermissionsAsk}
		c.Prompt(s)
		play(t, c, s, asking)
		c.Acknowledge(c.End())
		require.Len(t, c.Answer(answer, "key"), 1)
		require.Empty(t, c.Answer(answer, "key"))
		require.Equal(t, []string{`{"outcome":` + want + "}"}, methods(c))
	}
}

func TestATerminalsOutputComesWithItsCallsEnd(t *testing.T) {
	c := &Client{Session: "s"}
	s := &Setup{}
	c.Prompt(s)
	delta := update(`"sessionUpdate": "tool_call_update", "toolCallId": "t", "_meta": {"terminal_output_delta": {"data": "ab"}}`)
	events := play(t, c, s, update(`"sessionUpdate": "tool_call", "toolCallId": "t", "title": "ls", "kind": "execute"`), delta, delta,
		update(`"sessionUpdate": "tool_call_update", "toolCallId": "t", "status": "completed", "title": null`))
	require.Len(t, events, 2)
	require.Equal(t, &paddock.ToolUse{ID: "t", Title: "ls", Kind: "execute", Status: "completed", Output: "abab"}, events[1].Tool)
}

func TestAnAgentCannotSwellTheClient(t *testing.T) {
	c := &Client{Session: "s"}
	s := &Setup{Permissions: paddock.PermissionsAsk}
	long := strings.Repeat("x", 100<<10)
	c.Prompt(s)
	for i := range 300 {
		c.Receive(s, fmt.Appendf(nil, `{"id": %d, "method": "session/request_permission", "params": {"toolCall": {"toolCallId": "%[1]d", "title": %q, "rawInput": %[2]q}}}`, i, long))
		c.Receive(s, []byte(strings.Replace(hello, "hello", long, 1)))
	}
	stored, err := json.Marshal(c)
	require.NoError(t, err)
	require.Less(t, len(stored), 300<<10)
	for !c.Done {
		c.Receive(s, []byte(`{"id": 1, "method": "x"}`))
	}
	require.Equal(t, "the agent asks more than it listens", c.Error)
}

func FuzzReceive(f *testing.F) {
	for _, line := range []string{greeting, opened, asking, hello, update(`"sessionUpdate": "tool_call", "rawInput": [1], "content": [{"type": "diff", "newText": "a"}]`)} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		c := &Client{}
		s := &Setup{Permissions: paddock.PermissionsAllow}
		c.Start()
		_, err := json.Marshal(play(t, c, s, line, greeting, line, opened, line, line))
		require.NoError(t, err)
		for sent := range bytes.Lines(c.Out) {
			require.True(t, json.Valid(sent), "%q", sent)
		}
	})
}
