package egress

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/paddock-run/paddock/internal/host/gateway/dns"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// Lookup implements gateway.Router.
func (e *Egress) Lookup(query []byte) []byte { return dns.Answer(query, e.resolve) }

// resolve gives an address even to a name that is denied, so that the request
// which follows can be told why. Only a sandbox with no rules gets none.
func (e *Egress) resolve(name, record string) (address netip.Addr, ok bool) {
	s := e.state.Load()
	if s == nil {
		return address, false
	}
	decision := s.Policy.Opens(name)
	var refused *refusal
	if len(s.Policy.Entries) == 0 {
		refused = s.byPolicy(netpolicy.Request{Protocol: netpolicy.HTTP, Host: name, Port: 443, Methods: []string{"GET"}}, decision)
	} else if address, ok = e.names.Address(name, s.Budget.Names); !ok {
		refused = overBudget("%d names", s.Budget.Names, "max_names")
	}
	// Resolvers ask for AAAA right after A, which says nothing new.
	if record == "A" {
		e.lastLookup.Store(name)
	} else if record == "AAAA" && e.lastLookup.CompareAndSwap(name, "") {
		return address, ok
	}
	if refused != nil {
		e.refuse("a lookup of "+name, refused, true)
		return address, false
	}
	outcome := audit.Denied
	if decision.Allowed {
		outcome = audit.Allowed
	}
	_ = e.starts.Wait(context.Background()) // it has no deadline to miss
	// Nothing leaves with a lookup, so it may go unrecorded. The request that follows is refused.
	_ = e.witness.Record(&audit.Event{
		Time: time.Now(), Type: audit.NetLookup, Origin: audit.Origin{Actor: audit.BySandbox},
		Target: name, Outcome: outcome, Rule: decision.Rule(), Details: audit.Details{"record": record},
	})
	return address, true
}

// serveLookups speaks DNS over TCP.
func (e *Egress) serveLookups(conn net.Conn) {
	defer conn.Close()
	for conn.SetDeadline(time.Now().Add(greetingTimeout)) == nil {
		var size uint16
		if binary.Read(conn, binary.BigEndian, &size) != nil {
			return
		}
		query := make([]byte, size)
		if _, err := io.ReadFull(conn, query); err != nil {
			return
		}
		answer := e.Lookup(query)
		if _, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...)); err != nil {
			return
		}
	}
}
