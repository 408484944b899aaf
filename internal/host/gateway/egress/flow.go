package egress

import (
	"cmp"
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

// errWithdrawn ends a flow that the policy no longer allows.
var errWithdrawn = errors.New("its rules or secrets changed")

// flow is a request or a tunnel that has been allowed, and is under way.
type flow struct {
	req netpolicy.Request
	// state is that under which it was allowed, and decision why.
	state    *state
	decision netpolicy.Decision
	began    time.Time
	// span ties the flow's events together.
	span audit.Origin
	// cancel must bring about a prompt end.
	cancel context.CancelCauseFunc
	done   chan struct{}

	// These are set under Egress.mu.
	route upstream.Route
	// lent says that a request has its uses, and its mask if the host has had a credential.
	lent bool
	uses []inject.Use
	mask *mask.Reply
}

// admit decides on a request and counts it as under way, in one step with respect to Apply.
func (e *Egress) admit(ctx context.Context, req netpolicy.Request) (context.Context, *flow, *refusal) {
	e.mu.Lock()
	defer e.mu.Unlock()
	s := e.state.Load()
	f := &flow{req: req, state: s, decision: s.Policy.Decide(req), began: time.Now(), done: make(chan struct{})}
	if !f.decision.Allowed {
		return nil, nil, s.byPolicy(req, f.decision)
	}
	if len(e.flows) >= s.Budget.Connections {
		return nil, nil, overBudget("%d requests and tunnels under way", s.Budget.Connections, "max_connections")
	}
	f.span = audit.Origin{Actor: audit.BySandbox, SpanID: audit.NewID(8)}
	ctx, f.cancel = context.WithCancelCause(ctx)
	e.flows[f] = struct{}{}
	e.admitted++
	return ctx, f, nil
}

func (e *Egress) release(f *flow) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.flows, f)
	f.cancel(nil)
	close(f.done)
}

// find resolves a flow's destination, which is never done for one that is denied.
func (e *Egress) find(ctx context.Context, f *flow, scheme string) error {
	if err := e.starts.Wait(ctx); err != nil {
		return err
	}
	route, err := f.state.dialer.Route(ctx, scheme, cmp.Or(f.req.Host, f.req.Addr.String()), f.req.Port)
	if closed, ok := errors.AsType[*upstream.NonPublicError](err); ok {
		return &refusal{rule: "not public", why: closed.Reason, fix: closed.Hint}
	} else if err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	f.route = route
	s := e.state.Load()
	if decision := s.judge(f); !decision.Allowed {
		return s.byPolicy(f.req, decision)
	}
	return nil
}

// judge decides on a flow with all that is known of it, since a denied range covers the names in it.
func (s *state) judge(f *flow) netpolicy.Decision {
	decision := s.Policy.Decide(f.req)
	for _, address := range f.route.Addresses {
		if req := f.req; decision.Allowed && req.Host != "" {
			req.Addr = netpolicy.Plain(address.Addr())
			decision = s.Policy.Decide(req)
		}
	}
	return decision
}

// withdraw cancels the flows that a new state would not have allowed.
func (e *Egress) withdraw(s *state) (withdrawn []*flow) {
	for f := range e.flows {
		granted := func(use inject.Use) bool {
			return slices.ContainsFunc(s.Credentials, func(c *inject.Credential) bool { return c.ID == use.ID && c.Covers(&s.Policy, f.req) })
		}
		// A reply that is under way could echo a new value too, and one that is not being masked cannot start to be.
		unmasked := false
		if m := s.maskFor(f.req.Host); m != nil && f.mask != nil {
			f.mask.Use(m)
		} else {
			unmasked = m != nil && f.lent
		}
		if !s.judge(f).Allowed || unmasked || slices.ContainsFunc(f.uses, func(use inject.Use) bool { return !granted(use) }) {
			f.cancel(errWithdrawn)
			withdrawn = append(withdrawn, f)
		}
	}
	return withdrawn
}

func awaitEnd(flows []*flow) error {
	deadline := time.After(10 * time.Second)
	for _, f := range flows {
		select {
		case <-f.done:
		case <-deadline:
			return fmt.Errorf("a connection to %s does not close", f.req.Destination())
		}
	}
	return nil
}

// event describes a step of a flow.
func (f *flow) event(kind audit.Type, target, outcome string, details audit.Details) *audit.Event {
	details["protocol"], details["host"], details["port"] = f.req.Protocol, cmp.Or(f.req.Host, f.req.Addr.String()), int(f.req.Port)
	return &audit.Event{
		Time: time.Now(), Type: kind, Origin: f.span, Target: audit.Truncate(target), Outcome: outcome, Rule: f.decision.Rule(), Details: details,
	}
}

// ending describes the end of a flow.
func (f *flow) ending(ctx context.Context, kind audit.Type, target string, err error, details audit.Details) *audit.Event {
	outcome := audit.OK
	if cause := context.Cause(ctx); errors.Is(cause, errWithdrawn) {
		err = cause
	}
	details["duration"] = audit.Seconds(time.Since(f.began))
	if err != nil {
		outcome = audit.Failed
		details["error"] = audit.Truncate(err.Error())
	}
	return f.event(kind, target, outcome, details)
}

// request describes traffic to an address, which may stand for a name.
func (e *Egress) request(protocol netpolicy.Protocol, to netip.AddrPort) netpolicy.Request {
	req := netpolicy.Request{Protocol: protocol, Host: e.names.Name(to.Addr()), Port: to.Port()}
	if req.Host == "" {
		req.Addr = to.Addr()
	}
	return req
}
