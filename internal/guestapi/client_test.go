package guestapi

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/gen/guestpb"
	"github.com/paddock-run/paddock/internal/rpc"
)

func clientOf(t *testing.T, guest http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewServer(guest)
	t.Cleanup(server.Close)
	return New(func(context.Context) (net.Conn, error) { return net.Dial("tcp", server.Listener.Addr().String()) })
}

func TestAGuestCannotSpeakForTheHost(t *testing.T) {
	client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
		rpc.WriteFault(w, fault.New(fault.Unauthenticated, "\x1b[2J%s", strings.Repeat("x", 1<<20)))
	})
	_, err := client.Download(t.Context(), FilePath, &guestpb.Transfer{})
	require.True(t, fault.Is(err, fault.Internal), err)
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
	_, err := client.Greet(t.Context())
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
