//go:build slow

package cluster

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/cluster/rig"
)

const witnessHost = "witness.test"

// witness is an HTTP server in the hub that sandboxes call. It shows whether a sandbox is acting, and from which pod,
// even when the Paddock server cannot tell.
type witness struct {
	port int

	mu      sync.Mutex
	callers map[string][]string
}

func newWitness(t *testing.T) *witness {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(rig.Hub)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, listener.Close()) })
	address, _ := listener.Addr().(*net.TCPAddr)
	w := &witness{port: address.Port, callers: map[string][]string{}}
	go http.Serve(listener, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		defer w.mu.Unlock()
		pod, _, _ := net.SplitHostPort(r.RemoteAddr)
		w.callers[r.URL.Path] = append(w.callers[r.URL.Path], pod)
	}))
	return w
}

func (w *witness) override() string { return fmt.Sprintf("%s=%s:%d", witnessHost, rig.Hub, w.port) }

const caller = `import os, sys, time, urllib.request
while not os.path.exists("/tmp/stop"):
    try: urllib.request.urlopen(sys.argv[1], timeout=60).close()
    except OSError: pass
    time.sleep(0.3)`

// createCalling creates a sandbox that runs the counter, and that calls the witness until /tmp/stop exists.
func (s *site) createCalling(t *testing.T) (*box, *paddock.Command) {
	t.Helper()
	b := s.create(t, paddock.CreateRequest{Allow: []string{"http://" + witnessHost}}).startCounter()
	command := b.background("python3", "-c", caller, "http://"+witnessHost+"/"+b.ID)
	b.awaitCalls()
	return b, command
}

// calls returns the source pod address of each of the sandbox's calls to the witness, in order.
func (b *box) calls() []string {
	w := b.site.witness
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.callers["/"+b.ID])
}

// awaitCalls waits for the sandbox to make a new call. It waits for two, because one may already have been in flight.
func (b *box) awaitCalls() {
	b.t.Helper()
	before := len(b.calls())
	b.site.Await(b.t, "the sandbox to call the witness", func() bool { return len(b.calls()) >= before+2 })
}
