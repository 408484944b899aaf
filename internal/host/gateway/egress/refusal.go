package egress

import (
	"fmt"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// A guest can cause refusals without limit. Past this many, they are only counted.
const refusalRate, refusalBurst = 10, 2000

type refusals struct {
	limiter   *rate.Limiter
	uncounted atomic.Int64
}

// refusal says why some traffic may not pass.
type refusal struct {
	// rule is what decided, for the log.
	rule     string
	why, fix string
	// allow is a rule that would let it pass.
	allow string
}

func (r *refusal) Error() string { return r.why }

func (s *state) byPolicy(req netpolicy.Request, decision netpolicy.Decision) *refusal {
	r := &refusal{rule: decision.Rule(), why: "no rule allows it"}
	if decision.Ceiling != nil {
		r.why = "it is beyond the ceiling of " + decision.Ceiling.Owner
		r.fix = "no rule of the sandbox's can allow it"
		return r
	}
	if decision.Entry != nil {
		r.why = fmt.Sprintf("the rule %q forbids it", decision.Entry)
	}
	r.allow = s.Policy.Suggest(req)
	if r.allow == "" {
		r.fix = "only an address or a range can be allowed for this, and not a name"
	} else {
		r.fix = fmt.Sprintf("the sandbox's owner can allow it with: paddock net allow %s '%s'", s.Sandbox, r.allow)
		if strings.HasPrefix(s.Sandbox, string(ids.Build)) {
			r.fix = fmt.Sprintf("build it again with --allow '%s'", r.allow)
		}
	}
	if req.Protocol == netpolicy.TCP && req.Host != "" && req.Port != 80 && req.Port != 443 {
		r.fix += fmt.Sprintf(" (or '%s', if it is HTTP)", req.Destination())
	}
	return r
}

func overBudget(what string, limit int, field string) *refusal {
	return &refusal{rule: "budget", why: "the sandbox has its limit of " + fmt.Sprintf(what, limit), fix: "use fewer, or raise its " + field}
}

func unrecorded(err error) *refusal {
	return &refusal{rule: "unrecorded", why: "it cannot be put in the audit log: " + err.Error(), fix: "the operator should check the server and its disk"}
}

func mismatch(what, found, looked string) *refusal {
	return &refusal{
		rule: "names differ", why: fmt.Sprintf("its %s is %.260q, and the name that was looked up is %s", what, found, looked),
		fix: "use one name throughout",
	}
}

// refuse records a refusal, and returns its explanation. The guest is told too,
// before the caller answers if that can wait, so that the failing command carries it.
func (e *Egress) refuse(target string, r *refusal, wait bool) string {
	text := fmt.Sprintf("the gateway refused %s: %s; %s", audit.Truncate(target), r.why, r.fix)
	if !e.refusals.limiter.Allow() {
		if e.refusals.uncounted.Add(1) == 1 {
			time.AfterFunc(time.Second, e.recordFlood)
		}
		return text
	}
	details := audit.Details{"reason": audit.Truncate(r.why)}
	if r.allow != "" {
		details["would_allow"] = r.allow
	}
	e.recordRefusal(target, r.rule, details)
	if wait {
		e.witness.Explain(text)
	} else {
		go e.witness.Explain(text)
	}
	return text
}

func (e *Egress) recordFlood() {
	e.recordRefusal("", "", audit.Details{"reason": "too many refusals to list", "count": e.refusals.uncounted.Swap(0)})
}

func (e *Egress) recordRefusal(target, rule string, details audit.Details) {
	_ = e.witness.Record(&audit.Event{ // it is refused either way
		Time: time.Now(), Type: audit.NetRefusal, Origin: audit.Origin{Actor: audit.BySandbox},
		Target: audit.Truncate(target), Outcome: audit.Denied, Rule: rule, Details: details,
	})
}

// Forged implements gateway.Router.
func (e *Egress) Forged(from, to netip.Addr) {
	if e.state.Load() != nil {
		e.refuse("a packet to "+to.String(), &refusal{rule: "forged source", why: "its source is " + from.String(), fix: "use the sandbox's own address"}, false)
	}
}
