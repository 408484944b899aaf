package gateway

import (
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/cenkalti/backoff/v7"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
	"gvisor.dev/gvisor/pkg/waiter"
)

// maxDNSQuery is the size limit of a DNS message over UDP.
const maxDNSQuery = 512

// Router handles the traffic that a guest initiates. Only HandleTCP and HandleDNS may block, because the other
// methods are called from the goroutine that reads the link.
type Router interface {
	// HandleTCP serves a connection, and calls accept to complete its handshake. If it returns without calling
	// accept, the connection is refused.
	HandleTCP(to netip.AddrPort, accept func() (Conn, error))
	// HandleUDP returns the function that will serve a new flow of datagrams, or nil to refuse the flow.
	HandleUDP(to netip.AddrPort) (serve func(net.Conn))
	// HandlePing reports whether an echo request is allowed. It calls reply later if the destination answers.
	HandlePing(to netip.Addr, reply func()) bool
	// HandleDNS returns the answer to a DNS message, or nil to send none.
	HandleDNS(query []byte) []byte
	// ReportSpoofed is called for each packet that is dropped because its source address is not the guest's.
	ReportSpoofed(from, to netip.Addr)
}

// Conn is a TCP connection from the guest.
type Conn interface {
	net.Conn
	CloseWrite() error
	// Abort resets the connection, so that the guest cannot mistake truncated data for a complete stream.
	Abort()
	// Linger waits until a closed connection buffers no more data for the guest.
	Linger()
}

type tcpConn struct {
	*gonet.TCPConn
	endpoint tcpip.Endpoint
}

func (c tcpConn) Abort() { c.endpoint.Abort() }

func (c tcpConn) Linger() {
	delays := backoff.ExponentialBackOff{
		InitialInterval:     100 * time.Microsecond,
		MaxInterval:         time.Second,
		Multiplier:          2,
		RandomizationFactor: 0.1,
	}
	for c.hasUnacknowledgedFIN() {
		time.Sleep(delays.NextBackOff())
	}
}

func (c tcpConn) hasUnacknowledgedFIN() bool {
	state := tcp.EndpointState(c.endpoint.State())
	return state == tcp.StateFinWait1 || state == tcp.StateClosing || state == tcp.StateLastAck
}

// destinationOf returns the address that the guest is trying to reach, which is the local end to the gateway.
func destinationOf(id stack.TransportEndpointID) netip.AddrPort {
	return netip.AddrPortFrom(fromStackAddress(id.LocalAddress), id.LocalPort)
}

func (g *Gateway) forwardTCP(request *tcp.ForwarderRequest) {
	completed := false
	accept := func() (Conn, error) {
		var queue waiter.Queue
		endpoint, err := request.CreateEndpoint(&queue)
		sendReset := err != nil
		request.Complete(sendReset)
		completed = true
		if err != nil {
			return nil, fmt.Errorf("accept the guest's connection: %s", err)
		}

		// Nagle's algorithm gathers TLS records into large packets. It adds no delay here, because the guest
		// acknowledges immediately.
		endpoint.SocketOptions().SetDelayOption(true)
		return tcpConn{gonet.NewTCPConn(&queue, endpoint), endpoint}, nil
	}

	g.router.HandleTCP(destinationOf(request.ID()), accept)
	if !completed {
		request.Complete(true) // This resets the connection.
	}
}

func (g *Gateway) forwardUDP(request *udp.ForwarderRequest) (handled bool) {
	var queue waiter.Queue
	endpoint, err := request.CreateEndpoint(&queue)
	if err != nil {
		return false
	}

	serve := g.router.HandleUDP(destinationOf(request.ID()))
	if serve == nil {
		endpoint.Close()
		return false
	}
	go serve(gonet.NewUDPConn(&queue, endpoint))
	return true
}

// serveDNS answers queries until the stack closes. It handles one query at a time, so that a flood of queries slows
// down only the guest that sends them.
func (g *Gateway) serveDNS(socket *gonet.UDPConn) {
	query := make([]byte, maxDNSQuery)
	for {
		n, from, err := socket.ReadFrom(query)
		if err != nil {
			return
		}
		if answer := g.router.HandleDNS(query[:n]); answer != nil {
			_, _ = socket.WriteTo(answer, from) // The guest's resolver retries a lost answer.
		}
	}
}
