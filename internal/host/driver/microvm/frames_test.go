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
	ours, theirs := net.Pipe()
	arp := slices.Concat(toGuest[:12], []byte{8, 6}, []byte("who has"))
	go func() {
		defer theirs.Close()
		for _, frame := range [][]byte{
			{}, toGuest[:5], toGuest, arp, slices.Concat(toGuest, []byte("first")),
			slices.Concat(toGuest, make([]byte, guestnet.MaxPacket+1)), slices.Concat(toGuest, []byte("second")),
		} {
			_, _ = theirs.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
		}
		_, _ = theirs.Write([]byte{0xff, 0xff, 0xff, 0xff, 0})
	}()
	l := newStreamLink(ours)
	packet := make([]byte, guestnet.MaxPacket)
	for _, want := range []string{"first", "second"} {
		n, err := l.ReadPacket(packet)
		require.NoError(t, err)
		require.Equal(t, want, string(packet[:n]))
	}
	_, err := l.ReadPacket(packet)
	require.ErrorIs(t, err, io.EOF)
}
