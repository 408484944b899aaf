package mtls

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"
)

const dialTimeout = 5 * time.Second

// A node that has died sends nothing, not even a reset. These end its quiet connections in about 15 s.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 6 * time.Second, Interval: 3 * time.Second, Count: 3}

// Dial connects to the holder of a name.
func (id *Identity) Dial(ctx context.Context, address, name string, protocols ...string) (net.Conn, error) {
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout, KeepAliveConfig: keepAlive}, Config: id.ClientConfig(name, protocols...)}
	return dialer.DialContext(ctx, "tcp", address)
}

// NewHTTPClient returns a client whose connections come from dial, which must end in a call of Dial.
func NewHTTPClient(dial func(ctx context.Context, host string) (net.Conn, error)) *http.Client {
	return &http.Client{Transport: &http.Transport{
		DialTLSContext:     func(ctx context.Context, _, host string) (net.Conn, error) { return dial(ctx, host) },
		DisableCompression: true, IdleConnTimeout: 30 * time.Second, MaxIdleConnsPerHost: 64,
	}}
}

// Listen opens an address for Serve.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	return (&net.ListenConfig{KeepAliveConfig: keepAlive}).Listen(ctx, "tcp", address)
}

// Serve answers control until ctx ends. A connection that asks for one of the other protocols is given to its function.
func (id *Identity) Serve(ctx context.Context, listener net.Listener, handler http.Handler, others map[string]func(net.Conn)) error {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		BaseContext: func(net.Listener) context.Context { return ctx },
		// Each probe of the port is a handshake that fails.
		ErrorLog:     slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
		TLSNextProto: map[string]func(*http.Server, *tls.Conn, http.Handler){},
	}
	var protocols []string
	for name, serve := range others {
		protocols, server.TLSNextProto[name] = append(protocols, name), func(_ *http.Server, conn *tls.Conn, _ http.Handler) { serve(conn) }
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(tls.NewListener(listener, id.ServerConfig(protocols...))); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
