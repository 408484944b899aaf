package gateway

import (
	"errors"
	"net"
	"net/netip"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
	"gvisor.dev/gvisor/pkg/waiter"
)

// Router decides on the traffic that a guest starts. Only TCP and Lookup may block.
type Router interface {
	// TCP handles a connection. If it returns without calling accept, the connection is refused.
	TCP(to netip.AddrPort, accept func() (Conn, error))
	// UDP returns what will serve a new flow of datagrams, or nil to refuse it.
	UDP(to netip.AddrPort) (serve func(net.Conn))
	// Ping reports whether it takes an echo request, and calls reply if that is answered.
	Ping(to netip.Addr, reply func()) bool
	// Lookup answers a DNS message, or returns nil.
	Lookup(query []byte) []byte
	// Forged is told of a packet that was dropped for its source address.
	Forged(from, to netip.Addr)
}

// Conn is a TCP connection from the guest.
type Conn interface {
	net.Conn
	CloseWrite() error
	// Abort resets the connection, so that what came before cannot pass for the whole.
	Abort()
	// Linger returns once a closed connection holds no data that the guest has yet to take.
	Linger()
}

type tcpConn struct {
	*gonet.TCPConn
	endpoint tcpip.Endpoint
}

func (c tcpConn) Abort() { c.endpoint.Abort() }

func (c tcpConn) Linger() {
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, time.Second) {
		switch tcp.EndpointState(c.endpoint.State()) {
		case tcp.StateFinWait1, tcp.StateClosing, tcp.StateLastAck:
			time.Sleep(pause)
		default:
			return
		}
	}
}

func (g *Gateway) forwardTCP(request *tcp.ForwarderRequest) {
	id := request.ID()
	answered := false
	g.router.TCP(netip.AddrPortFrom(addrOf(id.LocalAddress), id.LocalPort), func() (Conn, error) {
		var queue waiter.Queue
		endpoint, err := request.CreateEndpoint(&queue)
		request.Complete(err != nil)
		answered = true
		if err != nil {
			return nil, errors.New(err.String())
		}
		// Gathers TLS records into large packets. It stalls nothing, since the guest acknowledges at once.
		endpoint.SocketOptions().SetDelayOption(true)
		return tcpConn{gonet.NewTCPConn(&queue, endpoint), endpoint}, nil
	})
	if !answered {
		request.Complete(true)
	}
}

func (g *Gateway) forwardUDP(request *udp.ForwarderRequest) (handled bool) {
	var queue waiter.Queue
	endpoint, err := request.CreateEndpoint(&queue)
	if err != nil {
		return false
	}
	id := request.ID()
	serve := g.router.UDP(netip.AddrPortFrom(addrOf(id.LocalAddress), id.LocalPort))
	if serve == nil {
		endpoint.Close()
		return false
	}
	go serve(gonet.NewUDPConn(&queue, endpoint))
	return true
}

// serveLookups takes one query at a time, so a flood of them costs only its sender. It ends with the stack.
func (g *Gateway) serveLookups(conn *gonet.UDPConn) {
	for query := make([]byte, 512); ; {
		n, from, err := conn.ReadFrom(query)
		if err != nil {
			return
		}
		if answer := g.router.Lookup(query[:n]); answer != nil {
			_, _ = conn.WriteTo(answer, from)
		}
	}
}
