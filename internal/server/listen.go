package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
)

// listeners are the sockets on which the server takes requests.
type listeners struct {
	all []net.Listener
	// localURL is plain HTTP on loopback, for the clients that find the server through its home.
	localURL string
	// publicURL is the address that the operator chose, if any.
	publicURL string
}

// listen opens the operator's address, if there is one. It also opens a loopback port for local clients, unless the
// operator's address can serve them. previousURL is the local URL of the home's last server, if any.
func listen(config Config, previousURL string) (*listeners, error) {
	hasCert := config.TLSCert != ""
	hasKey := config.TLSKey != ""
	if hasCert != hasKey || hasCert && config.Listen == "" {
		return nil, errors.New("TLS takes --tls-cert, --tls-key and --listen together; give all three")
	}

	l := &listeners{}
	if config.Listen != "" {
		if err := l.listenPublic(config); err != nil {
			return nil, err
		}
	}
	if l.localURL == "" {
		if err := l.listenLocal(portOf(previousURL)); err != nil {
			l.close()
			return nil, err
		}
	}
	return l, nil
}

// listenLocal prefers the last server's port, so that the clients which know that port find the new server.
func (l *listeners) listenLocal(previousPort string) error {
	listener, err := net.Listen("tcp4", "127.0.0.1:"+previousPort) //nolint:noctx // it does not block
	if err != nil {
		listener, err = net.Listen("tcp4", "127.0.0.1:0") //nolint:noctx // it does not block
	}
	if err != nil {
		return fmt.Errorf("open a loopback port: %w", err)
	}
	l.all = append(l.all, listener)
	l.localURL = "http://" + listener.Addr().String()
	return nil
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

	useTLS := config.TLSCert != ""
	if !useTLS && !address.IP.IsLoopback() && !config.AllowPlaintext {
		return fmt.Errorf("on %s, API keys would cross the network in the clear; "+
			"give --tls-cert and --tls-key, or --allow-plaintext if a proxy adds TLS", given)
	}
	certificates := &certificateLoader{certFile: config.TLSCert, keyFile: config.TLSKey}
	if useTLS {
		if _, err := certificates.get(nil); err != nil {
			return fmt.Errorf("cannot load --tls-cert and --tls-key: %w; both must be PEM files", err)
		}
	}

	tcp, err := net.ListenTCP("tcp", address)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	if useTLS {
		tlsConfig := &tls.Config{GetCertificate: certificates.get, MinVersion: tls.VersionTLS12}
		l.all = append(l.all, tls.NewListener(tcp, tlsConfig))
		l.publicURL = "https://" + tcp.Addr().String()
		return nil
	}
	l.all = append(l.all, tcp)
	l.publicURL = "http://" + tcp.Addr().String()
	if address.IP.IsLoopback() {
		l.localURL = l.publicURL
	}
	return nil
}

// localhostURL is localURL with the name localhost, whose subdomains browsers and curl also resolve to loopback.
func (l *listeners) localhostURL() string {
	return "http://localhost:" + portOf(l.localURL)
}

func (l *listeners) close() {
	for _, listener := range l.all {
		_ = listener.Close()
	}
}

// portOf returns the port of a URL that has no path, or "" for an empty URL.
func portOf(url string) string {
	return url[strings.LastIndex(url, ":")+1:]
}
