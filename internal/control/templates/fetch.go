package templates

import (
	"fmt"
	"net/http"
	"net/netip"

	"github.com/paddock-run/paddock/internal/host/gateway/upstream"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// fetcher makes the server's own requests for a build. Each, and so each redirect, is judged and recorded as a step's is.
type fetcher struct {
	*job

	// pulls need no rule that allows them, but still obey a ceiling and a rule that denies.
	pulls bool
}

// RoundTrip implements http.RoundTripper.
func (f fetcher) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx := r.Context()
	origin := r.URL.Scheme + "://" + r.URL.Host
	host, port, err := upstream.ParseDestination(origin)
	if err != nil {
		return nil, err
	}
	req := netpolicy.Request{Protocol: netpolicy.HTTP, Host: host, Port: port, Methods: []string{r.Method}, Path: r.URL.EscapedPath(), SendsData: r.ContentLength != 0}
	if req.Addr, err = netip.ParseAddr(host); err == nil {
		req.Host = ""
	}
	plan, err := f.service.Planner.Plan(ctx, f.withPresets())
	if err != nil {
		return nil, err
	}
	rules := plan.Policy()
	if f.pulls {
		everything, _ := netpolicy.ParseAll("pulls", []string{"*"})
		rules.Entries = append(rules.Entries, netpolicy.AllowEntries(everything)...)
	}
	decision := rules.Decide(req)
	e := audit.New(ctx, f.Team, audit.NetRequest, r.Method+" "+origin+req.Path, audit.Details{"method": r.Method}).WithSandbox(f.ID)
	e.Outcome, e.Rule = audit.Allowed, decision.Rule()
	// No wildcard takes in a bare address.
	if decision.Allowed || f.pulls && decision.Entry == nil && len(rules.Ceilings) == 0 {
		if err := f.service.Builder.Log.Record(ctx, e); err != nil {
			return nil, err
		}
		return f.service.Web.RoundTrip(r)
	}
	e.Type = audit.NetRefusal
	e.Outcome = audit.Denied
	f.service.Builder.Log.RecordOrQueue(ctx, e)
	next := fmt.Sprintf("build it again with --allow '%s'", rules.Suggest(req))
	if decision.Ceiling != nil {
		next = "it is beyond the ceiling of " + decision.Ceiling.Owner
	} else if decision.Entry != nil {
		next = fmt.Sprintf("the rule %q forbids it", decision.Entry)
	}
	return nil, errdefs.New(errdefs.TemplateFailed, "the build may not send %s", audit.Truncate(e.Target)).WithHint("%s", next)
}
