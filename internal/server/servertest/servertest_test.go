package servertest_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/server/servertest"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// These tests double as examples of how to use the package.

func TestTheSDKFollowsARestart(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		server := servertest.New(t)
		ctx := t.Context()
		box, err := server.Client.Create(ctx, paddock.CreateRequest{})
		require.NoError(t, err)
		_, err = box.Files.Write(ctx, "greeting", []byte("hello"))
		require.NoError(t, err)

		server.Restart()
		result, err := box.Run(ctx, paddock.CommandRequest{Script: "sleep 5; cat greeting; exit 7"})
		require.NoError(t, err)
		require.Equal(t, "hello", result.Stdout)
		require.EqualValues(t, 7, *result.ExitCode)
	})
}

func TestCellsKeepTheirVariables(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	box, err := servertest.New(t).Client.Create(ctx, paddock.CreateRequest{Template: "code"})
	require.NoError(t, err)

	_, err = box.Code(ctx, paddock.CodeRequest{Code: "x=41"})
	require.NoError(t, err)
	cell, err := box.Code(ctx, paddock.CodeRequest{Code: `echo $x; value '{"text/plain": "42"}'`})
	require.NoError(t, err)
	require.Equal(t, "41\n", cell.Stdout)
	require.Equal(t, "42", cell.Value().Text)
}

func TestAPortAnswersAtItsURL(t *testing.T) {
	t.Parallel()
	server := servertest.New(t)
	box, err := server.Client.Create(t.Context(), paddock.CreateRequest{})
	require.NoError(t, err)
	server.Guest(box.ID).Serve(8000, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "from the guest")
	}))

	port, err := box.OpenPort(t.Context(), paddock.PortRequest{Port: 8000, Public: new(true)})
	require.NoError(t, err)
	res, err := server.HTTP.Get(port.URL)
	require.NoError(t, err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	require.NoError(t, err)
	require.Equal(t, "from the guest", string(body))
}

func TestAVolumeOutlivesItsSandbox(t *testing.T) {
	t.Parallel()
	server := servertest.New(t)
	ctx := t.Context()
	_, err := server.Client.CreateVolume(ctx, paddock.VolumeRequest{Name: "data"})
	require.NoError(t, err)
	outside := server.Client.VolumeFiles("data")
	_, err = outside.Write(ctx, "/input", []byte("numbers"))
	require.NoError(t, err)

	box, err := server.Client.Create(ctx, paddock.CreateRequest{Volumes: []paddock.Mount{{Volume: "data", Path: "/data"}}})
	require.NoError(t, err)
	server.Run(box.ID, "cat /data/input > /data/out/copy")
	require.NoError(t, box.Delete(ctx))

	content, err := outside.Read(ctx, "/out/copy")
	require.NoError(t, err)
	require.Equal(t, "numbers", string(content))
}

func TestACodingAgentTakesATurn(t *testing.T) {
	t.Parallel()
	agent := controltest.CodingAgent(func(_ context.Context, p *controltest.Process, prompt string) string {
		assert.NoError(t, p.Guest().WriteFile(p.Path("request"), prompt))
		return "done"
	})
	server := servertest.New(t, controltest.WithProgram("agent", agent))
	ctx := t.Context()
	box, err := server.Client.Create(ctx, paddock.CreateRequest{})
	require.NoError(t, err)

	turn, err := box.Prompt(ctx, paddock.PromptRequest{Prompt: "fix the bug", Harness: "acp:agent"})
	require.NoError(t, err)
	turn, err = server.Client.WaitTurn(ctx, turn.ID)
	require.NoError(t, err)
	require.Equal(t, paddock.TurnCompleted, turn.State)
	require.Equal(t, "done", turn.Reply)
	require.Equal(t, "fix the bug", server.Run(box.ID, "cat request"))
}

func TestADirectoryIsCopiedWatchedAndCompared(t *testing.T) {
	t.Parallel()
	server := servertest.New(t)
	ctx := t.Context()
	box, err := server.Client.Create(ctx, paddock.CreateRequest{})
	require.NoError(t, err)
	watch, err := box.Files.Watch(ctx, "/tmp", true)
	require.NoError(t, err)

	server.Run(box.ID, "echo text > /tmp/from/sub/file")
	local := filepath.Join(t.TempDir(), "copy")
	require.NoError(t, box.Files.Download(ctx, "/tmp/from", local))
	_, err = box.Files.Upload(ctx, local, "/tmp/to")
	require.NoError(t, err)
	require.Equal(t, "text\n", server.Run(box.ID, "rm -r /tmp/from; cat /tmp/to/sub/file"))

	errSeen := errors.New("the watch has seen the upload")
	require.ErrorIs(t, watch.Follow(ctx, 0, func(change paddock.FileChange) error {
		if change.Path == "/tmp/to/sub/file" {
			return errSeen
		}
		return nil
	}), errSeen)

	changes, err := box.Changes(ctx, paddock.ChangesRequest{})
	require.NoError(t, err)
	require.NotEmpty(t, changes)
	require.Equal(t, "/tmp/to/sub/file", changes[len(changes)-1].Path)
}
