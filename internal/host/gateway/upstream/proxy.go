package upstream

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
)

// dialThroughProxy opens a tunnel through the operator's proxy. It asks for the host by name rather than by address,
// because a proxy's own rules match names.
func (d *Dialer) dialThroughProxy(ctx context.Context, route Route) (net.Conn, error) {
	proxy := route.proxy
	defaultPort, supported := defaultPorts[proxy.Scheme]
	if !supported {
		return nil, fmt.Errorf("the server's proxy uses the scheme %s, but only http and https are supported", proxy.Scheme)
	}
	port := proxy.Port()
	if port == "" {
		port = strconv.Itoa(int(defaultPort))
	}

	conn, err := d.network.DialContext(ctx, "tcp", net.JoinHostPort(proxy.Hostname(), port))
	if err != nil {
		return nil, fmt.Errorf("connect to the server's proxy: %w", err)
	}
	if proxy.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{
			ServerName: proxy.Hostname(),
			RootCAs:    d.transports().roots,
			MinVersion: tls.VersionTLS12,
		})
	}

	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err = requestTunnel(conn, proxy, route.String())
	stop()
	if err != nil {
		_ = conn.Close()
		if ctx.Err() != nil {
			err = ctx.Err() // The cancellation closed the connection, so it is the real cause.
		}
		return nil, fmt.Errorf("open a tunnel through the server's proxy: %w", err)
	}
	return conn, nil
}

func requestTunnel(conn net.Conn, proxy *url.URL, target string) error {
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	if proxy.User != nil {
		password, _ := proxy.User.Password()
		login := base64.StdEncoding.EncodeToString([]byte(proxy.User.Username() + ":" + password))
		req.Header.Set("Proxy-Authorization", "Basic "+login)
	}
	if err := req.Write(conn); err != nil {
		return fmt.Errorf("send CONNECT: %w", err)
	}

	res, err := http.ReadResponse(bufio.NewReader(oneByteReader{conn}), req) //nolint:bodyclose // The body is the tunnel.
	if err != nil {
		return fmt.Errorf("read the response to CONNECT: %w", err)
	}
	if res.StatusCode != http.StatusOK {
		return fmt.Errorf("the proxy answered %.80s", res.Status)
	}
	return nil
}

// oneByteReader keeps a bufio.Reader from reading past the proxy's response, because the server at the far end of
// the tunnel may speak first.
type oneByteReader struct{ io.Reader }

func (r oneByteReader) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), 1)]) }
