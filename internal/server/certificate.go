package server

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/sys/textfile"
)

// certificateReloadInterval is how long a TLS certificate is used before its files are read again.
const certificateReloadInterval = time.Minute

// certificateLoader rereads the TLS certificate from its files, so that a renewal needs no restart.
type certificateLoader struct {
	certFile, keyFile string

	mu        sync.Mutex
	current   *tls.Certificate
	checkedAt time.Time
}

// get implements tls.Config.GetCertificate. It keeps the last good certificate if the files have become unusable.
func (c *certificateLoader) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != nil && time.Since(c.checkedAt) < certificateReloadInterval {
		return c.current, nil
	}

	c.checkedAt = time.Now()
	loaded, err := c.load()
	if err != nil && c.current == nil {
		return nil, err
	}
	if err != nil {
		slog.Warn("keeping the old TLS certificate", "error", err)
		return c.current, nil
	}
	c.current = loaded
	return loaded, nil
}

func (c *certificateLoader) load() (*tls.Certificate, error) {
	cert, err := textfile.Read(c.certFile)
	if err != nil {
		return nil, err
	}
	key, err := textfile.Read(c.keyFile)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err != nil {
		return nil, fmt.Errorf("parse the key pair: %w", err)
	}
	return &pair, nil
}
