package guestapi

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

func clientOf(t *testing.T, guest http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewServer(guest)
	t.Cleanup(server.Close)
	return New(func(context.Context) (net.Conn, error) { return net.Dial("tcp", server.Listener.Addr().String()) })
}

func TestAGuestCannotSpeakForTheHost(t *testing.T) {
	client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
		rpc.WriteError(w, errdefs.New(errdefs.Unauthenticated, "\x1b[2J%s", strings.Repeat("x", 1<<20)))
	})
	_, err := client.Download(t.Context(), FilePath, &guestpb.Transfer{})
	require.True(t, errdefs.Is(err, errdefs.Internal), err)
	require.NotContains(t, err.Error(), "\x1b")
	require.Less(t, len(err.Error()), 5000)
}

func TestAnEndlessReplyIsCutOff(t *testing.T) {
	client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/proto")
		for chunk, err := make([]byte, 1<<20), error(nil); err == nil; {
			_, err = w.Write(chunk)
		}
	})
	_, err := client.Handshake(t.Context())
	require.ErrorContains(t, err, "larger than")
}

func TestARedirectIsNotFollowed(t *testing.T) {
	calls := 0
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		calls++
		http.Redirect(w, r, "/again", http.StatusTemporaryRedirect)
	})
	_, err := client.Download(t.Context(), FilePath, &guestpb.Transfer{})
	require.Error(t, err)
	require.Equal(t, 1, calls)
}

func TestAReplyThatWouldSwellIsRefused(t *testing.T) {
	reply := func(message []byte) *Client {
		return clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/proto")
			_, _ = w.Write(message)
		})
	}
	_, err := reply(bytes.Repeat([]byte{0x0a, 0}, 1<<20)).Commands.List(t.Context(), &emptypb.Empty{})
	require.ErrorContains(t, err, "too many parts")
	nested, err := proto.Marshal(&guestpb.ResultResponse{Command: &guestpb.Command{Argv: make([]string, 4<<20)}})
	require.NoError(t, err)
	_, err = reply(nested).Commands.Result(t.Context(), &guestpb.ResultRequest{})
	require.ErrorContains(t, err, "too many parts")

	// The most that a sandbox can honestly have.
	var all guestpb.ProcessesResponse
	for range sandbox.MaxProcesses {
		all.Processes = append(all.Processes, &guestpb.Process{Argv: make([]string, 50)})
	}
	honest, err := proto.Marshal(&all)
	require.NoError(t, err)
	res, err := reply(honest).Agent.Processes(t.Context(), &emptypb.Empty{})
	require.NoError(t, err)
	require.Len(t, res.GetProcesses(), sandbox.MaxProcesses)
}

func TestOnlyAFewLargeRepliesAreReadAtOnce(t *testing.T) {
	b := bounded{limit: rpc.MaxMessage, large: make(chan struct{}, largeAtOnce)}
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	read := func(ctx context.Context, size int) (*message, error) {
		m := &message{ReadCloser: io.NopCloser(bytes.NewReader(make([]byte, size))), ctx: ctx, large: b.large}
		_, err := io.ReadAll(m)
		return m, err
	}
	var first *message
	for range largeAtOnce {
		var err error
		first, err = read(t.Context(), 4*small)
		require.NoError(t, err)
	}
	_, err := read(ctx, 4*small)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	_, err = read(t.Context(), small)
	require.NoError(t, err, "a small one does not wait")
	require.NoError(t, first.Close())
	_, err = read(t.Context(), 4*small)
	require.NoError(t, err)
}

func TestAHugePartOfAStreamIsRefusedUnread(t *testing.T) {
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/connect+proto")
		_, _ = w.Write([]byte{0, 0, 0, 0, 0, 0, 1, 0, 0, 0})
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	parts := 0
	stream, err := client.Commands.Output(t.Context(), &guestpb.OutputRequest{})
	require.ErrorContains(t, ForEachMessage(stream, err, func(*guestpb.OutputEvent) error { parts++; return nil }), "too large")
	require.Equal(t, 1, parts)
}
