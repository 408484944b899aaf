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

// outside is the witness, and a network in which every name is at 203.0.113.9 and every dial reaches one handler.
type outside struct {
	unwritable atomic.Bool
	lookups    atomic.Int32

	mu       sync.Mutex
	requests []*http.Request
	intents  int
}

func (*outside) Explain(string) {}

func (o *outside) Record(events ...*audit.Event) error {
	if o.unwritable.Load() {
		return errors.New("the disk is full")
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if events[0].Type == audit.NetRequest {
		o.intents++
	}
	_, err := events[0].Leaf()
	return err
}

func (*outside) OwnAddresses() ([]net.Addr, error) { return nil, nil }

func (o *outside) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	o.lookups.Add(1)
	return []netip.Addr{netip.MustParseAddr("203.0.113.9")}, nil
}

func (o *outside) DialContext(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		// It reads on, so that a request hidden in another would be seen.
		for reader := bufio.NewReader(far); ; {
			req, err := http.ReadRequest(reader)
			if err != nil {
				return
			}
			o.mu.Lock()
			o.requests = append(o.requests, req)
			o.mu.Unlock()
			_, _ = io.Copy(io.Discard, req.Body)
			_, _ = io.WriteString(far, "HTTP/1.1 204 Reached\r\n\r\n")
		}
	}()
	return near, nil
}

// script is a pipe as a connection from the guest.
type script struct {
	net.Conn
}

func (s script) CloseWrite() error { return s.Close() }
func (script) Linger()             {}
func (s script) Abort()            { _ = s.Close() }

func newEgress(t testing.TB, entries ...string) (*Egress, *outside) {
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
	o := &outside{}
	e := New(o)
	e.Network = o
	require.NoError(t, e.Apply(config))
	return e, o
}

// send returns the start of the reply to some bytes, or "" if none comes in time.
func send(e *Egress, host string, port uint16, bytes string, patience time.Duration) string {
	address, _ := e.names.Address(host, 99)
	guest, near := net.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer near.Close()
		e.TCP(netip.AddrPortFrom(address, port), func() (gateway.Conn, error) { return script{near}, nil })
	}()
	go func() { _, _ = io.WriteString(guest, bytes) }()
	_ = guest.SetReadDeadline(time.Now().Add(patience))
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
	e, o := newEgress(t, "a.example")
	require.Contains(t, get(e, "data-to-smuggle.b.example"), " 403 ")
	require.Zero(t, o.lookups.Load())
	require.Contains(t, get(e, "a.example"), " 204 ")
	require.EqualValues(t, 1, o.lookups.Load())
}

func TestADeniedRangeCoversTheNamesInIt(t *testing.T) {
	e, o := newEgress(t, "a.example", "!203.0.113.0/24", "*")
	require.Contains(t, get(e, "b.example"), "Paddock-Refusal: deny 203.0.113.0/24")
	require.Contains(t, get(e, "a.example"), " 204 ")
	require.Len(t, o.requests, 1)
}

func TestNothingLeavesOffTheRecord(t *testing.T) {
	e, o := newEgress(t, "a.example", "tcp://a.example:1")
	o.unwritable.Store(true)
	require.Contains(t, get(e, "a.example"), " 503 ")
	require.Empty(t, send(e, "a.example", 1, "GET / HTTP/1.1\r\nHost: a.example\r\n\r\n", time.Minute))
	require.Empty(t, o.requests)
	o.unwritable.Store(false)
	require.Contains(t, get(e, "a.example"), " 204 ")
}

func TestAnotherSpellingOfAHostIsAnotherHost(t *testing.T) {
	for _, host := range []string{"\uff4b.example", "k\u3002example", "\u212a.example"} {
		x := exchange{r: &http.Request{Host: host}, path: "/", client: &client{to: netpolicy.Request{Host: "k.example"}}}
		require.NotNil(t, x.check(), host)
	}
}

func TestAStalledHandshakeDoesNotOutliveItsRule(t *testing.T) {
	e, o := newEgress(t, "tcp://a.example:1")
	address, _ := e.names.Address("a.example", 9)
	guest, near := net.Pipe()
	stalled := make(chan struct{})
	resume := make(chan struct{})
	done := make(chan struct{})
	go func() {
		defer close(done)
		e.TCP(netip.AddrPortFrom(address, 1), func() (gateway.Conn, error) {
			close(stalled)
			<-resume
			return script{near}, nil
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
	require.Empty(t, o.requests)
}

var tricks = map[string]string{
	"GET /api/x HTTP/1.1\r\nHost: A.example.:80\r\n\r\n":                                                         " 204 ",
	"GET /api/x HTTP/1.1\r\nHost: a.example:81\r\n\r\n":                                                          " 403 ",
	"GET /api/x HTTP/1.0\r\n\r\n":                                                                                " 403 ",
	"GET http://b.example/api/x HTTP/1.1\r\nHost: a.example\r\n\r\n":                                             " 403 ",
	"GET http://a.example/api/x HTTP/1.1\r\nHost: b.example\r\n\r\n":                                             " 204 ",
	"GET /api/x HTTP/1.1\r\nHost: a.example\r\nHost: b.example\r\n\r\n":                                          " 400 ",
	"CONNECT a.example:80 HTTP/1.1\r\nHost: a.example\r\n\r\n":                                                   " 403 ",
	"OPTIONS * HTTP/1.1\r\nHost: a.example\r\n\r\n":                                                              " 403 ",
	"GET /api/x HTTP/1.1\r\nHost: a.example\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n":                      " 204 ",
	"GET /api/x HTTP/1.1\r\nHost: a.example\r\nContent-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n": " 204 ",
}

func requireWithinPolicy(t testing.TB, o *outside) {
	t.Helper()
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, req := range o.requests {
		require.Equal(t, http.MethodGet, req.Method)
		require.Regexp(t, `^(?i)a\.example\.?(:(80)?)?$`, req.Host)
		require.True(t, strings.HasPrefix(path.Clean(req.URL.Path)+"/", "/api/"), req.RequestURI)
		require.Contains(t, []string{"", "websocket"}, strings.ToLower(req.Header.Get("Upgrade")))
	}
	o.requests = nil
}

func TestRequestsThatSayTwoThings(t *testing.T) {
	e, o := newEgress(t, "GET a.example/api/*")
	for request, want := range tricks {
		require.Contains(t, send(e, "a.example", 80, request, time.Minute), want, request)
	}
	require.Len(t, o.requests, o.intents)
	requireWithinPolicy(t, o)
}

func FuzzRequest(f *testing.F) {
	e, o := newEgress(f, "GET a.example/api/*")
	for request := range tricks {
		f.Add(request)
	}
	f.Add("\x16\x03\x01\x00\x05\x01\x00\x00\x01\x00")
	f.Add("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00")
	f.Fuzz(func(t *testing.T, request string) {
		send(e, "a.example", 80, request, 5*time.Millisecond)
		requireWithinPolicy(t, o)
	})
}
