// Package paddock is the Go client of Paddock, which gives AI agents disposable
// Linux computers.
//
//	client, err := paddock.NewClient(paddock.Options{})
//	box, err := client.Create(ctx, paddock.CreateRequest{Memory: 512 * paddock.MiB})
//	defer box.Delete(ctx)
//	result, err := box.Run(ctx, paddock.CommandRequest{Script: "python3 -V"})
//
// A command that fails is a result, not an error. Calls are retried under an
// idempotency key and streams resume at their offset, so a restart of the server
// goes unnoticed. The client never starts a server.
package paddock

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

// Options configure a client. The zero value finds the server as the CLI does.
type Options struct {
	// URL and APIKey go together. They default to PADDOCK_URL and PADDOCK_API_KEY,
	// and without those to the server of Home.
	URL    string
	APIKey string
	// Home defaults to DefaultHome.
	Home string
	// HTTPClient defaults to one that also trusts the certificates in PADDOCK_CA_FILE.
	HTTPClient *http.Client
	// RetryFor is how long a server that has answered before may be away. The
	// default is a minute, and a negative value turns retries off.
	RetryFor time.Duration
}

// Client calls one server. It is safe for concurrent use.
type Client struct {
	http     *http.Client
	retryFor time.Duration
	// home is set if the server was found there, and so may come back elsewhere.
	home     string
	endpoint atomic.Pointer[Endpoint]
	answered atomic.Bool
}

// Endpoint is a server and a key for it.
type Endpoint struct {
	URL    string `json:"url"`
	APIKey string `json:"api_key"`
}

// NewClient returns a client without calling the server. It fails with
// ErrNoServer if none is named and the home has none running.
func NewClient(options Options) (*Client, error) {
	c := &Client{http: options.HTTPClient, retryFor: cmp.Or(options.RetryFor, time.Minute)}
	endpoint := Endpoint{URL: options.URL, APIKey: options.APIKey}
	if endpoint == (Endpoint{}) && options.Home == "" {
		endpoint = Endpoint{URL: os.Getenv("PADDOCK_URL"), APIKey: os.Getenv("PADDOCK_API_KEY")}
	}
	var err error
	if endpoint == (Endpoint{}) {
		c.home = options.Home
		if c.home == "" {
			if c.home, err = DefaultHome(); err != nil {
				return nil, err
			}
		}
		endpoint, err = localEndpoint(c.home)
	} else {
		endpoint, err = endpoint.checked()
	}
	if err != nil {
		return nil, err
	}
	c.endpoint.Store(&endpoint)
	if c.http == nil {
		c.http, err = defaultHTTPClient()
	}
	return c, err
}

// Endpoint returns the server and key in use.
func (c *Client) Endpoint() Endpoint { return *c.endpoint.Load() }

func (e Endpoint) checked() (Endpoint, error) {
	e.URL = strings.TrimRight(strings.TrimSpace(e.URL), "/")
	e.APIKey = strings.TrimSpace(e.APIKey)
	u, err := url.Parse(e.URL)
	switch {
	case e.URL == "":
		return e, errors.New("PADDOCK_API_KEY is set but PADDOCK_URL is not; set both, or neither to use this machine's server")
	case e.APIKey == "":
		return e, errors.New("PADDOCK_URL is set but PADDOCK_API_KEY is not; set both, or neither to use this machine's server")
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
		return e, fmt.Errorf("PADDOCK_URL is %q; write it like https://paddock.example.com", e.URL)
	}
	return e, nil
}

func defaultHTTPClient() (*http.Client, error) {
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		TLSHandshakeTimeout: 15 * time.Second,
		IdleConnTimeout:     time.Minute,
		MaxIdleConnsPerHost: 16,
		DisableCompression:  true,
	}
	if name := os.Getenv("PADDOCK_CA_FILE"); name != "" {
		pem, err := os.ReadFile(name)
		if err != nil {
			return nil, fmt.Errorf("cannot read PADDOCK_CA_FILE: %w", err)
		}
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		if !roots.AppendCertsFromPEM([]byte(strings.TrimPrefix(string(pem), "\ufeff"))) {
			return nil, fmt.Errorf("PADDOCK_CA_FILE names %s, which holds no PEM certificate", name)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	}
	return &http.Client{Transport: transport}, nil
}
