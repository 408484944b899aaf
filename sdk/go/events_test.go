package paddock

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const exitEvent = "event: exit\ndata: {\"exit_code\": 3}\n\n"

func stdoutEvent(id, text string) string {
	encoded := base64.StdEncoding.EncodeToString([]byte(text))
	return fmt.Sprintf("id: %s\nevent: stdout\ndata: {\"data\": %q}\n\n", id, encoded)
}

func errorEvent(code string) string {
	return fmt.Sprintf("event: error\ndata: {\"code\": %q}\n\n", code)
}

func streamStdout(t *testing.T, client *Client) (string, *CommandInfo, error) {
	t.Helper()
	var stdout strings.Builder
	ended, err := client.Sandbox("box").Command("cmd").Stream(t.Context(), StreamOptions{Stdout: &stdout})
	return stdout.String(), ended, err
}

func TestAStreamResumesAfterItsLastWholeEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cutOff := strings.TrimSuffix(stdoutEvent("2", "b"), "\n")
		client, server := newFake(t,
			ok(stdoutEvent("1", "a")+":\n\n"+cutOff),
			ok(stdoutEvent("2", "b")+errorEvent("unavailable")),
			ok("event: from-a-later-server\ndata: {}\n\n"+stdoutEvent("3", "c")+exitEvent),
		)
		stdout, ended, err := streamStdout(t, client)
		requireNoError(t, err)
		requireEqual(t, "abc", stdout)
		requireEqual(t, 3, *ended.ExitCode)
		for i, want := range []string{"", "1", "2"} {
			requireEqual(t, want, server.requests[i].Header.Get("Last-Event-ID"))
		}
	})
}

func TestAPermanentErrorEventEndsAStream(t *testing.T) {
	client, server := newFake(t, ok(stdoutEvent("1", "a")+errorEvent("sandbox_restarted")))
	stdout, _, err := streamStdout(t, client)
	requireEqual(t, "a", stdout)
	requireEqual(t, "sandbox_restarted", ErrorCode(err))
	requireEqual(t, 1, len(server.requests))
}

func TestProgressRestartsAStreamsRetryTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slowEvent := func(w http.ResponseWriter) error {
			time.Sleep(time.Hour)
			return ok(stdoutEvent("1", "a"))(w)
		}
		client, _ := newFake(t, slowEvent, slowEvent, slowEvent, ok(exitEvent))
		stdout, _, err := streamStdout(t, client)
		requireNoError(t, err)
		requireEqual(t, "aaa", stdout)
	})
}

func TestAStreamThatStopsEarlyIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := newFake(t, ok(stdoutEvent("1", "a")), ok(""))
		_, _, err := streamStdout(t, client)
		requireErrorIs(t, err, io.ErrUnexpectedEOF)
	})
}

func TestACallbacksErrorIsNeverRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := newFake(t, ok("id: 1\nevent: entry\ndata: {}\n\n"), ok("event: end\ndata: {}\n\n"))
		// A callback gets such an error if it makes a request of its own.
		var callbackErr error = &ConnectionError{Err: io.ErrUnexpectedEOF}
		_, err := client.FollowTurn(t.Context(), "turn", 0, func(TurnEvent) error { return callbackErr })
		requireEqual(t, callbackErr, err)
		requireEqual(t, 1, len(server.requests))
	})
}
