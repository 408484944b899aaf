package e2b_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	processService = "/process.Process/"
	exitedCleanly  = `{"event": {"end": {"exitCode": 0, "exited": true, "status": "exit status 0"}}}`
	endOfStream    = `{}`
)

func base64Of(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func dataEvent(stream, text string) string {
	return fmt.Sprintf(`{"event": {"data": {%q: %q}}}`, stream, base64Of(text))
}

func asUser(envd client, user string) client {
	return envd.with("Authorization", "Basic "+base64Of(user+":"))
}

func startRequest(script, moreFields string) string {
	return fmt.Sprintf(`{"process": {"cmd": "/bin/bash", "args": ["-l", "-c", %q]} %s}`, script, moreFields)
}

// start runs a script, and returns its PID and the events after the start event.
func start(envd client, script, moreFields string) (any, events) {
	envd.t.Helper()
	output := envd.stream(processService+"Start", startRequest(script, moreFields))
	pid := output.next().field("event").field("start").object()["pid"]
	require.NotNil(envd.t, pid)
	return pid, output
}

func TestACommandStreamsItsOutputAndExit(t *testing.T) {
	withClient(t, func(_ *testing.T, api client) {
		envd := api.create("").envd()

		_, output := start(envd, "whoami; sleep 1; echo oops >&2; exit 3", "")
		output.expect(
			dataEvent("stdout", "user\n"),
			dataEvent("stderr", "oops\n"),
			`{"event": {"end": {"exitCode": 3, "exited": true, "status": "exit status 3", "error": "exit status 3"}}}`,
			endOfStream,
		)

		_, output = start(asUser(envd, "root"), "whoami", `, "pty": {"size": {"cols": 80, "rows": 24}}`)
		output.expect(dataEvent("pty", "root\n"), exitedCleanly)

		unknownUser := asUser(envd, "nobody").stream(processService+"Start", startRequest("true", ""))
		unknownUser.next().field("error").has(`{"code": "unauthenticated"}`)
	})
}

func TestARunningCommandTakesInput(t *testing.T) {
	withClient(t, func(t *testing.T, api client) {
		envd := api.create("").envd()
		pid, first := start(envd, "cat", `, "tag": "copier"`)
		require.Equal(t, []any{pid}, envd.expect(200, "POST "+processService+"List", "{}").field("processes").column("pid"))

		envd.expect(200, "POST "+processService+"SendInput",
			fmt.Sprintf(`{"process": {"pid": %v}, "input": {"stdin": %q}}`, pid, base64Of("early")))
		first.expect(dataEvent("stdout", "early"))

		// A second client gets only the output that follows.
		const byTag = `{"process": {"tag": "copier"}}`
		second := envd.stream(processService+"Connect", byTag)
		second.expect(fmt.Sprintf(`{"event": {"start": {"pid": %v}}}`, pid))
		envd.stream(processService+"StreamInput",
			`{"start": `+byTag+`}`, `{"keepalive": {}}`, `{"data": {"input": {"stdin": "`+base64Of("late")+`"}}}`,
		).expect(`{}`, endOfStream)

		envd.expect(200, "POST "+processService+"CloseStdin", byTag)
		first.expect(dataEvent("stdout", "late"), exitedCleanly)
		second.expect(dataEvent("stdout", "late"), exitedCleanly)

		envd.expect(200, "POST "+processService+"List", "{}").has(`{"processes": []}`)
		envd.expect(404, "POST "+processService+"CloseStdin", byTag).has(`{"code": "not_found"}`)
	})
}

func TestHowAQuietCommandEnds(t *testing.T) {
	withClient(t, func(t *testing.T, api client) {
		box := api.create("")
		envd := box.envd()

		pid, output := start(envd.with("Keepalive-Ping-Interval", "2"), "sleep 600", "")
		output.expect(`{"event": {"keepalive": {}}}`, `{"event": {"keepalive": {}}}`)
		envd.expect(200, "POST "+processService+"SendSignal",
			fmt.Sprintf(`{"process": {"pid": %v}, "signal": "SIGNAL_SIGKILL"}`, pid))
		output.next().field("event").field("end").has(`{"exitCode": -1, "exited": false, "status": "signal: killed"}`)

		_, output = start(envd.with("Connect-Timeout-Ms", "3000"), "sleep 600", "")
		output.next().field("error").has(`{"code": "deadline_exceeded"}`)
		time.Sleep(time.Second)
		envd.expect(200, "POST "+processService+"List", "{}").has(`{"processes": []}`)

		// Clients learn that a sandbox has gone from a broken connection.
		_, output = start(envd, "sleep 600", "")
		api.expect(204, "DELETE "+box.path, "")
		_, err := io.ReadAll(output.body)
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	})
}
