package cli

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/net/http/httpproxy"

	"github.com/paddock-run/paddock/internal/host/gateway/upstream"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/server"
	"github.com/paddock-run/paddock/internal/sys/textfile"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// gatewaySettings are the settings of a server that concern the network, as they were typed.
type gatewaySettings struct {
	resolve, private, roots []string
	mirrors                 map[string]*string
	bandwidth               paddock.Size
	certificateLifetime     paddock.Duration
}

func (g *gatewaySettings) register(flags *pflag.FlagSet, c *server.Config) {
	flags.StringArrayVar(&g.resolve, "resolve", nil, "dial this address for a name, private or not, as `NAME=IP:PORT`; NAME alone trusts its DNS")
	flags.StringArrayVar(&g.private, "private-range", nil, "let rules reach this `CIDR` by address, though it is not public")
	flags.StringArrayVar(&g.roots, "upstream-ca", nil, "trust the certificates in this `file` too, for the hosts that sandboxes call")
	g.mirrors = map[string]*string{"apt": &c.Debian.Mirror}
	for _, preset := range []string{"pypi", "npm", "go"} {
		g.mirrors[preset] = flags.String(preset+"-mirror", "", "the `URL` that the preset "+preset+" allows, and that its tools use")
	}
	budget := &c.Network.Budget
	most := netpolicy.DefaultBudget
	flags.IntVar(&budget.Connections, "max-connections", most.Connections, "the most outbound connections of one sandbox at once")
	flags.IntVar(&budget.Names, "max-names", most.Names, "the most different names that one sandbox looks up")
	flags.IntVar(&budget.Rate, "max-request-rate", most.Rate, "the lookups, tunnels and requests of one sandbox in a second, over the long run")
	flags.Var(sizeFlag(&g.bandwidth), "max-bandwidth", "the bytes a second of one sandbox (default no limit)")
	g.certificateLifetime = paddock.Day
	flags.Var(durationFlag(&g.certificateLifetime), "certificate-ttl", "how long a sandbox's intermediate CA lasts, and so its HTTPS with no server running")
	flags.StringVar(&c.PortURL, "port-url", "", "the `URL` whose subdomains are sandboxes' ports (default on localhost)")
}

func (g *gatewaySettings) apply(c *server.Config) error {
	n := &c.Network
	n.Budget.Bandwidth, n.CertificateLifetime, n.Mirrors = int64(g.bandwidth), time.Duration(g.certificateLifetime), map[string]string{}
	n.Upstream.Proxy = *httpproxy.FromEnvironment()
	if min(n.Budget.Connections, n.Budget.Names, n.Budget.Rate) < 1 || n.CertificateLifetime < 4*time.Second {
		return errors.New("max-connections, max-names and max-request-rate must be at least 1, and certificate-ttl at least 4s")
	}
	if err := n.Budget.Validate(netpolicy.Budget{Connections: 1 << 16, Names: netpolicy.MaxNames}); err != nil {
		return err
	}
	for _, text := range g.resolve {
		override, err := upstream.ParseOverride(text)
		if err != nil {
			return fmt.Errorf("resolve: %w", err)
		}
		n.Upstream.Overrides = append(n.Upstream.Overrides, override)
	}
	for _, text := range g.private {
		rule, _ := netpolicy.Parse(text)
		prefix, ok := rule.Range()
		if !ok || strings.HasPrefix(rule.String(), "tcp:") {
			return fmt.Errorf("private-range is %q; write it like 10.1.0.0/16", text)
		}
		n.Upstream.PrivateRanges = append(n.Upstream.PrivateRanges, prefix)
	}
	for _, name := range g.roots {
		roots, err := readCertificates(name)
		if err != nil {
			return localError("upstream-ca", err)
		}
		n.Upstream.Roots += roots
	}
	return cmp.Or(g.applyMirrors(n.Mirrors), checkURL("otlp-endpoint", c.OTLPEndpoint), checkPortURL(c.PortURL), toOrigin(&c.PublicURL))
}

func (g *gatewaySettings) applyMirrors(mirrors map[string]string) error {
	for preset, mirror := range g.mirrors {
		if *mirror == "" {
			continue
		}
		setting := strings.Replace(preset, "apt", "debian", 1) + "-mirror"
		if err := checkURL(setting, *mirror); err != nil {
			return err
		}
		if _, err := netpolicy.ReadOnlyRule(*mirror); err != nil && preset != "apt" {
			return fmt.Errorf("%s must name its host, since rules go by names; give it one with --resolve", setting)
		}
		mirrors[preset] = *mirror
	}
	return nil
}

func checkURL(setting, text string) error {
	if _, _, err := upstream.ParseDestination(text); text != "" && err != nil {
		return fmt.Errorf("%s: %w; write it like https://example.com/path", setting, err)
	}
	return nil
}

func checkPortURL(text string) error {
	if u, err := url.Parse(text); err == nil && (strings.Trim(u.Path, "/") != "" && u.Host != "" || upstream.IsAddress(u.Hostname())) {
		return errors.New("port-url must be a domain with no path; write it like https://sandboxes.example.com")
	}
	return checkURL("port-url", text)
}

// toOrigin spells a URL as a browser's Origin header does.
func toOrigin(text *string) error {
	if err := checkURL("public-url", *text); err != nil || *text == "" {
		return err
	}
	u, _ := url.Parse(*text)
	if strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" || u.User != nil {
		return errors.New("public-url must have no path; write it like https://paddock.example.com")
	}
	*text = u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
	return nil
}

// readCertificates takes PEM or DER, and returns the certificates alone, since the file may hold a key too.
func readCertificates(name string) (roots string, err error) {
	content, err := os.ReadFile(name)
	if err != nil {
		return "", err
	}
	found, _ := x509.ParseCertificates(content)
	text, _ := textfile.Decode(content) // DER is not text
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			found = append(found, certificate)
		}
	}
	for _, certificate := range found {
		roots += string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}))
	}
	if roots == "" {
		return "", fmt.Errorf("upstream-ca: %s holds no certificate; give a PEM or DER file", name)
	}
	return roots, nil
}
