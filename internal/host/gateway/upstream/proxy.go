package upstream

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
)

// dialThroughProxy names the host and not its address, since that is what a proxy's own rules go by.
func (d *Dialer) dialThroughProxy(ctx context.Context, route Route) (net.Conn, error) {
	proxy := route.proxy
	port := map[string]string{"http": "80", "https": "443"}[proxy.Scheme]
	if port == "" {
		return nil, fmt.Errorf("the server's proxy is of the kind %s, and only http and https work", proxy.Scheme)
	}
	conn, err := d.network.DialContext(ctx, "tcp", net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), port)))
	if err != nil {
		return nil, fmt.Errorf("the server's proxy: %w", err)
	}
	if proxy.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: proxy.Hostname(), RootCAs: d.transports().roots, MinVersion: tls.VersionTLS12})
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err = connect(conn, proxy, route.String())
	stop()
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("the server's proxy: %w", cmp.Or(ctx.Err(), err))
	}
	return conn, nil
}

func connect(conn net.Conn, proxy *url.URL, target string) error {
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	if user := proxy.User; user != nil {
		password, _ := user.Password()
		req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := req.Write(conn); err != nil {
		return err
	}
	res, err := http.ReadResponse(bufio.NewReader(byteAtATime{conn}), req) //nolint:bodyclose // it is the tunnel
	if err == nil && res.StatusCode != http.StatusOK {
		err = fmt.Errorf("it answered %.80s", res.Status)
	}
	return err
}

// byteAtATime reads nothing ahead, since the server beyond may speak first.
type byteAtATime struct{ io.Reader }

func (b byteAtATime) Read(p []byte) (int, error) { return b.Reader.Read(p[:min(len(p), 1)]) }
