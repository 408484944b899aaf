package upstream

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
)

const pingTimeout = 5 * time.Second

// Ping sends an echo request to the route's first address and waits for the reply. The request has a random payload,
// so that no byte chosen by the guest leaves the host. It needs either unprivileged ping sockets or root.
func Ping(ctx context.Context, route Route) error {
	socket, to, err := openPingSocket(route.Addresses[0].Addr().AsSlice())
	if err != nil {
		return err
	}
	defer socket.Close()
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	defer stop()

	payload := []byte(rand.Text())
	message := icmp.Message{Type: ipv4.ICMPTypeEcho, Body: &icmp.Echo{Data: payload}}
	request, err := message.Marshal(nil)
	if err != nil {
		return fmt.Errorf("encode the echo request: %w", err)
	}
	if err := socket.SetDeadline(time.Now().Add(pingTimeout)); err != nil {
		return fmt.Errorf("set the ping's deadline: %w", err)
	}
	if _, err := socket.WriteTo(request, to); err != nil {
		return fmt.Errorf("send the echo request: %w", err)
	}

	// A raw socket also receives ICMP messages that are meant for others.
	reply := make([]byte, 256)
	for {
		n, _, err := socket.ReadFrom(reply)
		if err != nil {
			return fmt.Errorf("wait for the echo reply: %w", err)
		}
		if bytes.HasSuffix(reply[:n], payload) && ipv4.ICMPType(reply[0]) == ipv4.ICMPTypeEchoReply {
			return nil
		}
	}
}

// openPingSocket opens an unprivileged ping socket or, failing that, a raw socket. It also returns the destination
// in the form that the socket expects.
func openPingSocket(to net.IP) (*icmp.PacketConn, net.Addr, error) {
	if socket, err := icmp.ListenPacket("udp4", "0.0.0.0"); err == nil {
		return socket, &net.UDPAddr{IP: to}, nil
	}
	socket, err := icmp.ListenPacket("ip4:icmp", "0.0.0.0")
	if err != nil {
		return nil, nil, fmt.Errorf("open an ICMP socket: %w", err)
	}
	return socket, &net.IPAddr{IP: to}, nil
}
