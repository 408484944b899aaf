// Package dns is the gateway's DNS. It gives each name an address that means
// nothing outside, so a connection says which name it is for, and no query or
// reply from elsewhere is ever trusted or sent.
package dns

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// Range is set aside for benchmarks, so it hides no real host.
var Range = netip.MustParsePrefix("198.18.0.0/15")

// ttl may be long, since a name keeps its address for good.
const ttl = 300

// Table remembers the names that have been looked up.
type Table struct {
	mu      sync.Mutex
	names   []string
	indexes map[string]uint32
}

func first() uint32 { return binary.BigEndian.Uint32(Range.Addr().AsSlice()) + 1 }

// Address returns the address of a name, unless it is new and the table has limit names.
func (t *Table) Address(name string, limit int) (netip.Addr, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	index, known := t.indexes[name]
	if !known {
		if len(t.names) >= min(limit, netpolicy.MaxNames) {
			return netip.Addr{}, false
		}
		if t.indexes == nil {
			t.indexes = map[string]uint32{}
		}
		index = uint32(len(t.names))
		t.names = append(t.names, name)
		t.indexes[name] = index
	}
	return netip.AddrFromSlice(binary.BigEndian.AppendUint32(nil, first()+index))
}

// Name returns the name that has an address, or "".
func (t *Table) Name(address netip.Addr) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if index := binary.BigEndian.Uint32(address.AsSlice()) - first(); index < uint32(len(t.names)) {
		return t.names[index]
	}
	return ""
}

// All returns the names in the order of their addresses.
func (t *Table) All() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.names)
}

// Restore fills an empty table with what All returned, since a restored guest remembers the addresses.
func (t *Table) Restore(names []string) {
	for _, name := range names {
		t.Address(name, netpolicy.MaxNames)
	}
}

// Answer replies to a query, or returns nil if it is not one. lookup gets the
// name and the type of record, and returns an address unless the name is refused.
// Only A records have data.
func Answer(query []byte, lookup func(name, record string) (netip.Addr, bool)) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response || header.OpCode != 0 {
		return nil
	}
	question, err := parser.Question()
	if err != nil {
		return nil
	}
	reply := dnsmessage.Message{Questions: []dnsmessage.Question{question}, Header: dnsmessage.Header{
		ID: header.ID, Response: true, Authoritative: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
		RCode: dnsmessage.RCodeNameError,
	}}
	if name, err := netpolicy.ParseHost(question.Name.String()); err == nil {
		address, ok := lookup(name, strings.TrimPrefix(question.Type.String(), "Type"))
		if ok {
			reply.RCode = dnsmessage.RCodeSuccess
		}
		if ok && question.Type == dnsmessage.TypeA {
			reply.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: ttl},
				Body:   &dnsmessage.AResource{A: address.As4()},
			}}
		}
	}
	packed, _ := reply.Pack() // nil if the question cannot be written back
	return packed
}
