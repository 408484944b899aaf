package egress

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/host/gateway"
	"github.com/paddock-run/paddock/internal/host/gateway/ca"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// fakeOutside is both the Reporter and the upstream.Network. Every name resolves to 203.0.113.9, and every dial
// reaches an in-memory server that records its requests.
type fakeOutside struct {
	unwritable atomic.Bool
	lookups    atomic.Int32

	mu               sync.Mutex
	requests         []*http.Request
	recordedRequests int
}

func (*fakeOutside) Explain(string) {}

func (outside *fakeOutside) Record(events ...*audit.Event) error {
	if outside.unwritable.Load() {
		return errors.New("the disk is full")
	}
	outside.mu.Lock()
	defer outside.mu.Unlock()
	if events[0].Type == audit.NetRequest {
		outside.recordedRequests++
	}
	_, err := events[0].Leaf()
	return err
}

func (*fakeOutside) InterfaceAddrs() ([]net.Addr, error) { return nil, nil }

func (outside *fakeOutside) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	outside.lookups.Add(1)
	return []netip.Addr{netip.MustParseAddr("203.0.113.9")}, nil
}

func (outside *fakeOutside) DialContext(context.Context, string, string) (net.Conn, error) {
	gatewayEnd, serverEnd := net.Pipe()
	go func() {
		defer serverEnd.Close()
		// Keep reading, so that a request smuggled inside another would be recorded too.
		reader := bufio.NewReader(serverEnd)
		for {
			req, err := http.ReadRequest(reader)
			if err != nil {
				return
			}
			outside.mu.Lock()
			outside.requests = append(outside.requests, req)
			outside.mu.Unlock()
			_, _ = io.Copy(io.Discard, req.Body)
			_, _ = io.WriteString(serverEnd, "HTTP/1.1 204 Reached\r\n\r\n")
		}
	}()
	return gatewayEnd, nil
}

// pipeConn adapts one end of a net.Pipe to gateway.Conn.
type pipeConn struct {
	net.Conn
}

func (s pipeConn) CloseWrite() error { return s.Close() }
func (pipeConn) Linger()             {}
func (s pipeConn) Abort()            { _ = s.Close() }

func newEgress(t testing.TB, entries ...string) (*Egress, *fakeOutside) {
	t.Helper()
	root, err := ca.NewRoot()
	require.NoError(t, err)
	config := Config{Authority: string(root), Budget: netpolicy.DefaultBudget}
	config.Budget.Rate = 1 << 20
	for _, text := range entries {
		rule, err := netpolicy.Parse(strings.TrimPrefix(text, "!"))
		require.NoError(t, err)
		config.Policy.Entries = append(config.Policy.Entries, netpolicy.Entry{Deny: text[0] == '!', Rule: rule})
	}
	outside := &fakeOutside{}
	e := New(outside)
	e.network = outside
	require.NoError(t, e.Apply(config))
	return e, outside
}

// send writes data to a host as the guest would. It returns the start of the reply, or "" if none arrives in time.
func send(e *Egress, host string, port uint16, data string, timeout time.Duration) string {
	address, _ := e.names.Assign(host, 99)
	guest, gatewayEnd := net.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer gatewayEnd.Close()
		e.HandleTCP(netip.AddrPortFrom(address, port), func() (gateway.Conn, error) { return pipeConn{gatewayEnd}, nil })
	}()
	go func() { _, _ = io.WriteString(guest, data) }()
	_ = guest.SetReadDeadline(time.Now().Add(timeout))
	reply := make([]byte, 4096)
	n, _ := guest.Read(reply)
	_ = guest.Close()
	<-done
	return string(reply[:n])
}

func get(e *Egress, host string) string {
	return send(e, host, 80, "GET /api/x HTTP/1.1\r\nHost: "+host+"\r\n\r\n", time.Minute)
}

func TestADeniedNameIsNeverLookedUpOutside(t *testing.T) {
	e, outside := newEgress(t, "a.example")
	require.Contains(t, get(e, "data-to-smuggle.b.example"), " 403 ")
	require.Zero(t, outside.lookups.Load())
	require.Contains(t, get(e, "a.example"), " 204 ")
	require.EqualValues(t, 1, outside.lookups.Load())
}

func TestADeniedRangeCoversTheNamesInIt(t *testing.T) {
	e, outside := newEgress(t, "a.example", "!203.0.113.0/24", "*")
	require.Contains(t, get(e, "b.example"), "Paddock-Refusal: deny 203.0.113.0/24")
	require.Contains(t, get(e, "a.example"), " 204 ")
	require.Len(t, outside.requests, 1)
}

