package server

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/sys/textfile"
)

type listeners struct {
	all []net.Listener
	// localURL is plain HTTP on loopback, for the home's own clients.
	localURL, publicURL string
}

func (l *listeners) close() {
	for _, listener := range l.all {
		_ = listener.Close()
	}
}

// localhost is localURL by a name, whose subdomains browsers and curl take for loopback too.
func (l *listeners) localhost() string {
	return "http://localhost" + l.localURL[strings.LastIndex(l.localURL, ":"):]
}

// listen opens the operator's address, and a loopback one unless that is it.
func listen(config Config, previousURL string) (*listeners, error) {
	l := &listeners{}
	if (config.TLSCert == "") != (config.TLSKey == "") || config.TLSCert != "" && config.Listen == "" {
		return nil, errors.New("TLS takes --tls-cert, --tls-key and --listen together; give all three")
	}
	if config.Listen != "" {
		if err := l.listenPublic(config); err != nil || l.localURL != "" {
			return l, err
		}
	}
	// The last port again, so that clients which were told it find the new server.
	listener, err := net.Listen("tcp4", "127.0.0.1:"+previousURL[strings.LastIndex(previousURL, ":")+1:]) //nolint:noctx // it does not block
	if err != nil {
		listener, err = net.Listen("tcp4", "127.0.0.1:0") //nolint:noctx // as above
	}
	if err != nil {
		l.close()
		return nil, err
	}
	l.all = append(l.all, listener)
	l.localURL = "http://" + listener.Addr().String()
	return l, nil
}

func (l *listeners) listenPublic(config Config) error {
	given := config.Listen
	if _, err := strconv.Atoi(given); err == nil {
		given = "127.0.0.1:" + given
	}
	address, err := net.ResolveTCPAddr("tcp", given)
	if err != nil {
		return fmt.Errorf("--listen: %w; write it like 127.0.0.1:8700 or :8443", err)
	}
	secure := config.TLSCert != ""
	if !secure && !address.IP.IsLoopback() && !config.AllowPlaintext {
		return fmt.Errorf("on %s, API keys would cross the network in the clear; "+
			"give --tls-cert and --tls-key, or --allow-plaintext if a proxy adds TLS", given)
	}
	certificate := &certificate{certFile: config.TLSCert, keyFile: config.TLSKey}
	if secure {
		if _, err := certificate.get(nil); err != nil {
			return fmt.Errorf("cannot load --tls-cert and --tls-key: %w; both must be PEM files", err)
		}
	}
	tcp, err := net.ListenTCP("tcp", address)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	var listener net.Listener = tcp
	l.publicURL = "http://" + tcp.Addr().String()
	if secure {
		listener = tls.NewListener(tcp, &tls.Config{GetCertificate: certificate.get, MinVersion: tls.VersionTLS12})
		l.publicURL = "https://" + tcp.Addr().String()
	} else if address.IP.IsLoopback() {
		l.localURL = l.publicURL
	}
	l.all = append(l.all, listener)
	return nil
}

// certificate follows its files, so that a renewal needs no restart.
type certificate struct {
	certFile, keyFile string

	mu      sync.Mutex
	current *tls.Certificate
	checked time.Time
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != nil && time.Since(c.checked) < time.Minute {
		return c.current, nil
	}
	c.checked = time.Now()
	cert, certErr := textfile.Read(c.certFile)
	key, keyErr := textfile.Read(c.keyFile)
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	err = cmp.Or(certErr, keyErr, err)
	switch {
	case err == nil:
		c.current = &pair
	case c.current == nil:
		return nil, err
	default:
		slog.Warn("keeping the old TLS certificate", "error", err)
	}
	return c.current, nil
}
