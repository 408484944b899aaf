package gateway

import (
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

// pipe is a link that says when the gateway is ready for the next packet.
type pipe struct {
	packets chan []byte
}

func (p pipe) ReadPacket(out []byte) (int, error) {
	if packet, open := <-p.packets; open {
		return copy(out, packet), nil
	}
	return 0, io.EOF
}

func (pipe) WritePacket([][]byte) error { return nil }
func (pipe) VerifiesChecksums() bool    { return false }
func (pipe) Backlog() int               { return 1 << 20 }
func (p pipe) Close() error             { close(p.packets); return nil }

// counter refuses everything, and counts what it is asked at once about.
type counter struct{ asked, forged atomic.Int32 }

func (*counter) TCP(netip.AddrPort, func() (Conn, error)) {}
func (*counter) Lookup([]byte) []byte                     { return nil }
func (c *counter) UDP(netip.AddrPort) func(net.Conn)      { c.asked.Add(1); return nil }
func (c *counter) Ping(netip.Addr, func()) bool           { c.asked.Add(1); return false }
func (c *counter) Forged(_, _ netip.Addr)                 { c.forged.Add(1) }

func packet(from netip.Addr, protocol uint8, payload ...byte) []byte {
	ip := header.IPv4(append(make([]byte, header.IPv4MinimumSize), payload...))
	ip.Encode(&header.IPv4Fields{
		TotalLength: uint16(len(ip)), TTL: 9, Protocol: protocol, SrcAddr: addressOf(from), DstAddr: addressOf(netip.MustParseAddr("203.0.113.1")),
	})
	ip.SetChecksum(^ip.CalculateChecksum())
	return ip
}

var samples = [][]byte{
	packet(guestnet.Guest, 17, 0, 9, 0, 53, 0, 9, 0, 0, 'x'),
	packet(guestnet.Guest, 1, 8, 0, 0, 0, 0, 0, 0, 0),
	packet(guestnet.Guest, 6, 0, 9, 0, 80, 0, 0, 0, 1, 0, 0, 0, 0, 0x50, 2, 1, 0, 0, 0, 0, 0),
	packet(guestnet.Guest, 47),
}

// feeder returns what hands the gateway a packet, and reports whether the router was asked to carry it.
func feeder(t testing.TB) func(testing.TB, []byte) bool {
	conn := pipe{make(chan []byte)}
	router := &counter{}
	g, err := New(conn, router)
	require.NoError(t, err)
	t.Cleanup(g.Close)
	return func(t testing.TB, packet []byte) bool {
		conn.packets <- packet
		conn.packets <- nil
		asked := router.asked.Swap(0) > 0
		require.False(t, asked && [4]byte(packet[12:]) != guestnet.Guest.As4(), "a forged packet was routed: %x", packet)
		return asked
	}
}

func TestOnlyTheGuestsOwnPacketsAreRouted(t *testing.T) {
	feed := feeder(t)
	random := rand.New(rand.NewPCG(9, 10))
	routed := 0
	require.True(t, feed(t, samples[0]))
	require.True(t, feed(t, samples[1]))
	for range 20_000 {
		damaged := append([]byte(nil), samples[random.IntN(len(samples))]...)
		damaged[random.IntN(len(damaged))] = byte(random.Uint32())
		if feed(t, damaged[:len(damaged)-random.IntN(2)*random.IntN(len(damaged))]) {
			routed++
		}
	}
	require.Greater(t, routed, 1000)
}

func FuzzPacket(f *testing.F) {
	feed := feeder(f)
	for _, sample := range samples {
		f.Add(sample)
	}
	f.Fuzz(func(t *testing.T, packet []byte) { feed(t, packet) })
}
