package egress

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/paddock-run/paddock/internal/host/gateway/dns"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// HandleDNS implements gateway.Router.
func (e *Egress) HandleDNS(query []byte) []byte { return dns.Answer(query, e.resolveName) }

// resolveName implements dns.ResolveFunc. Even a denied name gets an address, so that the request that follows can
// be answered with an explanation. Only a sandbox with no rules at all, or with too many names, is refused here.
func (e *Egress) resolveName(name, recordType string) (netip.Addr, bool) {
	current := e.state.Load()
	if current == nil {
		return netip.Addr{}, false
	}
	decision := current.Policy.DecideHost(name)
	address, refused := e.assignAddress(current, name, decision)

	// Resolvers ask for AAAA right after A. The second query is not worth an audit event of its own.
	if recordType == "A" {
		e.lastLookup.Store(name)
	} else if recordType == "AAAA" && e.lastLookup.CompareAndSwap(name, "") {
		return address, refused == nil
	}

	if refused != nil {
		e.reportRefusal("a lookup of "+name, refused)
		return netip.Addr{}, false
	}
	e.recordLookup(name, recordType, decision)
	return address, true
}

func (e *Egress) assignAddress(current *state, name string, decision netpolicy.Decision) (netip.Addr, *refusal) {
	if len(current.Policy.Entries) == 0 {
		// The suggested rule is for the request that most likely follows.
		likely := netpolicy.Request{Protocol: netpolicy.HTTP, Host: name, Port: 443, Methods: []string{http.MethodGet}}
		return netip.Addr{}, current.refusedByPolicy(likely, decision)
	}

	address, ok := e.names.Assign(name, current.Budget.Names)
	if !ok {
		return netip.Addr{}, overBudget(current.Budget.Names, "names", "max_names")
	}
	return address, nil
}

func (e *Egress) recordLookup(name, recordType string, decision netpolicy.Decision) {
	outcome := audit.Denied
	if decision.Allowed {
		outcome = audit.Allowed
	}
	_ = e.startLimiter.Wait(context.Background()) // This context has no deadline to miss.

	// A lookup sends nothing outside, so it may proceed unrecorded. The request that follows would be refused.
	_ = e.reporter.Record(&audit.Event{
		Time:    time.Now(),
		Type:    audit.NetLookup,
		Origin:  audit.Origin{Actor: audit.BySandbox},
		Target:  name,
		Outcome: outcome,
		Rule:    decision.Rule(),
		Details: audit.Details{"record": recordType},
	})
}

// serveDNSOverTCP answers length-prefixed queries until the connection closes or is idle for guestTimeout.
func (e *Egress) serveDNSOverTCP(conn net.Conn) {
	defer conn.Close()
	for {
		if err := conn.SetDeadline(time.Now().Add(guestTimeout)); err != nil {
			return
		}

		var size uint16
		if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
			return
		}
		query := make([]byte, size)
		if _, err := io.ReadFull(conn, query); err != nil {
			return
		}

		answer := e.HandleDNS(query)
		prefix := binary.BigEndian.AppendUint16(nil, uint16(len(answer)))
		if _, err := conn.Write(append(prefix, answer...)); err != nil {
			return
		}
	}
}