func TestNothingIsSentUnlessItIsRecorded(t *testing.T) {
	e, outside := newEgress(t, "a.example", "tcp://a.example:1")
	outside.unwritable.Store(true)
	require.Contains(t, get(e, "a.example"), " 503 ")
	require.Empty(t, send(e, "a.example", 1, "GET / HTTP/1.1\r\nHost: a.example\r\n\r\n", time.Minute))
	require.Empty(t, outside.requests)
	outside.unwritable.Store(false)
	require.Contains(t, get(e, "a.example"), " 204 ")
}

func TestUnicodeSpellingsOfTheHostAreRefused(t *testing.T) {
	for _, host := range []string{"\uff4b.example", "k\u3002example", "\u212a.example"} {
		conn := &guestConn{dest: netpolicy.Request{Host: "k.example"}}
		x := exchange{request: &http.Request{Host: host}, rawPath: "/", conn: conn}
		require.NotNil(t, x.checkTarget(), host)
	}
}

func TestAStalledHandshakeDoesNotOutliveItsRule(t *testing.T) {
	e, outside := newEgress(t, "tcp://a.example:1")
	address, _ := e.names.Assign("a.example", 9)
	guest, gatewayEnd := net.Pipe()
	stalled := make(chan struct{})
	resume := make(chan struct{})
	done := make(chan struct{})
	go func() {
		defer close(done)
		e.HandleTCP(netip.AddrPortFrom(address, 1), func() (gateway.Conn, error) {
			close(stalled)
			<-resume
			return pipeConn{gatewayEnd}, nil
		})
	}()
	<-stalled
	config := e.state.Load().Config
	config.Policy = netpolicy.Policy{}
	require.NoError(t, e.Apply(config))
	close(resume)
	_, err := io.WriteString(guest, "GET / HTTP/1.1\r\nHost: a.example\r\n\r\n")
	require.ErrorIs(t, err, io.ErrClosedPipe)
	<-done
	require.Empty(t, outside.requests)
}

// ambiguousRequests maps requests that a proxy and a server could read differently to the expected status.
var ambiguousRequests = map[string]string{
	"GET /api/x HTTP/1.1\r\nHost: A.example.:80\r\n\r\n":                                    " 204 ",
	"GET /api/x HTTP/1.1\r\nHost: a.example:81\r\n\r\n":                                     " 403 ",
	"GET /api/x HTTP/1.0\r\n\r\n":                                                           " 403 ",
	"GET http://b.example/api/x HTTP/1.1\r\nHost: a.example\r\n\r\n":                        " 403 ",
	"GET http://a.example/api/x HTTP/1.1\r\nHost: b.example\r\n\r\n":                        " 204 ",
	"GET /api/x HTTP/1.1\r\nHost: a.example\r\nHost: b.example\r\n\r\n":                     " 400 ",
	"CONNECT a.example:80 HTTP/1.1\r\nHost: a.example\r\n\r\n":                              " 403 ",
	"OPTIONS * HTTP/1.1\r\nHost: a.example\r\n\r\n":                                         " 403 ",
	"GET /api/x HTTP/1.1\r\nHost: a.example\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n": " 204 ",

	"GET /api/x HTTP/1.1\r\nHost: a.example\r\nContent-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n": " 204 ",
}

func requireWithinPolicy(t testing.TB, outside *fakeOutside) {
	t.Helper()
	outside.mu.Lock()
	defer outside.mu.Unlock()
	for _, req := range outside.requests {
		require.Equal(t, http.MethodGet, req.Method)
		require.Regexp(t, `^(?i)a\.example\.?(:(80)?)?$`, req.Host)
		require.True(t, strings.HasPrefix(path.Clean(req.URL.Path)+"/", "/api/"), req.RequestURI)
		require.Contains(t, []string{"", "websocket"}, strings.ToLower(req.Header.Get("Upgrade")))
	}
	outside.requests = nil
}

func TestAmbiguousRequestsStayWithinThePolicy(t *testing.T) {
	e, outside := newEgress(t, "GET a.example/api/*")
	for request, want := range ambiguousRequests {
		require.Contains(t, send(e, "a.example", 80, request, time.Minute), want, request)
	}
	require.Len(t, outside.requests, outside.recordedRequests)
	requireWithinPolicy(t, outside)
}

func FuzzRequest(f *testing.F) {
	e, outside := newEgress(f, "GET a.example/api/*")
	for request := range ambiguousRequests {
		f.Add(request)
	}
	f.Add("\x16\x03\x01\x00\x05\x01\x00\x00\x01\x00")
	f.Add("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00")
	f.Fuzz(func(t *testing.T, request string) {
		send(e, "a.example", 80, request, 5*time.Millisecond)
		requireWithinPolicy(t, outside)
	})
}
