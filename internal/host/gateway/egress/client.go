package egress

import (
	"context"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/paddock-run/paddock/internal/host/gateway"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// maxSlice is the most that passes at once under a limit on bandwidth.
const maxSlice = 16 << 10

// client is a connection from the guest, within the sandbox's bandwidth.
type client struct {
	gateway.Conn

	egress *Egress
	// to has the name that was looked up, and the port.
	to netpolicy.Request
	// open ends when the connection is closed.
	open  context.Context //nolint:containedctx // net.Conn takes none
	close context.CancelFunc
	// ahead was read to tell the protocol, and is yet to be passed on.
	ahead []byte
	// spoke is set once the guest has sent something, and understood once that was HTTP.
	spoke, understood atomic.Bool
}

func newClient(e *Egress, conn gateway.Conn, to netpolicy.Request) *client {
	return (&client{Conn: conn, egress: e, to: to}).until(context.Background())
}

// until makes ctx end the waits for bandwidth.
func (c *client) until(ctx context.Context) *client {
	c.open, c.close = context.WithCancel(ctx)
	return c
}

func (c *client) Close() error {
	c.close()
	return c.Conn.Close()
}

func (c *client) Abort() {
	c.Conn.Abort()
	c.close()
}

// slice is as much of p as may pass at once.
func (c *client) slice(p []byte) []byte {
	if c.egress.traffic.Limit() == rate.Inf {
		return p
	}
	return p[:min(len(p), maxSlice)]
}

func (c *client) Read(p []byte) (int, error) {
	if len(c.ahead) > 0 {
		n := copy(p, c.ahead)
		c.ahead = c.ahead[n:]
		return n, nil
	}
	n, err := c.Conn.Read(c.slice(p))
	if err == nil {
		err = c.egress.spend(c.open, n)
	}
	return n, err
}

func (c *client) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		part := c.slice(p[written:])
		if err = c.egress.spend(c.open, len(part)); err == nil {
			var n int
			n, err = c.Conn.Write(part)
			written += n
		}
	}
	return written, err
}

// spend waits until the bandwidth allows n more bytes.
func (e *Egress) spend(ctx context.Context, n int) (err error) {
	for ; n > 0 && err == nil && e.traffic.Limit() != rate.Inf; n -= maxSlice {
		err = e.traffic.WaitN(ctx, min(n, maxSlice))
	}
	return err
}
