package microvm

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

func TestOnlyWholeIPFramesReachTheGateway(t *testing.T) {
	etherTypeARP := []byte{0x08, 0x06}
	frames := [][]byte{
		{},
		headerToGuest[:5],
		headerToGuest,
		slices.Concat(headerToGuest[:12], etherTypeARP, []byte("who has")),
		slices.Concat(headerToGuest, []byte("first")),
		slices.Concat(headerToGuest, make([]byte, guestnet.MaxPacket+1)),
		slices.Concat(headerToGuest, []byte("second")),
	}
	hostEnd, guestEnd := net.Pipe()
	go func() {
		defer guestEnd.Close()
		for _, frame := range frames {
			_, _ = guestEnd.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
		}
		// The last frame claims to be 4 GiB long, and is cut short.
		_, _ = guestEnd.Write([]byte{0xff, 0xff, 0xff, 0xff, 0})
	}()

	link := newStreamLink(hostEnd)
	packet := make([]byte, guestnet.MaxPacket)
	for _, want := range []string{"first", "second"} {
		n, err := link.ReadPacket(packet)
		require.NoError(t, err)
		require.Equal(t, want, string(packet[:n]))
	}
	_, err := link.ReadPacket(packet)
	require.ErrorIs(t, err, io.EOF)
}
