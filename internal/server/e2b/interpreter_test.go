package e2b_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// execute runs a cell, and returns its lines of output as a JSON list.
func execute(interpreter client, request object) reply {
	interpreter.t.Helper()
	lines := interpreter.expect(200, "POST /execute", encode(interpreter.t, request))
	lines.body = "[" + strings.ReplaceAll(strings.TrimSuffix(lines.body, "\n"), "\n", ",") + "]"
	return lines
}

func TestACellStreamsItsOutput(t *testing.T) {
	withClient(t, func(t *testing.T, api client) {
		interpreter := api.create(`{"templateID": "code-interpreter-v1"}`).interpreter()

		lines := execute(interpreter, object{
			"code":     `echo $WORD; sleep 7; value '{"text/plain": "42"}'`,
			"env_vars": object{"WORD": "hello"},
		})
		types := []any{"keepalive", "number_of_executions", "stdout", "keepalive", "result", "end_of_execution"}
		require.Equal(t, types, lines.column("type"))
		require.Equal(t, "hello\n", lines.list()[2]["text"])
		require.Equal(t, object{"type": "result", "is_main_result": true, "text": "42"}, lines.list()[4])

		lines = execute(interpreter, object{"code": "false"})
		require.Equal(t, []any{"keepalive", "number_of_executions", "error", "end_of_execution"}, lines.column("type"))
		require.EqualValues(t, 2, lines.list()[1]["execution_count"])

		interpreter.expect(400, "POST /execute", `{"context_id": "python", "language": "python"}`)
		require.Contains(t, interpreter.expect(404, "POST /execute", `{"context_id": "typo"}`).body, "no context")
	})
}

func TestADisconnectInterruptsTheCell(t *testing.T) {
	withClient(t, func(t *testing.T, api client) {
		box := api.create(`{"templateID": "code"}`)
		res := box.interpreter().open("POST /execute", `{"code": "touch before; sleep 10; touch after"}`)
		time.Sleep(time.Second)
		require.NoError(t, res.Body.Close())

		time.Sleep(20 * time.Second)
		box.envd().get("/files?path=before")
		box.envd().expect(404, "GET /files?path=after", "")
	})
}

func TestContexts(t *testing.T) {
	withClient(t, func(t *testing.T, api client) {
		box := api.create(`{"templateID": "code"}`)
		// Clients send only the traffic token to these routes. It must not be enough to run code.
		contexts := box.port(49999).with("E2b-Traffic-Access-Token", box.trafficToken)
		contexts.expect(401, "POST /execute", `{"code": "true"}`)

		require.Equal(t, []any{"python", "javascript"}, contexts.get("/contexts").column("id"))
		contexts.expect(200, "POST /contexts/python/restart", "")

		const settings = `{"language": "bash", "cwd": "/tmp"}`
		id := contexts.expect(200, "POST /contexts", settings).has(settings).text("id")
		require.Equal(t, []any{"python", "javascript", id}, contexts.get("/contexts").column("id"))
		run := func(code string) []any {
			return execute(box.interpreter(), object{"code": code, "context_id": id}).column("text")
		}
		run("x=kept")
		require.Contains(t, run("echo [$x]"), "[kept]\n")
		contexts.expect(200, "POST /contexts/"+id+"/restart", "")
		require.Contains(t, run("echo [$x]"), "[]\n")

		contexts.expect(200, "DELETE /contexts/"+id, "")
		contexts.expect(404, "DELETE /contexts/"+id, "")
	})
}
