package guestapi

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// Handshake gives the guest the time and this client's seed, and reports whether it has a kernel of its
// own and so needs them. It is for the client that holds the link, after each start or standstill.
func (c *Client) Handshake(ctx context.Context) (ownKernel bool, err error) {
	// The clock is left behind by as long as the call took, and a first one is slow.
	const tries, prompt = 3, 20 * time.Millisecond
	for try := 1; ; try++ {
		sent := time.Now()
		res, err := c.Agent.Hello(ctx, &guestpb.HelloRequest{Now: timestamppb.New(sent), Seed: c.seed()})
		if err == nil {
			c.capability.Store(res.GetCapability())
		}
		if !res.GetOwnKernel() || try == tries || time.Since(sent) < prompt {
			return res.GetOwnKernel(), err
		}
	}
}

// Capability is that of the guest's agent, which may be an earlier release's. It is 0 until Greet has succeeded.
func (c *Client) Capability() uint32 { return c.capability.Load() }

// Preconnect opens a connection for the next call to use. That call meets any failure for itself.
func (c *Client) Preconnect(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, _ = c.Agent.Hello(ctx, &guestpb.HelloRequest{})
}
