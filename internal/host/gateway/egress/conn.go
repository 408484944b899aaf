package egress

import (
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/paddock-run/paddock/internal/host/gateway"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// maxThrottledChunk is the most bytes that are read or written at once under a bandwidth limit.
const maxThrottledChunk = 16 << 10

// guestConn is a TCP connection from the guest, throttled to the sandbox's bandwidth limit.
type guestConn struct {
	gateway.Conn

	egress *Egress
	// dest holds the host name that the guest looked up, and the port.
	dest netpolicy.Request
	// ctx is canceled when the connection is closed, which interrupts any wait for bandwidth.
	ctx    context.Context //nolint:containedctx // The methods of net.Conn take no context.
	cancel context.CancelFunc
	// peeked holds bytes that were read to detect the protocol. Read returns them first.
	peeked []byte
	// sentData is set once the guest has sent something, and sentHTTP once that has parsed as an HTTP request.
	sentData, sentHTTP atomic.Bool
}

func (e *Egress) newGuestConn(ctx context.Context, conn gateway.Conn, dest netpolicy.Request) *guestConn {
	ctx, cancel := context.WithCancel(ctx)
	return &guestConn{Conn: conn, egress: e, dest: dest, ctx: ctx, cancel: cancel}
}

func (c *guestConn) Close() error {
	c.cancel()
	return c.Conn.Close()
}

func (c *guestConn) Abort() {
	c.Conn.Abort()
	c.cancel()
}

// nextChunk returns as much of p as may be read or written at once.
func (c *guestConn) nextChunk(p []byte) []byte {
	if c.egress.bandwidthLimiter.Limit() == rate.Inf {
		return p
	}
	return p[:min(len(p), maxThrottledChunk)]
}

func (c *guestConn) Read(p []byte) (int, error) {
	if len(c.peeked) > 0 {
		n := copy(p, c.peeked)
		c.peeked = c.peeked[n:]
		return n, nil
	}

	n, err := c.Conn.Read(c.nextChunk(p))
	if err != nil {
		return n, err
	}
	return n, c.egress.waitForBandwidth(c.ctx, n)
}

func (c *guestConn) Write(p []byte) (int, error) {
	written := 0
	for written < len(p) {
		chunk := c.nextChunk(p[written:])
		if err := c.egress.waitForBandwidth(c.ctx, len(chunk)); err != nil {
			return written, err
		}
		n, err := c.Conn.Write(chunk)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// waitForBandwidth blocks until the bandwidth limit allows n more bytes.
func (e *Egress) waitForBandwidth(ctx context.Context, n int) error {
	for ; n > 0 && e.bandwidthLimiter.Limit() != rate.Inf; n -= maxThrottledChunk {
		if err := e.bandwidthLimiter.WaitN(ctx, min(n, maxThrottledChunk)); err != nil {
			return fmt.Errorf("wait for bandwidth: %w", err)
		}
	}
	return nil
}
