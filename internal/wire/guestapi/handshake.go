package guestapi

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// The guest's clock ends up behind by as long as the Hello call took, and the first call after a start is slow. So
// Handshake repeats the call until one is quick.
const (
	maxHelloAttempts = 3
	maxHelloLatency  = 20 * time.Millisecond
)

// Handshake sends the guest the time and a random seed, and learns its capability number. It reports whether the guest
// has a Linux kernel of its own, since only such a guest needs the time and the seed. The runner calls it after each
// start, and whenever the whole guest has been suspended.
func (c *Client) Handshake(ctx context.Context) (ownKernel bool, err error) {
	for attempt := 1; ; attempt++ {
		sent := time.Now()
		res, err := c.Agent.Hello(ctx, &guestpb.HelloRequest{Now: timestamppb.New(sent), Seed: c.seed()})
		if err != nil {
			return false, err
		}
		c.capability.Store(res.GetCapability())
		if !res.GetOwnKernel() || attempt == maxHelloAttempts || time.Since(sent) < maxHelloLatency {
			return res.GetOwnKernel(), nil
		}
	}
}

// Capability returns the guest agent's capability number, which is lower than the constant Capability if an earlier
// release started the sandbox. It returns 0 until Handshake has succeeded.
func (c *Client) Capability() uint32 { return c.capability.Load() }

// Preconnect opens a connection in advance, so that the next call is quicker. It ignores errors, since that call will
// report them.
func (c *Client) Preconnect(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, _ = c.Agent.Hello(ctx, &guestpb.HelloRequest{})
}
