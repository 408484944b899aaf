package api_test

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/server/servertest"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func TestOutputIsStreamedOnceAcrossARestart(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		server, box := newSandbox(t)
		script := "echo before; sleep 60; echo after; echo warning >&2; exit 3"
		command, err := box.Start(t.Context(), paddock.CommandRequest{Script: script})
		require.NoError(t, err)

		var stdout, stderr strings.Builder
		var ended *paddock.CommandInfo
		done := make(chan struct{})
		go func() {
			defer close(done)
			ended, err = command.Stream(t.Context(), paddock.StreamOptions{Stdout: &stdout, Stderr: &stderr})
		}()
		time.Sleep(20 * time.Second) // long enough for a keep-alive comment
		server.Restart()
		<-done

		require.NoError(t, err)
		require.Equal(t, "before\nafter\n", stdout.String())
		require.Equal(t, "warning\n", stderr.String())
		require.Equal(t, 3, *ended.ExitCode)
	})
}

func TestOutputIsReadFromAnOffset(t *testing.T) {
	t.Parallel()
	server, box := newSandbox(t)
	command, err := box.Run(t.Context(), paddock.CommandRequest{Script: "echo output; echo errors >&2"})
	require.NoError(t, err)
	route := "GET /v1/sandboxes/box/commands/" + command.ID

	raw := send(t, server, route+"/output?stream=stderr&offset=2", "")
	require.Equal(t, "rors\n", raw.body)
	require.Equal(t, "2", raw.header.Get("Paddock-Offset"))
	require.Equal(t, strconv.FormatInt(box.Epoch, 10), raw.header.Get("Paddock-Epoch"))

	events := send(t, server, route+"/events", "", "Last-Event-ID", "3:7")
	require.Contains(t, events.body, "event: stdout\ndata: {\"data\":\"put\\n\"}\n\n")
	require.NotContains(t, events.body, "event: stderr")
	require.Equal(t, http.StatusBadRequest, send(t, server, route+"/events", "", "Last-Event-ID", "3").status)
}

func TestTextOutputNeverSplitsACharacter(t *testing.T) {
	t.Parallel()
	server, box := newSandbox(t)
	command, err := box.Start(t.Context(), paddock.CommandRequest{Argv: []string{"cat"}, StdinOpen: true})
	require.NoError(t, err)
	stdin := command.Stdin(t.Context())
	const written = "\xffa€\xe2\x82" // an invalid byte, two characters, and the start of a third
	_, err = io.WriteString(stdin, written)
	require.NoError(t, err)
	require.NoError(t, stdin.Close())

	exact, err := command.Wait(t.Context())
	require.NoError(t, err)
	require.Equal(t, written, exact.Stdout)

	route := "GET /v1/sandboxes/box/commands/" + command.ID
	require.Equal(t, "\ufffda€\ufffd\ufffd", decode[paddock.CommandInfo](t, send(t, server, route, "")).Stdout)
	cut := decode[paddock.CommandInfo](t, send(t, server, route+"?max_output=4", ""))
	require.Equal(t, "\ufffda", cut.Stdout)
	require.True(t, cut.Truncated)

	// The event's ID stops before the incomplete character, which is sent only when the command has exited.
	events := send(t, server, route+"/events", "").body
	require.Contains(t, events, fmt.Sprintf("id: 5:0:%d\nevent: stdout\ndata: {\"data\":\"\ufffda€\"}", box.Epoch))
	require.Contains(t, events, fmt.Sprintf("id: 7:0:%d\nevent: stdout\ndata: {\"data\":\"\ufffd\ufffd\"}", box.Epoch))
}

func TestATerminalRelaysInputAndSaysWhyItCloses(t *testing.T) {
	t.Parallel()
	server, box := newSandbox(t)
	ctx := t.Context()
	command, err := box.Start(ctx, paddock.CommandRequest{Argv: []string{"cat"}, Terminal: &paddock.TerminalSize{}})
	require.NoError(t, err)
	url := servertest.URL + "/v1/sandboxes/box/commands/" + command.ID + "/terminal"
	options := &websocket.DialOptions{
		HTTPClient: server.HTTP,
		HTTPHeader: http.Header{"Authorization": {"Bearer " + server.Secret}},
	}
	socket, _, err := websocket.Dial(ctx, url, options)
	require.NoError(t, err)
	defer func() { _ = socket.CloseNow() }()

	var message struct {
		Type  string
		Error *paddock.Error
	}
	require.NoError(t, wsjson.Read(ctx, socket, &message))
	require.Equal(t, "start", message.Type)

	require.NoError(t, socket.Write(ctx, websocket.MessageBinary, []byte("x")))
	_, output, err := socket.Read(ctx)
	require.NoError(t, err)
	require.Equal(t, "x", string(output))

	require.NoError(t, socket.Write(ctx, websocket.MessageText, []byte("not a resize")))
	require.NoError(t, wsjson.Read(ctx, socket, &message))
	require.Equal(t, "error", message.Type)
	require.Equal(t, "invalid_request", message.Error.Code)
}
