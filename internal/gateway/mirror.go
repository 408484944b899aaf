package gateway

import (
	"errors"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"

	"github.com/paddock-run/paddock/internal/link"
)

// ServeMirrors lets the build of a built-in template download packages: it is
// an HTTP proxy on the link that only reads, and only from these URLs' hosts.
func (g *Gateway) ServeMirrors(mirrors []string) error {
	hosts := map[string]*url.URL{}
	for _, mirror := range mirrors {
		u, err := url.Parse(mirror)
		if err != nil {
			return err
		}
		hosts[u.Host] = u
	}
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme = hosts[r.In.URL.Host].Scheme
	}, Transport: followRedirects{}}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet || hosts[r.URL.Host] == nil {
			http.Error(w, "a template build may only read from its package mirrors", http.StatusForbidden)
			return
		}
		proxy.ServeHTTP(w, r)
	})}
	address := tcpip.FullAddress{NIC: nic, Addr: addressOf(link.Gateway), Port: link.MirrorPort}
	listener, err := gonet.ListenTCP(g.stack, address, ipv4.ProtocolNumber)
	if err != nil {
		return errors.New("listen on the link: " + err.Error())
	}
	go func() { _ = server.Serve(listener) }() // until the stack closes
	return nil
}

// followRedirects goes where a mirror points, which the guest could not.
type followRedirects struct{}

func (followRedirects) RoundTrip(r *http.Request) (*http.Response, error) {
	r.RequestURI = ""
	return http.DefaultClient.Do(r)
}
