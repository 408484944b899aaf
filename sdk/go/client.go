// Package paddock is the Go SDK for Paddock, a self-hosted platform that runs sandboxes for AI agents.
//
// Create a [Client], create a [Sandbox] with it, and run commands there (error handling is left out):
//
//	client, err := paddock.NewClient(paddock.Options{})
//	box, err := client.Create(ctx, paddock.CreateRequest{Memory: 512 * paddock.MiB})
//	defer box.Delete(ctx)
//	result, err := box.Run(ctx, paddock.CommandRequest{Script: "python3 -V"})
//
// The client connects to the server in PADDOCK_URL, or else to the server that is running on this machine. It never
// starts a server.
//
// # Errors
//
// An error from the server is an [*Error], whose code [ErrorCode] returns. A network failure is a [*ConnectionError].
// A command that exits with a non-zero status is not an error: check [CommandInfo.OK].
//
// # Retries
//
// The client retries requests that fail because the server is unreachable or temporarily unavailable. It sends an
// idempotency key, so a retry never repeats the work. Streams resume where they stopped. A restart of the server
// therefore shows only as a delay.
package paddock

import (
	"bytes"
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

// Options configure a [Client]. The zero value finds the server in the same way as the paddock command.
type Options struct {
	// URL and APIKey must be set together. If neither they nor Home are set, they come from PADDOCK_URL and
	// PADDOCK_API_KEY. Without those, the client uses the server that is running in Home.
	URL    string
	APIKey string
	// Home is the home directory of a server on this machine. The default is [DefaultHome].
	Home string
	// HTTPClient sends the requests. The default trusts the system's certificates and those in PADDOCK_CA_FILE.
	HTTPClient *http.Client
	// RetryFor is how long to keep retrying a server that has responded before. The default is one minute. A negative
	// value turns retries off.
	RetryFor time.Duration
}

// Client sends requests to one Paddock server. It is safe for concurrent use.
type Client struct {
	http     *http.Client
	retryFor time.Duration
	// home is set if the server was found through its home directory. Such a server may restart on another port.
	home     string
	endpoint atomic.Pointer[Endpoint]
	// answered is set once the server has sent any response.
	answered atomic.Bool
}

// Endpoint is a server's URL and an API key for it.
type Endpoint struct {
	URL    string `json:"url"`
	APIKey string `json:"api_key"`
}

// NewClient returns a client, without contacting the server. It returns [ErrNoServer] if no server is specified and
// none is running in the home directory.
func NewClient(options Options) (*Client, error) {
	endpoint, home, err := findServer(options)
	if err != nil {
		return nil, err
	}
	httpClient := options.HTTPClient
	if httpClient == nil {
		if httpClient, err = defaultHTTPClient(); err != nil {
			return nil, err
		}
	}

	client := &Client{http: httpClient, retryFor: cmp.Or(options.RetryFor, time.Minute), home: home}
	client.endpoint.Store(&endpoint)
	return client, nil
}

// findServer returns the endpoint that the options select. home is set if the endpoint was read from a home directory.
func findServer(options Options) (endpoint Endpoint, home string, err error) {
	endpoint = Endpoint{URL: options.URL, APIKey: options.APIKey}
	if endpoint == (Endpoint{}) && options.Home == "" {
		endpoint = Endpoint{URL: os.Getenv("PADDOCK_URL"), APIKey: os.Getenv("PADDOCK_API_KEY")}
	}
	if endpoint != (Endpoint{}) {
		endpoint.URL = strings.TrimRight(strings.TrimSpace(endpoint.URL), "/")
		endpoint.APIKey = strings.TrimSpace(endpoint.APIKey)
		return endpoint, "", endpoint.validate()
	}

	home = options.Home
	if home == "" {
		if home, err = DefaultHome(); err != nil {
			return Endpoint{}, "", err
		}
	}
	endpoint, err = localEndpoint(home)
	return endpoint, home, err
}

// Endpoint returns the server's URL and the API key that the client is using.
func (c *Client) Endpoint() Endpoint { return *c.endpoint.Load() }

func (e Endpoint) validate() error {
	const hint = "set both, or neither to use this machine's server"
	if e.URL == "" {
		return errors.New("PADDOCK_API_KEY is set but PADDOCK_URL is not; " + hint)
	}
	if e.APIKey == "" {
		return errors.New("PADDOCK_URL is set but PADDOCK_API_KEY is not; " + hint)
	}
	parsed, err := url.Parse(e.URL)
	if err != nil || parsed.Host == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return fmt.Errorf("PADDOCK_URL is %q; write it like https://paddock.example.com", e.URL)
	}
	return nil
}

func defaultHTTPClient() (*http.Client, error) {
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		TLSHandshakeTimeout: 15 * time.Second,
		IdleConnTimeout:     time.Minute,
		MaxIdleConnsPerHost: 16,
		DisableCompression:  true,
	}
	if caFile := os.Getenv("PADDOCK_CA_FILE"); caFile != "" {
		roots, err := systemRootsWith(caFile)
		if err != nil {
			return nil, err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	}
	return &http.Client{Transport: transport}, nil
}

// systemRootsWith returns the system's root certificates together with the certificates in a PEM file.
func systemRootsWith(caFile string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("cannot read PADDOCK_CA_FILE: %w", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	const byteOrderMark = "\ufeff"
	if !roots.AppendCertsFromPEM(bytes.TrimPrefix(pem, []byte(byteOrderMark))) {
		return nil, fmt.Errorf("PADDOCK_CA_FILE names %s, which contains no PEM certificate", caFile)
	}
	return roots, nil
}
