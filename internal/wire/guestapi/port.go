package guestapi

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// maxUpgradeReply bounds what is read of the guest agent's response to a request for a port.
const maxUpgradeReply = 32 << 10

// DialPort connects to a TCP port in the guest. The guest agent makes the connection from inside, so it also reaches a
// server that listens only on loopback.
func (c *Client) DialPort(ctx context.Context, port uint16) (net.Conn, error) {
	conn, err := c.dial(ctx)
	if err != nil {
		return nil, convertError(err)
	}

	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	buffered, err := upgradeToPort(conn, port)
	stop()
	if err != nil {
		_ = conn.Close()
		return nil, errors.Join(ctx.Err(), err)
	}
	return &portConn{Conn: conn, buffered: buffered}, nil
}

// upgradeToPort turns a connection to the guest agent into a tunnel to the port. It returns any bytes that it has read
// beyond the HTTP response, which come from a server that speaks first.
func upgradeToPort(conn net.Conn, port uint16) (buffered []byte, err error) {
	if _, err := fmt.Fprintf(conn, "GET %s?port=%d HTTP/1.1\r\nHost: guest\r\n\r\n", PortPath, port); err != nil {
		return nil, convertError(err)
	}
	reply := bufio.NewReader(io.LimitReader(conn, maxUpgradeReply))
	res, err := http.ReadResponse(reply, nil) //nolint:bodyclose // The caller closes the connection.
	if err != nil {
		return nil, convertError(err)
	}
	if res.StatusCode != http.StatusSwitchingProtocols {
		return nil, restrictCode(rpc.ReadError(res))
	}
	buffered, _ = reply.Peek(reply.Buffered()) // Peeking at buffered bytes cannot fail.
	return buffered, nil
}

// portConn is a tunnel to a port. Read returns the buffered bytes first.
type portConn struct {
	net.Conn

	buffered []byte
}

func (c *portConn) Read(p []byte) (int, error) {
	if len(c.buffered) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.buffered)
	c.buffered = c.buffered[n:]
	return n, nil
}

// CloseWrite tells the server that the client has no more to send.
func (c *portConn) CloseWrite() error {
	if halfCloser, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return halfCloser.CloseWrite()
	}
	return errors.ErrUnsupported
}
