// Package egress forwards a guest's traffic to the outside world, as far as the sandbox's policy allows. It runs in
// the runner, behind package gateway.
//
// HTTP and HTTPS are terminated and checked request by request. Secrets are injected into the requests, and masked
// in the responses. Other traffic is tunneled unread. Nothing leaves the host until it has been written to the audit
// log.
package egress

import (
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/paddock-run/paddock/internal/host/gateway/ca"
	"github.com/paddock-run/paddock/internal/host/gateway/dns"
	"github.com/paddock-run/paddock/internal/host/gateway/inject"
	"github.com/paddock-run/paddock/internal/host/gateway/upstream"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// Config is the complete configuration of one sandbox's gateway.
//
// The server sends it as JSON, and a runner rejects a field that it does not know. A new field must therefore be
// omitted when it is empty, or sandboxes with older runners could no longer be reconfigured.
type Config struct {
	// Sandbox is the ID of the sandbox or build, for use in messages.
	Sandbox     string               `json:"sandbox"`
	Policy      netpolicy.Policy     `json:"policy"`
	Credentials []*inject.Credential `json:"credentials,omitempty"`
	Budget      netpolicy.Budget     `json:"budget"`
	Upstream    upstream.Config      `json:"upstream"`
	// Authority is the certificate and key of the sandbox's intermediate CA, as PEM.
	Authority string `json:"authority"`
	// RecordContent adds the query string of each request to the audit log.
	RecordContent bool `json:"content,omitempty"`
}

// Reporter receives reports of what the gateway does.
type Reporter interface {
	// Record saves audit events. If it fails, the traffic that the events describe must not be sent.
	Record(events ...*audit.Event) error
	// Explain tells the guest why some of its traffic failed. It must return promptly.
	Explain(text string)
}

// Egress implements gateway.Router. It refuses all traffic until the first call of Apply.
type Egress struct {
	reporter Reporter
	network  upstream.Network
	names    dns.Table
	// httpServer starts the server on first use.
	httpServer func() *httpServer
	// lastLookup holds the name in the latest DNS query of type A, as a string.
	lastLookup atomic.Value
	issued     issuedCredentials

	// openConns counts the guest's open TCP connections, and activeHandlers the running HTTP handlers.
	openConns, activeHandlers atomic.Int64
	// startLimiter enforces Budget.Rate, and bandwidthLimiter enforces Budget.Bandwidth.
	startLimiter, bandwidthLimiter *rate.Limiter
	// refusalLimiter limits how many refusals are reported individually, and suppressedRefusals counts the rest.
	refusalLimiter     *rate.Limiter
	suppressedRefusals atomic.Int64

	// mu guards the fields below. It is held both to replace state and to admit a flow, so a flow is either admitted
	// under the new state or revoked by it. state may be read without mu.
	mu         sync.Mutex
	state      atomic.Pointer[state]
	flows      map[*flow]struct{}
	totalFlows int64
}

// New returns an Egress that reports to reporter and connects through the host's network.
func New(reporter Reporter) *Egress {
	e := &Egress{
		reporter:         reporter,
		network:          &upstream.HostNetwork{},
		bandwidthLimiter: rate.NewLimiter(rate.Inf, 0),
		refusalLimiter:   rate.NewLimiter(refusalRate, refusalBurst),
		flows:            map[*flow]struct{}{},
	}
	e.httpServer = sync.OnceValue(e.startHTTPServer)
	return e
}

// Names returns the DNS table, which must be saved and restored together with a checkpoint of the guest.
func (e *Egress) Names() *dns.Table { return &e.names }

// CountFlows returns the number of connections that the guest has open, and the total number of requests and tunnels
// that it has been allowed.
func (e *Egress) CountFlows() (open, total int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return max(e.openConns.Load(), int64(len(e.flows))), e.totalFlows
}

// Apply replaces the configuration. By the time it returns nil, every flow that the new configuration does not allow
// has been closed.
func (e *Egress) Apply(config Config) error {
	authority, err := ca.Parse([]byte(config.Authority))
	if err != nil {
		return err
	}
	next := &state{Config: config, authority: authority, masked: slices.Clone(config.Credentials)}

	previous, revoked := e.replaceState(next)
	err = awaitClosed(revoked)
	if previous != nil && previous.dialer != next.dialer {
		previous.dialer.CloseIdleConnections()
	}
	return err
}

// replaceState installs next and cancels the flows that it does not allow.
func (e *Egress) replaceState(next *state) (previous *state, revoked []*flow) {
	e.mu.Lock()
	defer e.mu.Unlock()

	previous = e.state.Load()
	// A dialer's pooled connections were approved under one policy, so they are not reused under another.
	if previous != nil && reflect.DeepEqual(previous.Policy, next.Policy) &&
		reflect.DeepEqual(previous.Upstream, next.Upstream) {
		next.dialer = previous.dialer
	} else {
		next.dialer = upstream.New(next.Upstream, e.network)
	}
	if previous != nil {
		next.keepMasking(previous.masked)
	}

	e.setBudget(next.Budget)
	e.state.Store(next)
	return previous, e.revokeFlows(next)
}

func (e *Egress) setBudget(budget netpolicy.Budget) {
	burst := budget.Rate * netpolicy.BurstSeconds
	if e.startLimiter == nil {
		// The limiter is created here, and not in New, so that it starts with a full burst.
		e.startLimiter = rate.NewLimiter(rate.Limit(budget.Rate), burst)
	}
	e.startLimiter.SetLimit(rate.Limit(budget.Rate))
	e.startLimiter.SetBurst(burst)

	if budget.Bandwidth == 0 {
		e.bandwidthLimiter.SetLimit(rate.Inf)
		return
	}
	e.bandwidthLimiter.SetBurst(int(max(budget.Bandwidth/10, maxThrottledChunk)))
	e.bandwidthLimiter.SetLimit(rate.Limit(budget.Bandwidth))
}
