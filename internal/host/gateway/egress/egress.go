// Package egress carries a guest's traffic to the outside, as its policy allows.
// Nothing leaves until the intent is on record.
package egress

import (
	"crypto/tls"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/paddock-run/paddock/internal/host/gateway/ca"
	"github.com/paddock-run/paddock/internal/host/gateway/dns"
	"github.com/paddock-run/paddock/internal/host/gateway/inject"
	"github.com/paddock-run/paddock/internal/host/gateway/mask"
	"github.com/paddock-run/paddock/internal/host/gateway/upstream"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

const (
	// keptRetired is how many replaced or revoked credentials are still masked.
	keptRetired = 32
	// keptHosts bounds the caches of certificates and masks.
	keptHosts = 512
)

// Config is all that one sandbox's gateway goes by. Control sends it as JSON,
// and a runner refuses a field that it does not know, so omit those left empty.
type Config struct {
	Sandbox     string               `json:"sandbox"`
	Policy      netpolicy.Policy     `json:"policy"`
	Credentials []*inject.Credential `json:"credentials,omitempty"`
	Budget      netpolicy.Budget     `json:"budget"`
	Upstream    upstream.Config      `json:"upstream"`
	// Authority is the sandbox's intermediate CA with its key, as PEM.
	Authority string `json:"authority"`
	// RecordContent has query strings recorded too.
	RecordContent bool `json:"content,omitempty"`
}

// Witness is told what the gateway does.
type Witness interface {
	// Record returns once the events are safe. If it fails, what they describe must not happen.
	Record(events ...*audit.Event) error
	// Explain tells the guest why something was refused, and returns within moments.
	Explain(text string)
}

// Egress implements gateway.Router. Until it has a Config it refuses everything.
type Egress struct {
	// Network may be replaced before the first Apply.
	Network upstream.Network

	witness Witness
	names   dns.Table
	web     func() *web
	// lastLookup is the name of the latest A query.
	lastLookup atomic.Value
	// connections counts those that are open from the guest, and handlers their requests.
	connections, handlers atomic.Int64
	starts, traffic       *rate.Limiter
	refusals              refusals
	issued                issued

	// mu orders changes of state with the admission of flows.
	mu    sync.Mutex
	state atomic.Pointer[state]
	flows map[*flow]struct{}
	// admitted counts all the flows that there have been.
	admitted int64
}

// state is a Config, made ready for use.
type state struct {
	Config

	dialer    *upstream.Dialer
	authority *ca.Authority
	// hidden has the credentials, and earlier ones that a server may still remember.
	hidden []*inject.Credential

	mu           sync.Mutex
	certificates map[string]*tls.Certificate
	masks        map[string]*mask.Mask
}

// New returns an egress that reports to witness.
func New(witness Witness) *Egress {
	e := &Egress{Network: &upstream.HostNetwork{}, witness: witness, flows: map[*flow]struct{}{}}
	e.traffic = rate.NewLimiter(rate.Inf, 0)
	e.refusals.limiter = rate.NewLimiter(refusalRate, refusalBurst)
	e.web = sync.OnceValue(e.startWeb)
	return e
}

// Names is the table of names, which travels with a checkpoint.
func (e *Egress) Names() *dns.Table { return &e.names }

// Flows counts the guest's open connections, and all the requests and tunnels that it has had.
func (e *Egress) Flows() (open, ever int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return max(e.connections.Load(), int64(len(e.flows))), e.admitted
}

// Apply replaces the config. When it returns, the flows that the new one would not allow have been closed.
func (e *Egress) Apply(config Config) error {
	ca, err := ca.Parse([]byte(config.Authority))
	if err != nil {
		return err
	}
	next := &state{Config: config, authority: ca, hidden: slices.Clone(config.Credentials)}
	e.mu.Lock()
	old := e.state.Load()
	// A kept connection was approved by the policy of its day.
	if old != nil && reflect.DeepEqual(old.Policy, config.Policy) && reflect.DeepEqual(old.Upstream, config.Upstream) {
		next.dialer = old.dialer
	} else {
		next.dialer = upstream.New(config.Upstream, e.Network)
	}
	if old != nil {
		next.retire(old.hidden)
	}
	e.setBudget(config.Budget)
	e.state.Store(next)
	withdrawn := e.withdraw(next)
	e.mu.Unlock()
	err = awaitEnd(withdrawn)
	if old != nil && old.dialer != next.dialer {
		old.dialer.Close()
	}
	return err
}

func (e *Egress) setBudget(budget netpolicy.Budget) {
	if e.starts == nil {
		e.starts = rate.NewLimiter(rate.Limit(budget.Rate), budget.Rate*netpolicy.BurstSeconds)
	}
	e.starts.SetLimit(rate.Limit(budget.Rate))
	e.starts.SetBurst(budget.Rate * netpolicy.BurstSeconds)
	if budget.Bandwidth == 0 {
		e.traffic.SetLimit(rate.Inf)
		return
	}
	e.traffic.SetBurst(int(max(budget.Bandwidth/10, maxSlice)))
	e.traffic.SetLimit(rate.Limit(budget.Bandwidth))
}

func (s *state) retire(earlier []*inject.Credential) {
	for _, c := range earlier {
		if len(s.hidden) < len(s.Credentials)+keptRetired && !slices.ContainsFunc(s.hidden, func(h *inject.Credential) bool { return reflect.DeepEqual(h, c) }) {
			s.hidden = append(s.hidden, c)
		}
	}
}

// maskFor returns nil for a host that has never been sent a credential of this sandbox.
func (s *state) maskFor(host string) *mask.Mask {
	var secrets []string
	for _, c := range s.hidden {
		if c.Value != "" && s.Policy.MentionsHost(c.Scope, host) {
			secrets = append(secrets, c.Value)
		}
	}
	if len(secrets) == 0 {
		return nil
	}
	m, _ := cached(&s.mu, &s.masks, host, func(string) (*mask.Mask, error) { return mask.New(secrets...), nil })
	return m
}

func (s *state) certificate(host string) (*tls.Certificate, error) {
	certificate, err := cached(&s.mu, &s.certificates, host, s.authority.IssueHost)
	if err == nil {
		err = s.authority.Valid()
	}
	return certificate, err
}

func cached[T any](mu *sync.Mutex, cache *map[string]*T, key string, build func(string) (*T, error)) (*T, error) {
	mu.Lock()
	defer mu.Unlock()
	if value := (*cache)[key]; value != nil {
		return value, nil
	}
	if *cache == nil || len(*cache) >= keptHosts {
		*cache = map[string]*T{}
	}
	value, err := build(key)
	if err == nil {
		(*cache)[key] = value
	}
	return value, err
}
