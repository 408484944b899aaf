package runner

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/host/gateway/egress"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

const (
	// journalLimit is about 100,000 events. With that many waiting for control, egress stops.
	journalLimit = 32 << 20
	// The guest gets this long to take a notice, and to take new variables.
	explainTimeout, configureTimeout = 500 * time.Millisecond, 5 * time.Second
)

// applyEgress leaves a guest that is given no config with no network.
func (r *Runner) applyEgress(document []byte) error {
	if len(document) == 0 {
		return nil
	}
	var config egress.Config
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.DisallowUnknownFields() // a later release's field may be a restriction
	if err := decoder.Decode(&config); err != nil {
		return errdefs.New(errdefs.Conflict, "the sandbox was started by an earlier release, which cannot enforce this: %v", err).WithHint("create another")
	}
	return r.egress.Apply(config)
}

// Reconfigure changes the gateway first, so that a guest which does not answer cannot keep a rule or a secret.
func (r *Runner) Reconfigure(ctx context.Context, req *runnerpb.ReconfigureRequest) (*emptypb.Empty, error) {
	m, err := r.ownedBy(req.GetOwner())
	if err != nil {
		return nil, err
	}
	if err := r.applyEgress(req.GetEgress()); err != nil {
		return nil, err
	}
	r.configuring.Lock()
	defer r.configuring.Unlock()
	if env := m.envWith(req.GetEnv()); r.claimed != nil && !maps.Equal(env, r.claimed.GetEnv()) {
		settings := proto.CloneOf(r.claimed)
		settings.Env = env
		ctx, cancel := context.WithTimeout(ctx, configureTimeout)
		defer cancel()
		// Variables hold only placeholders. If the guest misses them, the next call tries again.
		if _, err := m.agent.Agent.Configure(ctx, settings); err == nil {
			r.claimed = settings
		}
	}
	return &emptypb.Empty{}, nil
}

// Events hands over the journal.
func (r *Runner) Events(ctx context.Context, req *runnerpb.EventsRequest) (*runnerpb.EventsResponse, error) {
	if _, err := r.ownedBy(req.GetOwner()); err != nil {
		return nil, err
	}
	batch, err := r.journal.Next(ctx, req.GetPosition(), req.GetWait())
	return &runnerpb.EventsResponse{Lines: batch.Lines, Next: batch.End}, err
}

// Record implements egress.Witness.
func (r *Runner) Record(events ...*audit.Event) error { return r.journal.Append(events...) }

// Explain implements egress.Witness.
func (r *Runner) Explain(text string) {
	ctx, cancel := context.WithTimeout(context.Background(), explainTimeout)
	defer cancel()
	select {
	case r.explaining <- struct{}{}:
		defer func() { <-r.explaining }()
	case <-ctx.Done():
		return
	}
	if m := r.machine.Load(); m != nil {
		_, _ = m.agent.Agent.Explain(ctx, &guestpb.ExplainRequest{Text: rpc.Sanitize(text)}) // it is a courtesy
	}
}
