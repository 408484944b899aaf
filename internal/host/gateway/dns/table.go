// Package dns is the DNS server of the gateway, which runs in the runner.
//
// It never forwards a query or trusts an outside answer. Instead it assigns each host name a synthetic address that
// means nothing outside the sandbox. When the guest connects to that address, the gateway knows which name it wants.
package dns

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"sync"

	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// syntheticRange is reserved for benchmarks by RFC 2544, so its addresses hide no real host.
var syntheticRange = netip.MustParsePrefix("198.18.0.0/15")

// Table maps host names to synthetic addresses and back. The zero value is an empty table. It is safe for
// concurrent use.
type Table struct {
	mu sync.Mutex
	// names is in the order of the addresses, starting at firstAddress.
	names   []string
	indexes map[string]uint32
}

func firstAddress() uint32 { return binary.BigEndian.Uint32(syntheticRange.Addr().AsSlice()) + 1 }

// Assign returns the address of a name, and assigns the next free address to a new name. It returns false if the
// name is new and the table already has limit names.
func (t *Table) Assign(name string, limit int) (netip.Addr, bool) {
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
	return netip.AddrFromSlice(binary.BigEndian.AppendUint32(nil, firstAddress()+index))
}

// NameOf returns the name to which an IPv4 address is assigned, or "" if there is none.
func (t *Table) NameOf(address netip.Addr) string {
	t.mu.Lock()
	defer t.mu.Unlock()

	// The index of an address below the range wraps around, and so is out of bounds too.
	index := binary.BigEndian.Uint32(address.AsSlice()) - firstAddress()
	if index >= uint32(len(t.names)) {
		return ""
	}
	return t.names[index]
}

// All returns every name, in the order of their addresses.
func (t *Table) All() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.names)
}

// Restore fills an empty table with the result of All. A guest that is restored from a checkpoint remembers the
// addresses that it was given, so they must keep their meaning.
func (t *Table) Restore(names []string) {
	for _, name := range names {
		t.Assign(name, netpolicy.MaxNames)
	}
}
