package batches

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheStoredFormatIsStable(t *testing.T) {
	t.Parallel()
	const used = `{"seconds": 1, "cpu": 1, "memory": 1, "gpu": 0, "storage": 0, "egress": 0, "cost": 2,
		"tokens": {"input": 3, "cached": 1, "output": 2}}`
	const stored = `{
		"request": {"name": "n", "sandbox": {"template": "code", "memory": 1024, "harness": "codex"}, "concurrency": 2,
			"repeat": 3, "timeout": 90, "budget": 5, "max_tokens": 7, "volume": "v", "owns_volume": true,
			"tasks": [{"id": "a", "command": "c", "prompt": "p", "template": "t", "git": "g", "ref": "r", "env": {"A": "1"},
				"files": [{"path": "p", "text": "t"}], "outputs": ["o"], "timeout": 0.25, "check": "k",
				"check_files": [{"path": "p", "from": "f"}]}]},
		"progress": {"tasks": 1, "repeat": 3, "concurrency": 2, "budget": 5, "max_tokens": 7, "volume": "v",
			"owns_volume": true, "next": 2, "spent": ["sb"], "counts": {"passed": 1}, "scores": 0.5, "unscored": 1,
			"waiting": "w", "stop": "cancelled", "state": "cancelled", "used": ` + used + `,
			"runs": {"1": {"attempt": 2, "began": "2026-01-02T03:04:05Z", "prepared": true, "collected": true,
				"checking": true, "missing": ["o"], "used": ` + used + `}}},
		"result": {"number": 1, "id": "a", "repeat": 1, "status": "passed", "score": 0.5, "error": "e", "exit_code": 0,
			"stdout": "o", "stderr": "e", "reply": "r", "check_output": "c", "truncated": true, "outputs": "/results",
			"missing": ["o"], "sandbox": "sb", "turn": "tn", "attempts": 1, "duration": 1.234, "cost": 2,
			"tokens": {"input": 3, "cached": 1, "output": 2}}
	}`
	var decoded struct {
		Request  request  `json:"request"`
		Progress Progress `json:"progress"`
		Result   Result   `json:"result"`
	}
	require.NoError(t, json.Unmarshal([]byte(stored), &decoded))
	encoded, err := json.Marshal(decoded)
	require.NoError(t, err)
	require.JSONEq(t, stored, string(encoded))

	settings, err := decoded.Request.sandboxSettings()
	require.NoError(t, err)
	box := decoded.Request.Tasks[0].sandboxRequest(settings, "batch")
	require.Equal(t, "t", box.Template)
	require.EqualValues(t, 1024, box.Resources.Memory)
	require.Equal(t, "codex", box.Agent.Harness)
}
