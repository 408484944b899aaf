package egress

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// A guest can cause any number of refusals. Beyond this rate per second and burst, they are only counted.
const (
	refusalRate  = 10
	refusalBurst = 2000
)

// The values of refusal.rule for the gateway's own checks. Users see them in the audit log and in refusalHeader.
const (
	ruleBudget        = "budget"
	ruleCertificate   = "certificate"
	ruleForgedSource  = "forged source"
	ruleNamesDiffer   = "names differ"
	ruleNotAPath      = "not a path"
	ruleNotPublic     = "not public"
	ruleOwnCredential = "own credential" //nolint:gosec // This is the name of a check.
	ruleProviderTools = "provider tools"
	ruleUnrecorded    = "unrecorded"
)

// refusal explains why some traffic is not allowed.
type refusal struct {
	// rule names the policy entry or the check that refused the traffic.
	rule string
	// reason and hint complete the message "the gateway refused TARGET: REASON; HINT".
	reason, hint string
	// wouldAllow is a policy rule that would allow the traffic, if there is such a rule.
	wouldAllow string
}

func (r *refusal) Error() string { return r.reason }

func (c *Config) isBuild() bool { return strings.HasPrefix(c.Sandbox, string(ids.Build)) }

func (s *state) refusedByPolicy(traffic netpolicy.Request, decision netpolicy.Decision) *refusal {
	refused := &refusal{rule: decision.Rule(), reason: "no rule allows it"}
	if decision.Ceiling != nil {
		refused.reason = "it is beyond the ceiling of " + decision.Ceiling.Owner
		refused.hint = "no rule on the sandbox can allow it"
		return refused
	}
	if decision.Entry != nil {
		refused.reason = fmt.Sprintf("the rule %q forbids it", decision.Entry)
	}

	refused.wouldAllow = s.Policy.Suggest(traffic)
	refused.hint = s.hintToAllow(refused.wouldAllow)
	if traffic.Protocol == netpolicy.TCP && traffic.Host != "" && !netpolicy.IsWebPort(traffic.Port) {
		refused.hint += fmt.Sprintf(" (or '%s', if it is HTTP)", traffic.Destination())
	}
	return refused
}

// hintToAllow tells the user how to add a suggested rule, which is "" if no rule would help.
func (s *state) hintToAllow(rule string) string {
	switch {
	case rule == "":
		return "this kind of traffic can be allowed only by IP address or range, not by host name"
	case s.isBuild():
		return fmt.Sprintf("build it again with --allow '%s'", rule)
	}
	return fmt.Sprintf("the sandbox's owner can allow it with: paddock net allow %s '%s'", s.Sandbox, rule)
}

// overBudget is the refusal for a sandbox that has reached a limit on some things. field is the limit's API name.
func overBudget(limit int, things, field string) *refusal {
	return &refusal{
		rule:   ruleBudget,
		reason: fmt.Sprintf("the sandbox has reached its limit of %d %s", limit, things),
		hint:   "use fewer, or raise its " + field,
	}
}

func tooManyFlows(limit int) *refusal {
	return overBudget(limit, "requests and tunnels under way", "max_connections")
}

func cannotRecord(err error) *refusal {
	return &refusal{
		rule:   ruleUnrecorded,
		reason: "it cannot be written to the audit log: " + err.Error(),
		hint:   "the operator should check the server and its disk",
	}
}

// nameMismatch is the refusal for traffic in which some field names another host than the guest looked up.
func nameMismatch(field, found, lookedUp string) *refusal {
	return &refusal{
		rule:   ruleNamesDiffer,
		reason: fmt.Sprintf("its %s is %.260q, and the name that was looked up is %s", field, found, lookedUp),
		hint:   "use the same host name for DNS, TLS and the Host header",
	}
}

// describeTraffic returns the audit target of traffic that is not an HTTP request, such as "tcp://example.com:22".
func describeTraffic(traffic netpolicy.Request) string {
	return string(traffic.Protocol) + "://" + traffic.Destination()
}

// reportRefusal records a refusal, explains it to the guest agent and returns the explanation. Call it before
// rejecting the traffic, so that the command that then fails already has the explanation attached.
func (e *Egress) reportRefusal(target string, refused *refusal) string {
	explanation := refused.explain(target)
	if e.recordRefusal(target, refused) {
		e.reporter.Explain(explanation)
	}
	return explanation
}

// reportRefusalAsync is reportRefusal for callers that must not wait for the guest.
func (e *Egress) reportRefusalAsync(target string, refused *refusal) {
	if e.recordRefusal(target, refused) {
		go e.reporter.Explain(refused.explain(target))
	}
}

func (r *refusal) explain(target string) string {
	return fmt.Sprintf("the gateway refused %s: %s; %s", audit.Truncate(target), r.reason, r.hint)
}

// recordRefusal writes the audit event for a refusal. During a flood, it only counts the refusal and returns false.
func (e *Egress) recordRefusal(target string, refused *refusal) bool {
	if !e.refusalLimiter.Allow() {
		if e.suppressedRefusals.Add(1) == 1 {
			time.AfterFunc(time.Second, e.recordSuppressedRefusals)
		}
		return false
	}

	details := audit.Details{"reason": audit.Truncate(refused.reason)}
	if refused.wouldAllow != "" {
		details["would_allow"] = refused.wouldAllow
	}
	e.writeRefusalEvent(target, refused.rule, details)
	return true
}

func (e *Egress) recordSuppressedRefusals() {
	count := e.suppressedRefusals.Swap(0)
	e.writeRefusalEvent("", "", audit.Details{"reason": "too many refusals to list", "count": count})
}

func (e *Egress) writeRefusalEvent(target, rule string, details audit.Details) {
	// The traffic is refused whether or not the event can be written.
	_ = e.reporter.Record(&audit.Event{
		Time:    time.Now(),
		Type:    audit.NetRefusal,
		Origin:  audit.Origin{Actor: audit.BySandbox},
		Target:  audit.Truncate(target),
		Outcome: audit.Denied,
		Rule:    rule,
		Details: details,
	})
}

// ReportSpoofed implements gateway.Router.
func (e *Egress) ReportSpoofed(from, to netip.Addr) {
	if e.state.Load() == nil {
		return
	}
	e.reportRefusalAsync("a packet to "+to.String(), &refusal{
		rule:   ruleForgedSource,
		reason: "its source is " + from.String(),
		hint:   "use the sandbox's own address",
	})
}
