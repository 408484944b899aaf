package mtls

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"
)

const dialTimeout = 5 * time.Second

// keepAlive closes an idle connection to a dead node after about 15 seconds. Such a node does not even send a reset.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 6 * time.Second, Interval: 3 * time.Second, Count: 3}

// Dial connects to address, and verifies that the peer's certificate is for name. protocols are for ALPN.
func (id *Identity) Dial(ctx context.Context, address, name string, protocols ...string) (net.Conn, error) {
	dialer := tls.Dialer{
		NetDialer: &net.Dialer{Timeout: dialTimeout, KeepAliveConfig: keepAlive},
		Config:    id.ClientConfig(name, protocols...),
	}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", name, err)
	}
	return conn, nil
}

// NewHTTPClient returns a client that gets its HTTPS connections from dial. The client adds no TLS of its own, so dial
// must connect with Identity.Dial.
func NewHTTPClient(dial func(ctx context.Context, host string) (net.Conn, error)) *http.Client {
	return &http.Client{Transport: &http.Transport{
		DialTLSContext:      func(ctx context.Context, _, host string) (net.Conn, error) { return dial(ctx, host) },
		DisableCompression:  true,
		IdleConnTimeout:     30 * time.Second,
		MaxIdleConnsPerHost: 64,
	}}
}

// Listen opens a TCP listener for Serve.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	config := net.ListenConfig{KeepAliveConfig: keepAlive}
	listener, err := config.Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("listen for the cluster's calls: %w", err)
	}
	return listener, nil
}

// Serve answers the replicas' HTTPS requests until ctx is done. A connection that negotiates a key of protocols by ALPN
// goes to that key's function instead of to handler.
func (id *Identity) Serve(
	ctx context.Context, listener net.Listener, handler http.Handler, protocols map[string]func(net.Conn),
) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       2 * time.Minute,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		// Every health probe of the port is a failed handshake, which is not worth a warning.
		ErrorLog:     slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
		TLSNextProto: map[string]func(*http.Server, *tls.Conn, http.Handler){},
	}
	var names []string
	for name, serve := range protocols {
		names = append(names, name)
		server.TLSNextProto[name] = func(_ *http.Server, conn *tls.Conn, _ http.Handler) { serve(conn) }
	}

	stop := context.AfterFunc(ctx, func() { _ = server.Close() })
	defer stop()
	err := server.Serve(tls.NewListener(listener, id.ServerConfig(names...)))
	if !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve the cluster's calls: %w", err)
	}
	return nil
}
