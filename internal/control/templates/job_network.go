package templates

import (
	"context"
	"net/http"
	"net/netip"
	"slices"

	"github.com/paddock-run/paddock/internal/host/gateway/upstream"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// stepNetwork returns a sandbox with the network settings of the build's steps. Unless the build is offline, the
// package presets follow the build's own rules. A ceiling narrows the presets as it does any rule.
func (j *job) stepNetwork() *sandbox.Sandbox {
	box := *j.box
	if !j.req.Offline {
		presets, _ := netpolicy.ParseAll("presets", netpolicy.Presets) // The presets are valid rules.
		box.Network.Rules = slices.Concat(box.Network.Rules, netpolicy.AllowEntries(presets))
	}
	return &box
}

// configureGateway implements builder.Job.Network. offline is set for a step with --network=none.
func (j *job) configureGateway(ctx context.Context, offline bool) ([]byte, map[string]string, error) {
	box := j.stepNetwork()
	if offline {
		box.Network = sandbox.Network{}
	}
	// The URLs of the presets come from the base template's manifest.
	if box.Network.HasPresets() {
		if _, err := j.service.prepareBuiltIn(ctx, j.caller.Team, image.Default); err != nil {
			return nil, nil, err
		}
	}
	return j.service.Planner.Configure(ctx, box)
}

// placeholders returns builder.Job.Placeholders.
func (j *job) placeholders(ctx context.Context) (map[string]string, error) {
	plan, err := j.service.Planner.Plan(ctx, j.box)
	if err != nil {
		return nil, err
	}
	placeholders := map[string]string{}
	for _, grant := range plan.Grants {
		placeholders[grant.Variable] = grant.Placeholder
	}
	return placeholders, nil
}

// policyTransport makes the server's own requests for a build, which are pulls and the downloads of ADD. It checks and
// records each request, and so each redirect, as the gateway would for a step.
type policyTransport struct {
	job *job
	// isPull says that requests need no rule to allow them. Deny rules and ceilings still apply.
	isPull bool
}

// RoundTrip implements http.RoundTripper.
func (t policyTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx := r.Context()
	s := t.job.service
	origin := r.URL.Scheme + "://" + r.URL.Host
	req, err := policyRequest(r, origin)
	if err != nil {
		return nil, err
	}
	plan, err := s.Planner.Plan(ctx, t.job.stepNetwork())
	if err != nil {
		return nil, err
	}

	policy := plan.Policy()
	if t.isPull {
		everything, _ := netpolicy.ParseAll("pulls", []string{"*"}) // That is a valid rule.
		policy.Entries = append(policy.Entries, netpolicy.AllowEntries(everything)...)
	}
	decision := policy.Decide(req)
	// The wildcard does not match an IP address, so a pull from an address is allowed here if nothing forbids it.
	unrestrictedPull := t.isPull && decision.Entry == nil && len(policy.Ceilings) == 0

	target := r.Method + " " + origin + req.Path
	event := audit.New(ctx, t.job.caller.Team, audit.NetRequest, target, audit.Details{"method": r.Method}).
		WithSandbox(t.job.id)
	event.Rule = decision.Rule()
	if decision.Allowed || unrestrictedPull {
		event.Outcome = audit.Allowed
		if err := s.Builder.Log.Record(ctx, event); err != nil {
			return nil, err
		}
		return s.Web.RoundTrip(r)
	}

	event.Type = audit.NetRefusal
	event.Outcome = audit.Denied
	s.Builder.Log.RecordOrQueue(ctx, event)
	refusal := errdefs.New(errdefs.TemplateFailed, "the build may not send %s", audit.Truncate(event.Target))
	switch {
	case decision.Ceiling != nil:
		return nil, refusal.WithHint("the request is beyond the ceiling of %s", decision.Ceiling.Owner)
	case decision.Entry != nil:
		return nil, refusal.WithHint("the rule %q forbids the request", decision.Entry)
	default:
		return nil, refusal.WithHint("build again with --allow '%s'", policy.Suggest(req))
	}
}

func policyRequest(r *http.Request, origin string) (netpolicy.Request, error) {
	host, port, err := upstream.ParseDestination(origin)
	if err != nil {
		return netpolicy.Request{}, err
	}
	req := netpolicy.Request{
		Protocol:  netpolicy.HTTP,
		Port:      port,
		Methods:   []string{r.Method},
		Path:      r.URL.EscapedPath(),
		SendsData: r.ContentLength != 0,
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		req.Addr = addr
	} else {
		req.Host = host
	}
	return req, nil
}
