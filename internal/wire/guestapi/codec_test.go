//go:build !unit

package guestapi

import (
	"bytes"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// This test decodes millions of fields, which is slow under the race detector.

func TestReplyThatDecodesIntoTooMuchMemoryIsRejected(t *testing.T) {
	replyingWith := func(message []byte) *Client {
		return newTestClient(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/proto")
			_, _ = w.Write(message)
		})
	}
	emptyCommands := bytes.Repeat([]byte{0x0a, 0}, 1<<20)
	_, err := replyingWith(emptyCommands).Commands.List(t.Context(), &emptypb.Empty{})
	require.ErrorContains(t, err, "too many parts")

	nested, err := proto.Marshal(&guestpb.ResultResponse{Command: &guestpb.Command{Argv: make([]string, 4<<20)}})
	require.NoError(t, err)
	_, err = replyingWith(nested).Commands.Result(t.Context(), &guestpb.ResultRequest{})
	require.ErrorContains(t, err, "too many parts")

	// The largest reply that an honest guest can send must still be accepted.
	var all guestpb.ProcessesResponse
	for range sandbox.MaxProcesses {
		all.Processes = append(all.Processes, &guestpb.Process{Argv: make([]string, 50)})
	}
	honest, err := proto.Marshal(&all)
	require.NoError(t, err)
	res, err := replyingWith(honest).Agent.Processes(t.Context(), &emptypb.Empty{})
	require.NoError(t, err)
	require.Len(t, res.GetProcesses(), sandbox.MaxProcesses)
}
