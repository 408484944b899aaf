package agents

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/jobs/agents/turnlog"
)

func TestTheStoredFormatIsStable(t *testing.T) {
	t.Parallel()
	const (
		at    = `"2026-01-02T03:04:05Z"`
		agent = `{"harness": "h", "provider": "p", "model": "m", "base_url": "u", "mcp": [{"name": "n", "url": "u"}]}`
		tool  = `{"id": "t", "title": "ls", "kind": "execute", "status": "pending", "input": {"a": 1}, "output": "o"}`
	)
	const stored = `{
		"request": {"prompt": "p", "session": "s", "name": "n", "cwd": "c", "timeout": 5, "permissions": "ask",
			"agent": ` + agent + `},
		"progress": {"agent": ` + agent + `, "permissions": "ask", "timeout": 5, "provider_tools": true, "prompt": "p",
			"epoch": 2, "started_at": ` + at + `, "cwd": "c", "home": "h", "previous": "tn", "before": "sn",
			"used": {"seconds": 1, "cpu": 1, "memory": 1, "gpu": 0, "storage": 0, "egress": 0, "cost": 2,
				"tokens": {"input": 3, "cached": 1, "output": 2}},
			"command": "cm", "launch": true, "read": 7, "weight": 512, "stop": "cancelled", "stop_at": ` + at + `,
			"state": "failed", "error": "e", "files": [{"path": "/f", "type": "added"}], "more_files": true,
			"checkpoint": "sn", "unsaved": "u",
			"client": {"session": "s", "out": "aGk=", "sent": 3, "calling": "session/prompt", "call": 4, "chooser": "c",
				"option": "o", "requests": 1, "reply": "r", "acted": true, "cancelled": true, "done": true, "fit": true,
				"stop_reason": "end_turn", "error": "e",
				"tools": [{"id": "t", "title": "ls", "kind": "execute", "status": "pending", "began": ` + at + `,
					"shown": 9, "printed": "p"}],
				"asked": [{"id": "1", "tool": ` + tool + `, "call": "q", "options": {"allow_once": "a"}}]}},
		"event": {"number": 1, "time": ` + at + `, "type": "tool", "text": "t", "path": "/f", "state": "failed",
			"plan": [{"text": "t", "status": "pending"}], "tool": ` + tool + `, "context": {"used": 1, "size": 2},
			"permission": {"id": "1", "tool": ` + tool + `, "answer": "allowed", "by": "policy"},
			"tokens": {"input": 3, "cached": 1, "output": 2}},
		"session": {"version": 1, "turn": "tn", "harness": "h", "session": "s", "cwd": "c", "command": "cm",
			"settings": "ab", "idle": 9}
	}`
	var decoded struct {
		Request  Request       `json:"request"`
		Progress Progress      `json:"progress"`
		Event    turnlog.Event `json:"event"`
		Session  sessionFile   `json:"session"`
	}
	require.NoError(t, json.Unmarshal([]byte(stored), &decoded))
	encoded, err := json.Marshal(decoded)
	require.NoError(t, err)
	require.JSONEq(t, stored, string(encoded))
}
