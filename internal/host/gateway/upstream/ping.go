package upstream

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
)

const pingTimeout = 5 * time.Second

// Ping returns once a route's address has answered an echo request of our own,
// so that no byte of the guest's leaves. It needs root, or the host's ping sockets.
func Ping(ctx context.Context, route Route) error {
	address := route.Addresses[0].Addr().AsSlice()
	var to net.Addr = &net.UDPAddr{IP: address}
	conn, err := icmp.ListenPacket("udp4", "0.0.0.0")
	if err != nil {
		to = &net.IPAddr{IP: address}
		if conn, err = icmp.ListenPacket("ip4:icmp", "0.0.0.0"); err != nil {
			return err
		}
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	mark := []byte(rand.Text())
	request, err := (&icmp.Message{Type: ipv4.ICMPTypeEcho, Body: &icmp.Echo{Data: mark}}).Marshal(nil)
	if err := errors.Join(err, conn.SetDeadline(time.Now().Add(pingTimeout))); err != nil {
		return err
	}
	_, err = conn.WriteTo(request, to)
	for reply := make([]byte, 256); err == nil; {
		var n int
		n, _, err = conn.ReadFrom(reply)
		if bytes.HasSuffix(reply[:n], mark) && ipv4.ICMPType(reply[0]) == ipv4.ICMPTypeEchoReply {
			return nil
		}
	}
	return err
}
