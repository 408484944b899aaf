package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/http/httpproxy"

	"github.com/paddock-run/paddock/internal/ops/selftest/mock"
	"github.com/paddock-run/paddock/internal/sys/relay"
)

// fakeNetwork records each dial, and connects to nothing but a server that the test has started.
type fakeNetwork struct {
	// answers has the result of each successive lookup, as addresses separated by spaces.
	answers []string
	// reachable is the only address that is really dialed.
	reachable string

	mu      sync.Mutex
	dialled []string
}

func (n *fakeNetwork) LookupNetIP(context.Context, string, string) (found []netip.Addr, _ error) {
	if len(n.answers) == 0 {
		return nil, &net.DNSError{Err: "no such host", Server: "the resolver's address"}
	}
	for address := range strings.FieldsSeq(n.answers[0]) {
		found = append(found, netip.MustParseAddr(address))
	}
	n.answers = n.answers[1:]
	return found, nil
}

func (n *fakeNetwork) DialContext(_ context.Context, network, address string) (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.dialled = append(n.dialled, address)
	if address == n.reachable {
		return net.Dial(network, address)
	}
	return nil, errors.New("not dialled")
}

func (*fakeNetwork) InterfaceAddrs() ([]net.Addr, error) {
	return []net.Addr{
		&net.IPNet{IP: net.ParseIP("203.0.113.5"), Mask: net.CIDRMask(24, 32)},
		&net.IPNet{IP: net.ParseIP("2001:db8::5"), Mask: net.CIDRMask(64, 128)},
	}, nil
}

func get(t *testing.T, d *Dialer, url string) (string, error) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	host, port, err := ParseDestination(url)
	require.NoError(t, err)
	route, err := d.Route(t.Context(), req.URL.Scheme, host, port)
	if err != nil {
		return "", err
	}
	res, err := d.RoundTrip(route, req)
	if err != nil {
		return "", err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	return string(body), err
}

func TestNonPublicAddressesAreNeverDialed(t *testing.T) {
	for _, answer := range []string{
		"127.0.0.1", "0.0.0.0", "169.254.169.254", "10.0.0.1", "172.16.0.1", "192.168.0.1",
		"100.100.100.200", "203.0.113.5", "::1", "::", "fe80::1", "fd00:ec2::254", "::ffff:10.0.0.1",
		"64:ff9b::7f00:1", "2001:db8::5", "::ffff:203.0.113.5", "203.0.113.9 10.0.0.1",
	} {
		network := &fakeNetwork{answers: []string{answer}}
		// A private range opens bare addresses only, and not the names that resolve into it.
		config := Config{PrivateRanges: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}}
		_, err := get(t, New(config, network), "https://a.example")
		require.ErrorContains(t, err, "`--resolve a.example`", answer)
		if bare := strings.Fields(answer); len(bare) == 1 {
			_, err = New(Config{}, network).Route(t.Context(), "udp", bare[0], 53)
			require.ErrorContains(t, err, "--private-range", answer)
		}
		require.Empty(t, network.dialled, answer)
	}
}

func TestDialsTheAddressThatWasChecked(t *testing.T) {
	network := &fakeNetwork{answers: []string{"2001:db8::9 203.0.113.9", "127.0.0.1"}}
	_, err := get(t, New(Config{}, network), "https://a.example")
	require.ErrorContains(t, err, "not dialled")
	require.Equal(t, []string{"[2001:db8::9]:443", "203.0.113.9:443"}, network.dialled)

	_, err = get(t, New(Config{}, &fakeNetwork{}), "https://a.example")
	require.EqualError(t, err, "the name cannot be resolved: no such host")
}

func TestTheOperatorOpensPrivateAddresses(t *testing.T) {
	config := Config{PrivateRanges: []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")}}
	for _, text := range []string{
		"*.Corp.example.=10.0.0.1", "db.corp.example=[fd00::2]:2", "db.corp.example:8080 = 10.0.0.3:3", "own.example",
	} {
		override, err := ParseOverride(text)
		require.NoError(t, err)
		config.Overrides = append(config.Overrides, override)
	}
	for url, want := range map[string]string{
		"https://x.corp.example":      "10.0.0.1:443",
		"https://db.corp.example":     "[fd00::2]:2",
		"http://db.corp.example:8080": "10.0.0.3:3",
		"http://own.example":          "192.168.0.4:80",
		"http://10.1.0.5":             "10.1.0.5:80",
		"http://10.2.0.5":             "",
		"http://corp.example":         "",
	} {
		network := &fakeNetwork{answers: []string{"192.168.0.4"}}
		_, _ = get(t, New(config, network), url)
		require.Equal(t, want, strings.Join(network.dialled, ""), url)
	}
	for _, text := range []string{"", "a.example=", "a.example=b.example:1", "a.example=10.0.0.1:0", "a b=10.0.0.1"} {
		_, err := ParseOverride(text)
		require.ErrorContains(t, err, "write it like", text)
	}
}

func TestRequestsGoThroughTheProxy(t *testing.T) {
	origin, err := mock.Start()
	require.NoError(t, err)
	defer origin.Close()
	origin.Mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "from ", r.Host) })
	asked := make(chan string, 9)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r.Method + " " + r.RequestURI + " " + r.Header.Get("Proxy-Authorization")
		if r.Method != http.MethodConnect {
			return
		}
		server, _ := net.Dial("tcp", origin.HTTPS)
		client, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		relay.Both(client, server)
	}))
	defer proxy.Close()
	address := proxy.Listener.Addr().String()
	config := Config{
		Roots: origin.Root,
		Proxy: httpproxy.Config{HTTPSProxy: "me:pw@" + address, HTTPProxy: address, NoProxy: "direct.example"},
	}
	network := &fakeNetwork{reachable: address, answers: []string{"10.0.0.1", "203.0.113.9"}}
	d := New(config, network)
	defer d.CloseIdleConnections()

	_, err = get(t, d, "https://private.example")
	require.ErrorContains(t, err, "a private address")
	_, err = get(t, d, "https://direct.example")
	require.ErrorContains(t, err, "not dialled")
	body, err := get(t, d, "https://only-the-proxy-knows.example")
	require.NoError(t, err)
	require.Equal(t, "from only-the-proxy-knows.example", body)
	_, err = get(t, d, "http://plain.example/x")
	require.NoError(t, err)
	require.Equal(t, "CONNECT only-the-proxy-knows.example:443 Basic bWU6cHc=", <-asked)
	require.Equal(t, "GET http://plain.example/x ", <-asked)
	require.Empty(t, asked)

	config.Roots = ""
	_, err = get(t, New(config, network), "https://a.example")
	require.ErrorContains(t, err, "unknown authority", "TLS must be verified through the proxy too")
}
