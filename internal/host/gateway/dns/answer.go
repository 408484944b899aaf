package dns

import (
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// ttlSeconds can be long, because a name's address never changes.
const ttlSeconds = 300

// ResolveFunc returns the address of a canonical host name, or false to refuse the name. recordType is the type of
// the question, such as "A" or "AAAA".
type ResolveFunc func(name, recordType string) (netip.Addr, bool)

// Answer returns the reply to a DNS query, or nil if the message is not a valid query. An invalid or refused name
// gets NXDOMAIN. Only the reply to a question of type A contains a record.
func Answer(query []byte, resolve ResolveFunc) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response || header.OpCode != 0 {
		return nil
	}
	question, err := parser.Question()
	if err != nil {
		return nil
	}

	code, answers := answerQuestion(question, resolve)
	reply := dnsmessage.Message{
		Header: dnsmessage.Header{
			ID:                 header.ID,
			Response:           true,
			Authoritative:      true,
			RecursionDesired:   header.RecursionDesired,
			RecursionAvailable: true,
			RCode:              code,
		},
		Questions: []dnsmessage.Question{question},
		Answers:   answers,
	}
	packed, err := reply.Pack()
	if err != nil {
		return nil // The parser accepts some questions that cannot be encoded again.
	}
	return packed
}

func answerQuestion(question dnsmessage.Question, resolve ResolveFunc) (dnsmessage.RCode, []dnsmessage.Resource) {
	name, err := netpolicy.ParseHost(question.Name.String())
	if err != nil {
		return dnsmessage.RCodeNameError, nil
	}
	address, ok := resolve(name, strings.TrimPrefix(question.Type.String(), "Type"))
	if !ok {
		return dnsmessage.RCodeNameError, nil
	}
	if question.Type != dnsmessage.TypeA {
		return dnsmessage.RCodeSuccess, nil
	}

	record := dnsmessage.Resource{
		Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: ttlSeconds},
		Body:   &dnsmessage.AResource{A: address.As4()},
	}
	return dnsmessage.RCodeSuccess, []dnsmessage.Resource{record}
}
