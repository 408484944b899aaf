package egress

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/host/gateway/inject"
	"github.com/paddock-run/paddock/internal/host/gateway/mask"
	"github.com/paddock-run/paddock/internal/host/gateway/upstream"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// revokeTimeout is how long Apply waits for the flows that it has revoked to close.
const revokeTimeout = 10 * time.Second

// errRevoked is the cause with which a flow is canceled when a new configuration no longer allows it.
var errRevoked = errors.New("its rules or secrets changed")

// flow is an HTTP request or a tunnel that has been allowed and is in progress.
type flow struct {
	traffic netpolicy.Request
	// state is the state under which the flow was allowed, and decision the reason.
	state     *state
	decision  netpolicy.Decision
	startedAt time.Time
	// origin has the span ID that the flow's audit events share.
	origin audit.Origin
	// cancel must make the flow finish promptly, because Apply waits for done to close.
	cancel context.CancelCauseFunc
	done   chan struct{}

	// The remaining fields are written under Egress.mu, because revokeFlows reads them.

	route upstream.Route
	// credentialsChosen is set once injections and masker are final.
	credentialsChosen bool
	injections        []inject.Injection
	// masker is nil if the host cannot have received any of the sandbox's secrets.
	masker *mask.Masker
}

// trafficTo describes traffic to an address, which may be the synthetic address of a host name.
func (e *Egress) trafficTo(protocol netpolicy.Protocol, to netip.AddrPort) netpolicy.Request {
	traffic := netpolicy.Request{Protocol: protocol, Host: e.names.NameOf(to.Addr()), Port: to.Port()}
	if traffic.Host == "" {
		traffic.Addr = to.Addr()
	}
	return traffic
}

// startFlow checks traffic against the policy and registers it as a flow, atomically with respect to Apply. The
// returned context is canceled if the flow is revoked. Unless there is a refusal, the caller must call finishFlow.
func (e *Egress) startFlow(ctx context.Context, traffic netpolicy.Request) (context.Context, *flow, *refusal) {
	e.mu.Lock()
	defer e.mu.Unlock()

	current := e.state.Load()
	decision := current.Policy.Decide(traffic)
	if !decision.Allowed {
		return nil, nil, current.refusedByPolicy(traffic, decision)
	}
	if len(e.flows) >= current.Budget.Connections {
		return nil, nil, tooManyFlows(current.Budget.Connections)
	}

	ctx, cancel := context.WithCancelCause(ctx)
	f := &flow{
		traffic:   traffic,
		state:     current,
		decision:  decision,
		startedAt: time.Now(),
		origin:    audit.Origin{Actor: audit.BySandbox, SpanID: audit.NewID(8)},
		cancel:    cancel,
		done:      make(chan struct{}),
	}
	e.flows[f] = struct{}{}
	e.totalFlows++
	return ctx, f, nil
}

func (e *Egress) finishFlow(f *flow) {
	e.mu.Lock()
	defer e.mu.Unlock()

	delete(e.flows, f)
	f.cancel(nil)
	close(f.done)
}

// resolveRoute resolves a flow's destination and checks the addresses. It returns a *refusal if they are forbidden.
// Only allowed flows get this far, so a denied name never reaches an outside DNS server, where it could carry data.
func (e *Egress) resolveRoute(ctx context.Context, f *flow, scheme string) error {
	if err := e.startLimiter.Wait(ctx); err != nil {
		return fmt.Errorf("wait for the rate limit: %w", err)
	}

	route, err := f.state.dialer.Route(ctx, scheme, f.traffic.HostOrAddr(), f.traffic.Port)
	if nonPublic, ok := errors.AsType[*upstream.NonPublicError](err); ok {
		return &refusal{rule: ruleNotPublic, reason: nonPublic.Reason, hint: nonPublic.Hint}
	}
	if err != nil {
		return err
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	f.route = route
	current := e.state.Load()
	if decision := current.decideFlow(f); !decision.Allowed {
		return current.refusedByPolicy(f.traffic, decision)
	}
	return nil
}

// decideFlow checks a flow's host name and each address that it has resolved to, because a denied range also covers
// the names that resolve into it.
func (s *state) decideFlow(f *flow) netpolicy.Decision {
	decision := s.Policy.Decide(f.traffic)
	if f.traffic.Host == "" {
		return decision
	}

	resolved := f.traffic
	for _, address := range f.route.Addresses {
		if !decision.Allowed {
			break
		}
		resolved.Addr = netpolicy.UnwrapIPv4(address.Addr())
		decision = s.Policy.Decide(resolved)
	}
	return decision
}

// revokeFlows cancels and returns the flows that cannot continue under a new state. The caller must hold e.mu.
func (e *Egress) revokeFlows(next *state) []*flow {
	var revoked []*flow
	for f := range e.flows {
		canMask := next.updateMasking(f)
		if !next.decideFlow(f).Allowed || !canMask || !next.grantsInjections(f) {
			f.cancel(errRevoked)
			revoked = append(revoked, f)
		}
	}
	return revoked
}

// updateMasking gives a flow the state's secrets to mask, because a response in progress could echo a new secret
// too. It returns false if the flow needs masking but began without it, since masking cannot start midway.
func (s *state) updateMasking(f *flow) bool {
	patterns := s.maskPatternsFor(f.traffic.Host)
	if patterns == nil {
		return true
	}
	if f.masker == nil {
		return !f.credentialsChosen
	}
	f.masker.SetPatterns(patterns)
	return true
}

// grantsInjections reports whether every credential that a flow uses still exists and still covers the flow.
func (s *state) grantsInjections(f *flow) bool {
	for _, injection := range f.injections {
		granted := slices.ContainsFunc(s.Credentials, func(credential *inject.Credential) bool {
			return credential.ID == injection.ID && credential.Covers(&s.Policy, f.traffic)
		})
		if !granted {
			return false
		}
	}
	return true
}

// wasRevoked reports whether the flow that ctx belongs to has been revoked.
func wasRevoked(ctx context.Context) bool { return errors.Is(context.Cause(ctx), errRevoked) }

func awaitClosed(flows []*flow) error {
	deadline := time.After(revokeTimeout)
	for _, f := range flows {
		select {
		case <-f.done:
		case <-deadline:
			return fmt.Errorf("a connection to %s did not close within %v", f.traffic.Destination(), revokeTimeout)
		}
	}
	return nil
}

// newEvent returns an audit event for the flow. It adds the destination to details.
func (f *flow) newEvent(eventType audit.Type, target, outcome string, details audit.Details) *audit.Event {
	details["protocol"] = f.traffic.Protocol
	details["host"] = f.traffic.HostOrAddr()
	details["port"] = int(f.traffic.Port)
	return &audit.Event{
		Time:    time.Now(),
		Type:    eventType,
		Origin:  f.origin,
		Target:  audit.Truncate(target),
		Outcome: outcome,
		Rule:    f.decision.Rule(),
		Details: details,
	}
}

// newEndEvent returns the audit event for a flow that has finished with err.
func (f *flow) newEndEvent(
	ctx context.Context, eventType audit.Type, target string, err error, details audit.Details,
) *audit.Event {
	if wasRevoked(ctx) {
		err = errRevoked
	}

	details["duration"] = audit.Seconds(time.Since(f.startedAt))
	if err != nil {
		details["error"] = audit.Truncate(err.Error())
		return f.newEvent(eventType, target, audit.Failed, details)
	}
	return f.newEvent(eventType, target, audit.OK, details)
}
