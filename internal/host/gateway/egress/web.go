package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// greetingTimeout is how long a connection may stay silent before it has shown what it speaks.
const greetingTimeout = 30 * time.Second

// tlsHandshake is the first byte of every TLS connection.
const tlsHandshake = 0x16

// quiet drops what net/http has to say about a guest's bad manners, which would fill the runner's log.
var quiet = log.New(io.Discard, "", 0)

// web is the HTTP server behind every name, and the listener that feeds it.
type web struct {
	egress *Egress
	conns  chan net.Conn
}

type clientKey struct{}

func clientOf(conn net.Conn) *client {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return conn.(*client) //nolint:errcheck // serve passes nothing else
}

func (e *Egress) startWeb() *web {
	w := &web{egress: e, conns: make(chan net.Conn)}
	server := &http.Server{
		Handler: http.HandlerFunc(e.serveHTTP), DisableGeneralOptionsHandler: true, ErrorLog: quiet, Protocols: &http.Protocols{},
		ReadHeaderTimeout: time.Minute, IdleTimeout: 5 * time.Minute, MaxHeaderBytes: 64 << 10,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, clientKey{}, clientOf(conn))
		},
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		// HTTP/2 is active from its greeting on, with or without a request.
		if secure, ok := conn.(*tls.Conn); state == http.StateActive && (!ok || secure.ConnectionState().NegotiatedProtocol != "h2") {
			clientOf(conn).spoke.Store(true)
		}
	}
	go func() { _ = server.Serve(w) }() // for as long as the runner lives
	return w
}

func (w *web) Accept() (net.Conn, error) { return <-w.conns, nil }
func (*web) Close() error                { return nil }
func (*web) Addr() net.Addr              { return &net.TCPAddr{} }

// serve returns when the connection has closed.
func (w *web) serve(c *client) {
	defer c.Close()
	conn, err := w.greet(c)
	if refused, ok := errors.AsType[*refusal](err); ok {
		w.egress.refuse(describe(c.to), refused, true)
		c.Abort()
	}
	if err != nil {
		return
	}
	w.conns <- conn
	<-c.open.Done()
	if c.spoke.Load() && !c.understood.Load() {
		w.egress.refuse(describe(c.to), w.notHTTP(c), true)
	}
}

func (w *web) notHTTP(c *client) *refusal {
	s := w.egress.state.Load()
	refused := s.byPolicy(c.to, s.Policy.Decide(c.to))
	refused.why = "it is not HTTP, and " + refused.why
	return refused
}

// greet tells HTTP from TLS, and ends the latter.
func (w *web) greet(c *client) (net.Conn, error) {
	patience := greetingTimeout
	if c.to.Port != 80 && c.to.Port != 443 {
		patience = 5 * time.Second // the client may be waiting for a database or a mail server to speak first
	}
	_ = c.SetDeadline(time.Now().Add(patience))
	defer c.SetDeadline(time.Time{}) //nolint:errcheck // a guest's connection always takes one
	first := make([]byte, 1)
	_, err := io.ReadFull(c, first)
	c.ahead = first
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded) && patience != greetingTimeout:
		return nil, w.notHTTP(c)
	case err != nil:
		return nil, err
	case first[0] >= 'A' && first[0] <= 'Z':
		return c, nil
	case first[0] != tlsHandshake:
		return nil, w.notHTTP(c)
	}
	secure := tls.Server(c, &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}, DynamicRecordSizingDisabled: true,
		// A resumed session would skip the check of the name.
		SessionTicketsDisabled: true,
		GetCertificate:         func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) { return w.certify(c, hello) },
	})
	return secure, secure.HandshakeContext(c.open)
}

func (w *web) certify(c *client, hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	name, _ := netpolicy.ParseHost(hello.ServerName)
	if name != c.to.Host {
		return nil, w.refuseHandshake(c, mismatch("TLS name", hello.ServerName, c.to.Host))
	}
	certificate, err := w.egress.state.Load().certificate(name)
	if err != nil {
		return nil, w.refuseHandshake(c, &refusal{rule: "certificate", why: err.Error(), fix: "the operator should start the server"})
	}
	return certificate, nil
}

// refuseHandshake explains before TLS sends its alert.
func (w *web) refuseHandshake(c *client, r *refusal) error {
	return errors.New(w.egress.refuse(describe(c.to), r, true))
}
