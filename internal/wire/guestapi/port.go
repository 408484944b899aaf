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

// DialPort connects to a server in the guest.
func (c *Client) DialPort(ctx context.Context, port uint16) (net.Conn, error) {
	conn, err := c.dial(ctx)
	if err != nil {
		return nil, distrust(err)
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	early, err := askForPort(conn, port)
	stop()
	if err != nil {
		_ = conn.Close()
		return nil, errors.Join(ctx.Err(), err)
	}
	return &portConn{Conn: conn, early: early}, nil
}

func askForPort(conn net.Conn, port uint16) (early []byte, err error) {
	if _, err := fmt.Fprintf(conn, "GET %s?port=%d HTTP/1.1\r\nHost: guest\r\n\r\n", PortPath, port); err != nil {
		return nil, distrust(err)
	}
	reply := bufio.NewReader(io.LimitReader(conn, 32<<10))
	res, err := http.ReadResponse(reply, nil) //nolint:bodyclose // it is the connection
	if err != nil {
		return nil, distrust(err)
	}
	if res.StatusCode != http.StatusSwitchingProtocols {
		return nil, vet(rpc.ReadError(res))
	}
	return reply.Peek(reply.Buffered())
}

type portConn struct {
	net.Conn
	// early is what a server that speaks first sent along with the reply.
	early []byte
}

func (c *portConn) Read(p []byte) (int, error) {
	if len(c.early) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.early)
	c.early = c.early[n:]
	return n, nil
}

// CloseWrite passes on the end of the client's data.
func (c *portConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
