package runner

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"time"

	"github.com/paddock-run/paddock/internal/host/gateway"
	"github.com/paddock-run/paddock/internal/host/gateway/egress"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// explainTimeout is how long the gateway waits for the guest agent to accept the explanation of a refusal.
const explainTimeout = 500 * time.Millisecond

// guestNetwork is the part of gateway.Gateway that a runner uses.
type guestNetwork interface {
	Dial(ctx context.Context, port uint16) (net.Conn, error)
	Close()
}

func newGateway(link guestnet.Conn, router gateway.Router) (guestNetwork, error) {
	network, err := gateway.New(link, router)
	if err != nil {
		return nil, err
	}
	return network, nil
}

// applyEgress gives the gateway an egress.Config in JSON. An empty document changes nothing, so a guest that never
// gets a configuration has no network.
func (r *Runner) applyEgress(document []byte) error {
	if len(document) == 0 {
		return nil
	}

	// A field from a later release may be a restriction, so it must not be ignored.
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.DisallowUnknownFields()
	var config egress.Config
	if err := decoder.Decode(&config); err != nil {
		const format = "the sandbox was started by an earlier release, which cannot enforce this: %v"
		return errdefs.New(errdefs.Conflict, format, err).WithHint("create a new sandbox")
	}

	if err := r.egress.Apply(config); err != nil {
		return fmt.Errorf("apply the network configuration: %w", err)
	}
	return nil
}

// Events returns the gateway's audit events from a position in the journal, and discards the events before it.
func (r *Runner) Events(ctx context.Context, req *runnerpb.EventsRequest) (*runnerpb.EventsResponse, error) {
	if _, err := r.machineFor(req.GetOwner()); err != nil {
		return nil, err
	}
	batch, err := r.journal.Next(ctx, req.GetPosition(), req.GetWait())
	if err != nil {
		return nil, err
	}
	return &runnerpb.EventsResponse{Lines: batch.Lines, Next: batch.End}, nil
}

// Record implements egress.Reporter.
func (r *Runner) Record(events ...*audit.Event) error { return r.journal.Append(events...) }

// Explain implements egress.Reporter. It is best effort, and has at most one call to the guest agent in flight.
func (r *Runner) Explain(text string) {
	ctx, cancel := context.WithTimeout(context.Background(), explainTimeout)
	defer cancel()

	select {
	case r.explainLock <- struct{}{}:
		defer func() { <-r.explainLock }()
	case <-ctx.Done():
		return
	}
	if m := r.machine.Load(); m != nil {
		_, _ = m.agent.Agent.Explain(ctx, &guestpb.ExplainRequest{Text: rpc.Sanitize(text)})
	}
}
