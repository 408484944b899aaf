package dns

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

func TestEachNameGetsAStableUniqueAddress(t *testing.T) {
	var table Table
	for i := range netpolicy.MaxNames {
		address, ok := table.Assign(fmt.Sprint("n", i), 1<<30)
		if !ok || !syntheticRange.Contains(address) || table.NameOf(address) != fmt.Sprint("n", i) {
			t.Fatalf("name %d got %v", i, address)
		}
	}
	_, ok := table.Assign("one-more", 1<<30)
	require.False(t, ok)
	_, ok = table.Assign("n0", 1)
	require.True(t, ok, "a known name needs no budget")
	require.Empty(t, table.NameOf(netip.MustParseAddr("198.17.255.255")))
}

func query(name string, kind dnsmessage.Type) []byte {
	packed, _ := (&dnsmessage.Message{
		Header:    dnsmessage.Header{ID: 7},
		Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}},
	}).Pack()
	return packed
}

func answer(t testing.TB, query []byte) (reply dnsmessage.Message, asked string) {
	packed := Answer(query, func(name, record string) (netip.Addr, bool) {
		asked = name + " " + record
		return syntheticRange.Addr(), name != "refused.test"
	})
	if packed != nil {
		require.NoError(t, reply.Unpack(packed))
	}
	return reply, asked
}

func TestAnswers(t *testing.T) {
	reply, asked := answer(t, query("A.Test.", dnsmessage.TypeA))
	require.Equal(t, "a.test A", asked)
	require.Equal(t, &dnsmessage.AResource{A: syntheticRange.Addr().As4()}, reply.Answers[0].Body)
	reply, _ = answer(t, query("a.test.", dnsmessage.TypeTXT))
	require.Equal(t, dnsmessage.RCodeSuccess, reply.RCode)
	require.Empty(t, reply.Answers)
	for _, name := range []string{"refused.test.", "a b.test.", "127.0.0.1.", "a.test/x.b.test."} {
		reply, _ = answer(t, query(name, dnsmessage.TypeA))
		require.Equal(t, dnsmessage.RCodeNameError, reply.RCode, name)
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add(query("a.test.", dnsmessage.TypeA))
	f.Fuzz(func(t *testing.T, query []byte) {
		reply, asked := answer(t, query)
		require.Regexp(t, `^([a-z0-9_.-]{1,253} \w+)?$`, asked)
		require.LessOrEqual(t, len(reply.Answers), 1)
	})
}
