// Package mock stands in for the internet, with local servers that record everything that reaches them. The CLI's
// selftest uses it, and so do the end-to-end tests and the benchmarks.
package mock

import (
	"bytes"
	"crypto/tls"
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

const (
	bufferSize = 64 << 10
	// A request's body is recorded if it is shorter than maxRecordedBody. Of each read from a TCP connection, the first
	// line is recorded, up to maxRecordedLine bytes.
	maxRecordedBody = 4096
	maxRecordedLine = 256
)

// World is a set of mock servers. Its web servers answer for every host name.
type World struct {
	// Mux handles the requests of all three web servers. A request that matches no pattern gets 404.
	Mux *http.ServeMux
	// Root is the PEM certificate of the CA that signs for HTTPS.
	Root string

	// HTTP, HTTPS and Untrusted are the web servers' addresses. Untrusted serves HTTPS under another CA than Root.
	HTTP, HTTPS, Untrusted string
	// TCP and UDP are the addresses of two echo servers.
	TCP, UDP string

	listenAddress string
	closers       []io.Closer

	mu   sync.Mutex
	seen []string
}

// Start starts the servers on loopback.
func Start() (*World, error) { return StartOn("127.0.0.1") }

// StartOn starts the servers on one of the host's addresses, for sandboxes that run on other machines.
func StartOn(ip string) (*World, error) {
	w := &World{Mux: http.NewServeMux(), listenAddress: net.JoinHostPort(ip, "0")}
	if err := w.start(); err != nil {
		w.Close()
		return nil, fmt.Errorf("start the mock servers: %w", err)
	}
	return w, nil
}

func (w *World) start() error {
	trusted, err := newAuthority()
	if err != nil {
		return err
	}
	untrusted, err := newAuthority()
	if err != nil {
		return err
	}
	w.Root = trusted.CertificatePEM()

	w.HTTP, err = w.startWebServer(nil)
	if err != nil {
		return err
	}
	w.HTTPS, err = w.startWebServer(trusted)
	if err != nil {
		return err
	}
	w.Untrusted, err = w.startWebServer(untrusted)
	if err != nil {
		return err
	}
	w.TCP, err = w.listenTCP(w.serveTCPEcho)
	if err != nil {
		return err
	}
	w.UDP, err = w.startUDPEcho()
	return err
}

func newAuthority() (*ca.Authority, error) {
	root, err := ca.NewRoot()
	if err != nil {
		return nil, err
	}
	return ca.Parse(root)
}

// Overrides returns the values of the server's --resolve setting that send traffic to the mock servers.
//
// Names under .test reach the web servers on ports 80 and 443, and the TCP echo on any other port. The addresses
// 203.0.113.1 and 203.0.113.2 reach the UDP echo on port 53, and the TCP echo on any other port.
func (w *World) Overrides() []string {
	overrides := []string{
		"*.test:80=" + w.HTTP,
		"*.test:443=" + w.HTTPS,
		"*.test=" + w.TCP,
		"untrusted.test=" + w.Untrusted,
	}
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

// Seen returns the recorded HTTP requests, TCP lines and UDP datagrams that contain mark.
func (w *World) Seen(mark string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()

	var found []string
	for _, text := range w.seen {
		if strings.Contains(text, mark) {
			found = append(found, text)
		}
	}
	return found
}

func (w *World) record(received []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen = append(w.seen, string(received))
}

// listenTCP runs serve on a new port, and returns the address.
func (w *World) listenTCP(serve func(net.Listener)) (string, error) {
	listener, err := net.Listen("tcp", w.listenAddress) //nolint:noctx // listening does not block
	if err != nil {
		return "", fmt.Errorf("listen for TCP: %w", err)
	}
	w.closers = append(w.closers, listener)
	go serve(listener)
	return listener.Addr().String(), nil
}

// startWebServer serves HTTPS with certificates from authority, or plain HTTP if that is nil.
func (w *World) startWebServer(authority *ca.Authority) (string, error) {
	web := &http.Server{
		Handler:           http.HandlerFunc(w.serveHTTP),
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
		Protocols:         &http.Protocols{},
	}
	web.Protocols.SetHTTP1(true)
	web.Protocols.SetHTTP2(true)
	web.Protocols.SetUnencryptedHTTP2(true)
	w.closers = append(w.closers, web)
	if authority == nil {
		return w.listenTCP(func(listener net.Listener) { _ = web.Serve(listener) })
	}

	web.TLSConfig = &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			certificate, err := authority.IssueHost(hello.ServerName)
			if err != nil {
				return nil, err
			}
			certificate.Certificate = certificate.Certificate[:1] // like a real server, leave the root out of the chain
			return certificate, nil
		},
	}
	return w.listenTCP(func(listener net.Listener) { _ = web.ServeTLS(listener, "", "") })
}

func (w *World) serveHTTP(response http.ResponseWriter, r *http.Request) {
	withBody := r.ContentLength > 0 && r.ContentLength < maxRecordedBody
	request, _ := httputil.DumpRequest(r, withBody) // a request that breaks off is recorded as empty
	w.record(request)
	w.Mux.ServeHTTP(response, r)
}

func (w *World) serveTCPEcho(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go w.echoConnection(conn)
	}
}

func (w *World) echoConnection(conn net.Conn) {
	defer conn.Close()
	buffer := make([]byte, bufferSize)
	for {
		n, err := conn.Read(buffer)
		if err != nil {
			return
		}
		line, _, _ := bytes.Cut(buffer[:min(n, maxRecordedLine)], []byte("\n"))
		w.record(line)
		_, _ = conn.Write(buffer[:n]) // if this fails, so does the next read
	}
}

func (w *World) startUDPEcho() (string, error) {
	conn, err := net.ListenPacket("udp", w.listenAddress) //nolint:noctx // listening does not block
	if err != nil {
		return "", fmt.Errorf("listen for UDP: %w", err)
	}
	w.closers = append(w.closers, conn)
	go w.echoDatagrams(conn)
	return conn.LocalAddr().String(), nil
}

func (w *World) echoDatagrams(conn net.PacketConn) {
	buffer := make([]byte, bufferSize)
	for {
		n, sender, err := conn.ReadFrom(buffer)
		if err != nil {
			return
		}
		w.record(buffer[:n])
		_, _ = conn.WriteTo(buffer[:n], sender)
	}
}
