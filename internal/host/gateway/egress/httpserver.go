package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

const (
	// guestTimeout is how long the guest may take to show which protocol it speaks, to send a DNS query over TCP, or
	// to read an error response.
	guestTimeout = 30 * time.Second
	// otherPortTimeout replaces guestTimeout for protocol detection on ports other than 80 and 443. There, a silent
	// client is probably waiting for a database or a mail server to speak first.
	otherPortTimeout = 5 * time.Second

	// tlsHandshakeRecord is the first byte of every TLS connection.
	tlsHandshakeRecord = 0x16
)

// discardLog drops the complaints of net/http about bad requests, with which a guest could fill the runner's log.
var discardLog = log.New(io.Discard, "", 0)

// httpServer terminates the guest's HTTP and HTTPS connections, for every host name. It is the net.Listener of an
// http.Server that runs until the runner exits.
type httpServer struct {
	egress *Egress
	conns  chan net.Conn
}

func (e *Egress) startHTTPServer() *httpServer {
	protocols := &http.Protocols{}
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)

	server := &http.Server{
		Handler:                      http.HandlerFunc(e.serveHTTP),
		Protocols:                    protocols,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     discardLog,
		ReadHeaderTimeout:            time.Minute,
		IdleTimeout:                  5 * time.Minute,
		MaxHeaderBytes:               64 << 10,
		ConnContext:                  withGuestConn,
		ConnState:                    trackSentData,
	}
	listener := &httpServer{egress: e, conns: make(chan net.Conn)}
	go func() { _ = server.Serve(listener) }() // Accept never fails, so Serve never returns.
	return listener
}

func (s *httpServer) Accept() (net.Conn, error) { return <-s.conns, nil }
func (*httpServer) Close() error                { return nil }
func (*httpServer) Addr() net.Addr              { return &net.TCPAddr{} }

type guestConnKey struct{}

func withGuestConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, guestConnKey{}, unwrapGuestConn(conn))
}

func guestConnFrom(ctx context.Context) *guestConn {
	return ctx.Value(guestConnKey{}).(*guestConn) //nolint:errcheck // withGuestConn has set the value.
}

func unwrapGuestConn(conn net.Conn) *guestConn {
	if tlsConn, ok := conn.(*tls.Conn); ok {
		conn = tlsConn.NetConn()
	}
	return conn.(*guestConn) //nolint:errcheck // serveConn passes the server no other type.
}

// trackSentData sets guestConn.sentData. It skips HTTP/2 over TLS, because such a connection becomes active with its
// preface, even if it never sends a request.
func trackSentData(conn net.Conn, connState http.ConnState) {
	if connState != http.StateActive {
		return
	}
	if tlsConn, ok := conn.(*tls.Conn); ok && tlsConn.ConnectionState().NegotiatedProtocol == "h2" {
		return
	}
	unwrapGuestConn(conn).sentData.Store(true)
}

// serveConn serves a connection until it closes.
func (s *httpServer) serveConn(guest *guestConn) {
	defer guest.Close()

	conn, err := s.detectProtocol(guest)
	if refused, ok := errors.AsType[*refusal](err); ok {
		s.egress.reportRefusal(describeTraffic(guest.dest), refused)
		guest.Abort()
		return
	}
	if err != nil {
		return
	}

	s.conns <- conn
	<-guest.ctx.Done()
	if guest.sentData.Load() && !guest.sentHTTP.Load() {
		s.egress.reportRefusal(describeTraffic(guest.dest), s.notHTTP(guest))
	}
}

// notHTTP is the refusal for a connection that speaks another protocol, and so would need a tcp:// rule.
func (s *httpServer) notHTTP(guest *guestConn) *refusal {
	current := s.egress.state.Load()
	refused := current.refusedByPolicy(guest.dest, current.Policy.Decide(guest.dest))
	refused.reason = "it is not HTTP, and " + refused.reason
	return refused
}

// detectProtocol tells plain HTTP from TLS by the first byte, and returns the connection to read HTTP from. It
// returns a *refusal for any other protocol.
func (s *httpServer) detectProtocol(guest *guestConn) (net.Conn, error) {
	isWebPort := netpolicy.IsWebPort(guest.dest.Port)
	timeout := otherPortTimeout
	if isWebPort {
		timeout = guestTimeout
	}
	_ = guest.SetDeadline(time.Now().Add(timeout))
	defer guest.SetDeadline(time.Time{}) //nolint:errcheck // Setting a deadline on a guest's connection cannot fail.

	first := make([]byte, 1)
	_, err := io.ReadFull(guest, first)
	if errors.Is(err, os.ErrDeadlineExceeded) && !isWebPort {
		return nil, s.notHTTP(guest)
	}
	if err != nil {
		return nil, fmt.Errorf("read the first byte: %w", err)
	}
	guest.peeked = first

	switch {
	case first[0] >= 'A' && first[0] <= 'Z':
		return guest, nil
	case first[0] == tlsHandshakeRecord:
		return s.terminateTLS(guest)
	}
	return nil, s.notHTTP(guest)
}

func (s *httpServer) terminateTLS(guest *guestConn) (net.Conn, error) {
	conn := tls.Server(guest, &tls.Config{
		MinVersion:                  tls.VersionTLS12,
		NextProtos:                  []string{"h2", "http/1.1"},
		DynamicRecordSizingDisabled: true,
		// A resumed session would skip GetCertificate, and with it the check of the server name.
		SessionTicketsDisabled: true,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return s.chooseCertificate(guest, hello.ServerName)
		},
	})
	if err := conn.HandshakeContext(guest.ctx); err != nil {
		return nil, fmt.Errorf("complete the TLS handshake: %w", err)
	}
	return conn, nil
}

// chooseCertificate returns a certificate only for the name that the guest looked up.
func (s *httpServer) chooseCertificate(guest *guestConn, serverName string) (*tls.Certificate, error) {
	name, _ := netpolicy.ParseHost(serverName) // An invalid name parses as "", which is a mismatch.
	if name != guest.dest.Host {
		return nil, s.refuseHandshake(guest, nameMismatch("TLS name", serverName, guest.dest.Host))
	}

	certificate, err := s.egress.state.Load().certificateFor(name)
	if err != nil {
		refused := &refusal{rule: ruleCertificate, reason: err.Error(), hint: "the operator should start the server"}
		return nil, s.refuseHandshake(guest, refused)
	}
	return certificate, nil
}

// refuseHandshake reports a refusal before TLS sends its alert to the client. It returns a plain error rather than
// the *refusal, so that serveConn does not report it again.
func (s *httpServer) refuseHandshake(guest *guestConn, refused *refusal) error {
	return errors.New(s.egress.reportRefusal(describeTraffic(guest.dest), refused))
}
