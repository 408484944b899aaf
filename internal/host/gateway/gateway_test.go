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

// fakeLink feeds packets to a gateway. Its channel is unbuffered, so a send waits until the gateway is done with the
// previous packet.
type fakeLink struct {
	packets chan []byte
}

func (p fakeLink) ReadPacket(out []byte) (int, error) {
	if packet, open := <-p.packets; open {
		return copy(out, packet), nil
	}
	return 0, io.EOF
}

func (fakeLink) WritePacket([][]byte) error { return nil }
func (fakeLink) VerifiesChecksums() bool    { return false }
func (fakeLink) Backlog() int               { return 1 << 20 }
func (p fakeLink) Close() error             { close(p.packets); return nil }

// countingRouter refuses everything, and counts the calls that the gateway makes synchronously.
type countingRouter struct{ asked, spoofed atomic.Int32 }

func (*countingRouter) HandleTCP(netip.AddrPort, func() (Conn, error)) {}
func (*countingRouter) HandleDNS([]byte) []byte                        { return nil }
func (c *countingRouter) HandleUDP(netip.AddrPort) func(net.Conn)      { c.asked.Add(1); return nil }
func (c *countingRouter) HandlePing(netip.Addr, func()) bool           { c.asked.Add(1); return false }
func (c *countingRouter) ReportSpoofed(_, _ netip.Addr)                { c.spoofed.Add(1) }

func ipPacket(from netip.Addr, protocol uint8, payload ...byte) []byte {
	ip := header.IPv4(append(make([]byte, header.IPv4MinimumSize), payload...))
	ip.Encode(&header.IPv4Fields{
		TotalLength: uint16(len(ip)),
		TTL:         9,
		Protocol:    protocol,
		SrcAddr:     toStackAddress(from),
		DstAddr:     toStackAddress(netip.MustParseAddr("203.0.113.1")),
	})
	ip.SetChecksum(^ip.CalculateChecksum())
	return ip
}

var samplePackets = [][]byte{
	ipPacket(guestnet.Guest, 17, 0, 9, 0, 53, 0, 9, 0, 0, 'x'),
	ipPacket(guestnet.Guest, 1, 8, 0, 0, 0, 0, 0, 0, 0),
	ipPacket(guestnet.Guest, 6, 0, 9, 0, 80, 0, 0, 0, 1, 0, 0, 0, 0, 0x50, 2, 1, 0, 0, 0, 0, 0),
	ipPacket(guestnet.Guest, 47),
}

// newPacketFeeder starts a gateway. The function that it returns sends the gateway one packet, and reports whether
// the router was asked to forward it.
func newPacketFeeder(t testing.TB) func(testing.TB, []byte) bool {
	conn := fakeLink{make(chan []byte)}
	router := &countingRouter{}
	g, err := New(conn, router)
	require.NoError(t, err)
	t.Cleanup(g.Close)
	return func(t testing.TB, packet []byte) bool {
		conn.packets <- packet
		conn.packets <- nil // This waits until the first packet has been handled.
		asked := router.asked.Swap(0) > 0
		require.False(t, asked && [4]byte(packet[12:]) != guestnet.Guest.As4(), "a spoofed packet was routed: %x", packet)
		return asked
	}
}

func TestOnlyTheGuestsOwnPacketsAreRouted(t *testing.T) {
	feed := newPacketFeeder(t)
	random := rand.New(rand.NewPCG(9, 10))
	routed := 0
	require.True(t, feed(t, samplePackets[0]))
	require.True(t, feed(t, samplePackets[1]))
	for range 20_000 {
		damaged := append([]byte(nil), samplePackets[random.IntN(len(samplePackets))]...)
		damaged[random.IntN(len(damaged))] = byte(random.Uint32())
		if feed(t, damaged[:len(damaged)-random.IntN(2)*random.IntN(len(damaged))]) {
			routed++
		}
	}
	require.Greater(t, routed, 1000)
}

func FuzzPacket(f *testing.F) {
	feed := newPacketFeeder(f)
	for _, sample := range samplePackets {
		f.Add(sample)
	}
	f.Fuzz(func(t *testing.T, packet []byte) { feed(t, packet) })
}
