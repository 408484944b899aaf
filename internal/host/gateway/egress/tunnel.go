package egress

import (
	"context"
	"errors"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// runTunnel runs a flow whose data the gateway does not read, and which therefore never gets a credential. It
// resolves the destination, records the start, calls relay, records the end and finishes the flow.
//
// scheme is passed to upstream.Dialer.Route. relay may add to the details of the final audit event.
func (e *Egress) runTunnel(ctx context.Context, f *flow, scheme string, relay func(details audit.Details) error) {
	defer e.finishFlow(f)
	target := describeTraffic(f.traffic)

	err := e.resolveRoute(ctx, f, scheme)
	if refused, ok := errors.AsType[*refusal](err); ok {
		e.reportRefusal(target, refused)
		return
	}

	start := f.newEvent(audit.NetConnect, target, audit.Allowed, audit.Details{})
	if err := e.reporter.Record(start); err != nil {
		e.reportRefusal(target, cannotRecord(err))
		return
	}

	details := audit.Details{}
	if err == nil {
		err = relay(details)
	}
	// The tunnel is closed, so a failure to record its end cannot prevent anything.
	_ = e.reporter.Record(f.newEndEvent(ctx, audit.NetClose, target, err, details))
}
