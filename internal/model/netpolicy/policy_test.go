package netpolicy

import (
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseReturnsCanonicalForm(t *testing.T) {
	for typed, want := range map[string]string{
		" Example.COM. \n":                     "example.com",
		"*.Example.com":                        "*.example.com",
		"*":                                    "*",
		"PyPI":                                 "pypi",
		"https://Example.com/":                 "example.com",
		"HTTP://example.com:8080":              "example.com:8080",
		"wss://example.com/live":               "example.com/live",
		"https://example.com/docs/?page=2#top": "example.com/docs/*",
		"example.com/a//b/**":                  "example.com/a/b/*",
		"bücher.example":                       "xn--bcher-kva.example",
		"例え。テスト":                               "xn--r8jz45g.xn--zckzah",
		"ｅｘａｍｐｌｅ.com":                          "example.com",
		"head, get  example.com/api/*":         "GET,HEAD example.com/api/*",
		"GET *":                                "GET *",
		"r3---sn_1.example.com":                "r3---sn_1.example.com",
		"TCP://DB.example.com.:5432/":          "tcp://db.example.com:5432",
		"tcp://*:22":                           "tcp://*:22",
		"db:*":                                 "db:*",
		"http://db/":                           "db:*",
		"203.0.113.9":                          "203.0.113.9/32",
		"203.0.113.9/24":                       "203.0.113.0/24",
		"203.0.113.9:53":                       "tcp://203.0.113.9:53",
		"2001:DB8::/32":                        "2001:db8::/32",
		"[2001:db8::1]:443":                    "tcp://[2001:db8::1]:443",
		"::ffff:203.0.113.9":                   "203.0.113.9/32",
		"github:Owner/my.repo.git":             "github:Owner/my.repo",
	} {
		rule, err := Parse(typed)
		require.NoError(t, err, typed)
		require.Equal(t, want, rule.String(), typed)
	}
}

func TestParseErrorNamesTheColumn(t *testing.T) {
	for typed, want := range map[string]string{
		"":                          "column 1: it is empty",
		"GET,FETCH example.com":     `column 5: "FETCH" is not an HTTP method`,
		"a.example b.example":       "column 10: a space",
		"a.example,b.example":       "column 1: a host name cannot contain ','",
		"ü.example:99999":           "column 11: the port",
		"ftp://example.com":         "column 1: the scheme",
		"https://me:pw@example.com": "column 9: a rule cannot contain a user or password",
		"api.*.com":                 "column 1: a * is allowed only at the start",
		"example..com":              "column 1: the host name, or a part",
		"tcp://db.example":          "column 17: a tcp:// rule needs a port",
		"tcp://db.example:1/x":      "column 19: a rule for a tunnel or an address cannot have a path",
		"GET pypi":                  "column 5: methods can only be used with a host name",
		"pip":                       "column 1: there is no such preset",
		"203.0.113.0/33":            "column 12: the slash after an address",
		"300.0.113.1":               "column 1: it is neither",
		"http://0x7f000001":         "column 8: it is neither",
		"example.com/a/%2e%2e/b":    "column 12: a rule's path cannot",
		"example.com/a?b=c":         "column 14: a rule cannot match a query string",
		"https://github":            "column 1: it would be stored as",
		"github:owner":              "column 8: github: must be followed",
	} {
		_, err := Parse(typed)
		require.ErrorContains(t, err, want, typed)
	}
	_, err := ParseAll("allow", []string{"example.com", "a b"})
	require.ErrorContains(t, err, "allow[1]: ")
}

func rules(t testing.TB, texts ...string) []Rule {
	t.Helper()
	parsed, err := ParseAll("rules", texts)
	require.NoError(t, err)
	return parsed
}

// policyOf parses entries separated by |. An entry that starts with ! is a deny entry.
func policyOf(t testing.TB, text string) *Policy {
	t.Helper()
	p := &Policy{Registries: Registries{"pypi": rules(t, "GET,HEAD index.example")}}
	for part := range strings.SplitSeq(text, "|") {
		rule, deny := strings.CutPrefix(part, "!")
		p.Entries = append(p.Entries, Entry{Deny: deny, Rule: rules(t, rule)[0]})
	}
	return p
}

// requestOf parses "METHOD HOST[:PORT][@ADDRESS]/PATH". For other traffic, METHOD is the protocol in lower case.
func requestOf(text string) Request {
	verb, rest, _ := strings.Cut(text, " ")
	where, path, _ := strings.Cut(rest, "/")
	where, resolved, _ := strings.Cut(where, "@")
	u := url.URL{Host: where}
	req := Request{Protocol: Protocol(verb), Host: u.Hostname(), Port: 443, Path: "/" + path}
	if port, err := strconv.Atoi(u.Port()); err == nil {
		req.Port = uint16(port)
	}
	req.Addr, _ = netip.ParseAddr(resolved)
	if bare, err := netip.ParseAddr(req.Host); err == nil {
		req.Host = ""
		req.Addr = bare
	}
	if verb == strings.ToUpper(verb) {
		req.Protocol = HTTP
		req.Methods = strings.Split(verb, ",")
	}
	return req
}

func TestDecisions(t *testing.T) {
	for _, c := range []struct {
		policy          string
		allowed, denied []string
	}{
		{
			policy:  "a.example",
			allowed: []string{"GET a.example", "POST a.example:80/x"},
			denied: []string{
				"GET b.example",
				"GET x.a.example",
				"GET a.example:8443",
				"tcp a.example:443",
				"udp a.example:443",
			},
		},
		{
			policy:  "*.a.example",
			allowed: []string{"GET x.a.example", "GET y.x.a.example"},
			denied:  []string{"GET a.example", "GET xa.example"},
		},
		{
			policy:  "*",
			allowed: []string{"GET a.example:8443"},
			denied:  []string{"tcp a.example:22", "tcp 203.0.113.9:443", "udp 203.0.113.9:53", "icmp 203.0.113.9"},
		},
		{
			policy: "GET,HEAD a.example/api/*",
			allowed: []string{
				"GET a.example/api",
				"HEAD a.example/api/x/y",
				"GET a.example/%61pi//./x",
				"GET a.example/api/x/../y",
				"GET a.example/api/a%2fb",
			},
			denied: []string{
				"GET a.example/x/../api/y",
				"POST a.example/api/x",
				"GET,DELETE a.example/api/x",
				"GET a.example/apix",
				"GET a.example/API/x",
				"GET a.example/api/../admin",
				"GET a.example/api/%2e%2e/admin",
				"GET a.example/api/..%2fadmin",
				"GET a.example/api/%252e%252e/admin",
				"GET a.example/api/..\\admin",
				"GET a.example/api/..;/admin",
				"GET a.example/admin//../api/x",
				"GET a.example/admin#/../api/x",
				"GET a.example/api%2fx",
			},
		},
		{
			policy: "a.example/r/*/issues|a.example/f/*.tgz|a.example/p/a%2Fb/*|a.example/s/%2A",
			allowed: []string{
				"GET a.example/r/x/issues",
				"GET a.example/f/x.tgz",
				"GET a.example/p/a%2fb/c",
				"GET a.example/s/*",
			},
			denied: []string{
				"GET a.example/r/x/y/issues",
				"GET a.example/r/x%2fy/issues",
				"GET a.example/r/x/issues/1",
				"GET a.example/f/x.zip",
				"GET a.example/p/a/b/c",
				"GET a.example/s/x",
			},
		},
		{
			policy:  "!a.example/admin/*|a.example",
			allowed: []string{"GET a.example/", "GET a.example/@demo%2fwidget"},
			denied: []string{
				"GET a.example/admin",
				"GET a.example/ADMIN/x",
				"GET a.example//admin",
				"GET a.example/admin;x/y",
				"GET a.example/admin%2fx",
				"GET a.example/x/%2e%2e/y",
			},
		},
		{
			policy:  "a.example/x|!a.example|*|tcp://*:22",
			allowed: []string{"GET a.example/x", "tcp b.example:22"},
			denied:  []string{"GET a.example/y", "GET a.example:8443/x", "tcp a.example:22", "tcp 203.0.113.9:22"},
		},
		{
			policy:  "tcp://db.example:5432",
			allowed: []string{"tcp db.example:5432"},
			denied:  []string{"tcp db.example:5433", "udp db.example:5432", "GET db.example"},
		},
		{
			policy:  "203.0.113.0/24",
			allowed: []string{"tcp 203.0.113.9:1", "udp 203.0.113.9:53", "icmp 203.0.113.9"},
			denied:  []string{"tcp 198.51.100.1:1", "GET a.example@203.0.113.9"},
		},
		{
			policy:  "a.example|!203.0.113.0/24|*",
			allowed: []string{"GET a.example@203.0.113.9", "GET b.example@198.51.100.1"},
			denied:  []string{"GET b.example@203.0.113.9"},
		},
		{
			policy:  "pypi|npm",
			allowed: []string{"GET index.example/simple/x/", "HEAD index.example"},
			denied:  []string{"POST index.example/legacy/", "PUT index.example", "GET other.example"},
		},
		{
			policy: "github:o/r",
			allowed: []string{
				"POST github.com/o/r.git/git-receive-pack",
				"GET github.com/o/r/info/refs",
				"GET api.github.com/repos/o/r",
			},
			denied: []string{
				"GET github.com/o/r2.git/info/refs",
				"GET api.github.com/repos/o/r2",
				"GET api.github.com/user",
				"POST api.github.com/graphql",
			},
		},
	} {
		p := policyOf(t, c.policy)
		for _, text := range c.allowed {
			require.True(t, p.Decide(requestOf(text)).Allowed, "%s must allow %s", c.policy, text)
		}
		for _, text := range c.denied {
			require.False(t, p.Decide(requestOf(text)).Allowed, "%s must deny %s", c.policy, text)
		}
	}
}

func TestPresetDoesNotAllowUploads(t *testing.T) {
	req := requestOf("GET index.example")
	req.SendsData = true
	require.False(t, policyOf(t, "pypi").Decide(req).Allowed)
}

func TestCeilings(t *testing.T) {
	p := policyOf(t, "*")
	p.Ceilings = []Ceiling{{"team", rules(t, "*.a.example", "pypi")}, {"key", rules(t, "GET *")}}
	for text, want := range map[string]string{
		"GET x.a.example":  "allow *",
		"GET b.example":    "ceiling of team",
		"POST x.a.example": "ceiling of key",
		"tcp x.a.example":  "default deny",
	} {
		require.Equal(t, want, p.Decide(requestOf(text)).Rule(), text)
	}
	for _, rule := range rules(t, "*", "*.example", "x.a.example", "index.example", "pypi") {
		require.Nil(t, p.ExcludingCeiling(rule), rule)
	}
	for _, rule := range rules(t, "b.example", "tcp://x.a.example:1", "203.0.113.0/24") {
		require.NotNil(t, p.ExcludingCeiling(rule), rule)
	}
}

func TestSuggestions(t *testing.T) {
	p := policyOf(t, "GET a.example/api/*")
	for text, want := range map[string]string{
		"GET index.example/simple/": "pypi",
		"GET b.example/x":           "b.example",
		"GET b.example:8080/x":      "b.example:8080",
		"POST a.example/api/x":      "POST a.example/api/x",
		"tcp b.example:22":          "tcp://b.example:22",
		"udp 203.0.113.9:53":        "203.0.113.9/32",
		"udp b.example:53":          "",
	} {
		require.Equal(t, want, p.Suggest(requestOf(text)), text)
	}
}

func TestAddressesThatAreNotPublic(t *testing.T) {
	for address := range strings.FieldsSeq(`
		127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 172.31.255.255 192.168.1.1 169.254.169.254
		100.100.100.200 168.63.129.16 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fd00:ec2::254 fec0::1 ff02::1
		::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:a00:1:: 2001:0:1::1`) {
		require.NotEmpty(t, DescribeNonPublic(netip.MustParseAddr(address)), address)
	}
	for address := range strings.FieldsSeq(`
		203.0.113.9 172.32.0.1 100.128.0.1 2001:db8::1 ::ffff:203.0.113.9 64:ff9b::cb00:7109`) {
		require.Empty(t, DescribeNonPublic(netip.MustParseAddr(address)), address)
	}
}
