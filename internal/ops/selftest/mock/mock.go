// Package mock is the outside world on loopback: servers that note all that reaches them.
package mock

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/host/gateway/ca"
)

// World is a set of servers. The web ones answer for every name.
type World struct {
	// Mux serves HTTP and HTTPS. What it has no pattern for gets 404.
	Mux *http.ServeMux
	// Root is the PEM certificate that HTTPS is signed by, and Untrusted is not.
	Root string
	// TCP and UDP echo.
	HTTP, HTTPS, Untrusted, TCP, UDP string

	bind    string
	closers []io.Closer
	mu      sync.Mutex
	seen    []string
}

// Start starts the servers.
func Start() (*World, error) { return StartOn("127.0.0.1") }

// StartOn is Start on another of the host's addresses, for sandboxes that run elsewhere.
func StartOn(ip string) (*World, error) {
	w := &World{Mux: http.NewServeMux(), bind: net.JoinHostPort(ip, "0")}
	trusted, trustedErr := newAuthority()
	untrusted, untrustedErr := newAuthority()
	if err := errors.Join(trustedErr, untrustedErr); err != nil {
		return nil, err
	}
	w.Root = trusted.CertificatePEM()
	err := errors.Join(w.web(&w.HTTP, nil), w.web(&w.HTTPS, trusted), w.web(&w.Untrusted, untrusted), w.listen(&w.TCP, w.echoTCP), w.echoUDP())
	if err != nil {
		w.Close()
	}
	return w, err
}

func newAuthority() (*ca.Authority, error) {
	root, err := ca.NewRoot()
	if err != nil {
		return nil, err
	}
	return ca.Parse(root)
}

// Overrides are the values of --resolve that lead here. Names under .test reach
// the web servers on ports 80 and 443, and the echo on any other. So do the
// addresses 203.0.113.1 and 203.0.113.2, with UDP on port 53.
func (w *World) Overrides() []string {
	overrides := []string{"*.test:80=" + w.HTTP, "*.test:443=" + w.HTTPS, "*.test=" + w.TCP, "untrusted.test=" + w.Untrusted}
	for _, address := range []string{"203.0.113.1", "203.0.113.2"} {
		overrides = append(overrides, address+"="+w.TCP, address+":53="+w.UDP)
	}
	return overrides
}

// Close stops the servers.
func (w *World) Close() {
	for _, closer := range w.closers {
		_ = closer.Close()
	}
}

func (w *World) note(what []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen = append(w.seen, string(what))
}

// Seen returns the requests (each with a short body), lines and datagrams that had a mark in them.
func (w *World) Seen(mark string) (found []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, text := range w.seen {
		if strings.Contains(text, mark) {
			found = append(found, text)
		}
	}
	return found
}

func (w *World) listen(address *string, serve func(net.Listener)) error {
	listener, err := net.Listen("tcp", w.bind) //nolint:noctx // it does not block
	if err == nil {
		*address = listener.Addr().String()
		w.closers = append(w.closers, listener)
		go serve(listener)
	}
	return err
}

func (w *World) web(address *string, ca *ca.Authority) error {
	server := &http.Server{ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0), Protocols: &http.Protocols{}}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	server.Handler = http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		request, _ := httputil.DumpRequest(r, r.ContentLength > 0 && r.ContentLength < 4096)
		w.note(request)
		w.Mux.ServeHTTP(rw, r)
	})
	w.closers = append(w.closers, server)
	if ca == nil {
		return w.listen(address, func(l net.Listener) { _ = server.Serve(l) })
	}
	server.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		certificate, err := ca.IssueHost(hello.ServerName)
		if err == nil {
			certificate.Certificate = certificate.Certificate[:1]
		}
		return certificate, err
	}}
	return w.listen(address, func(l net.Listener) { _ = server.ServeTLS(l, "", "") })
}

func (w *World) echoTCP(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			for buffer := make([]byte, 64<<10); ; {
				n, err := conn.Read(buffer)
				if err != nil {
					return
				}
				line, _, _ := bytes.Cut(buffer[:min(n, 256)], []byte("\n"))
				w.note(line)
				_, _ = conn.Write(buffer[:n]) // the next read fails too
			}
		}()
	}
}

func (w *World) echoUDP() error {
	conn, err := net.ListenPacket("udp", w.bind) //nolint:noctx // it does not block
	if err != nil {
		return fmt.Errorf("listen for UDP: %w", err)
	}
	w.UDP = conn.LocalAddr().String()
	w.closers = append(w.closers, conn)
	go func() {
		for buffer := make([]byte, 64<<10); ; {
			n, from, err := conn.ReadFrom(buffer)
			if err != nil {
				return
			}
			w.note(buffer[:n])
			_, _ = conn.WriteTo(buffer[:n], from)
		}
	}()
	return nil
}
