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
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// newTestClient returns a client whose guest agent is the given handler.
func newTestClient(t *testing.T, guest http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewServer(guest)
	t.Cleanup(server.Close)
	return New(func(context.Context) (net.Conn, error) { return net.Dial("tcp", server.Listener.Addr().String()) })
}

func TestGuestErrorsAreSanitizedAndCannotUseTheHostsCodes(t *testing.T) {
	client := newTestClient(t, func(w http.ResponseWriter, _ *http.Request) {
		rpc.WriteError(w, errdefs.New(errdefs.Unauthenticated, "\x1b[2J%s", strings.Repeat("x", 1<<20)))
	})
	_, err := client.Download(t.Context(), FilePath, &guestpb.Transfer{})
	require.True(t, errdefs.Is(err, errdefs.Internal), err)
	require.NotContains(t, err.Error(), "\x1b")
	require.Less(t, len(err.Error()), 5000)
}

func TestEndlessReplyIsCutOff(t *testing.T) {
	client := newTestClient(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/proto")
		chunk := make([]byte, 1<<20)
		for {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	})
	_, err := client.Handshake(t.Context())
	require.ErrorContains(t, err, "larger than")
}

func TestRedirectIsNotFollowed(t *testing.T) {
	calls := 0
	client := newTestClient(t, func(w http.ResponseWriter, r *http.Request) {
		calls++
		http.Redirect(w, r, "/again", http.StatusTemporaryRedirect)
	})
	_, err := client.Download(t.Context(), FilePath, &guestpb.Transfer{})
	require.Error(t, err)
	require.Equal(t, 1, calls)
}

func TestOnlyAFewLargeRepliesAreReadAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const large = 4 * maxSmallReply
		slots := make(chan struct{}, maxConcurrentLarge)
		read := func(size int) (*unaryBody, error) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			body := &unaryBody{ReadCloser: io.NopCloser(bytes.NewReader(make([]byte, size))), ctx: ctx, largeSlots: slots}
			_, err := io.ReadAll(body)
			return body, err
		}

		var holdsSlot *unaryBody
		for range maxConcurrentLarge {
			var err error
			holdsSlot, err = read(large)
			require.NoError(t, err)
		}
		_, err := read(large)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		_, err = read(maxSmallReply)
		require.NoError(t, err, "a small reply needs no slot")

		require.NoError(t, holdsSlot.Close())
		_, err = read(large)
		require.NoError(t, err)
	})
}

func TestOversizedStreamMessageIsRejectedFromItsHeader(t *testing.T) {
	client := newTestClient(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/connect+proto")
		_, _ = w.Write([]byte{0, 0, 0, 0, 0}) // An empty message.
		_, _ = w.Write([]byte{0, 1, 0, 0, 0}) // The header of a message of 16 MiB.
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	received := 0
	stream, err := client.Commands.Output(t.Context(), &guestpb.OutputRequest{})
	err = ForEachMessage(stream, err, func(*guestpb.OutputEvent) error {
		received++
		return nil
	})
	require.ErrorContains(t, err, "too large")
	require.Equal(t, 1, received)
}
