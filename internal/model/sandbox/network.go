package sandbox

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// Limits on the secrets and the open ports of one sandbox.
const (
	MaxGrants = 64
	MaxPorts  = 64
)

// Network is what a sandbox may reach. It is part of a stored format: add, but never rename.
type Network struct {
	// Rules has the newest rule first.
	Rules   []netpolicy.Entry `json:"rules,omitempty"`
	Grants  []Grant           `json:"grants,omitempty"`
	Headers []Header          `json:"headers,omitempty"`
	// Ceilings come from the API key that created the sandbox. No rule can allow more than they do.
	Ceilings []netpolicy.Ceiling `json:"ceilings,omitempty"`
	Budget   netpolicy.Budget    `json:"budget,omitzero"`
}

// Grant lets a sandbox use a secret.
type Grant struct {
	// Secret is an ID, so that a later secret with the same name is not granted too.
	Secret string `json:"secret"`
	// Variable is the environment variable that holds Placeholder, which the gateway replaces with the real value.
	Variable    string `json:"variable"`
	Placeholder string `json:"placeholder"`
}

// Header is an HTTP header that the gateway sets on requests to a host.
type Header struct {
	Host netpolicy.Rule `json:"host"`
	Name string         `json:"name,omitempty"`
	// Ciphertext is the header's value, encrypted because it may be a credential.
	Ciphertext []byte `json:"sealed,omitempty"`
	// Secrets has the IDs of the secrets that go into the value.
	Secrets []string `json:"secrets,omitempty"`
}

// UsesSecret reports whether a secret is granted to the sandbox, or goes into one of its headers.
func (n *Network) UsesSecret(id string) bool {
	inHeader := func(header Header) bool { return slices.Contains(header.Secrets, id) }
	return n.HasGrant(id) || slices.ContainsFunc(n.Headers, inHeader)
}

// HasGrant reports whether the sandbox has been granted a secret.
func (n *Network) HasGrant(id string) bool {
	return slices.ContainsFunc(n.Grants, func(grant Grant) bool { return grant.Secret == id })
}

// HasPresets reports whether any rule is the preset of a package manager.
func (n *Network) HasPresets() bool {
	return slices.ContainsFunc(n.Rules, func(entry netpolicy.Entry) bool { return entry.Rule.Preset() != "" })
}

// Port is a port of the guest that has a URL.
type Port struct {
	Number uint16 `json:"number"`
	Public bool   `json:"public,omitempty"`
	// Nonce goes into the port's token, so that a port which is closed and opened again gets a new token.
	Nonce string `json:"nonce"`
}

// Ingress opens all of a sandbox's ports to visitors. It is part of a stored format: add, but never rename.
type Ingress struct {
	// Public lets in visitors who have no token.
	Public bool `json:"public,omitempty"`
	// Host, unless empty, replaces the Host header of a visitor's request. It may contain PortPlaceholder.
	Host string `json:"host,omitempty"`
	// TLS lists the ports whose servers speak HTTPS.
	TLS []uint16 `json:"tls,omitempty"`
}

// PortPlaceholder stands for the port's number in the Host of an Ingress.
const PortPlaceholder = "${PORT}"

// hostPattern is compiled on first use, since its repeat count would cost every runner and CLI a millisecond to start.
var hostPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([\w.-]{1,253}(:\d{1,5})?)?$`) })

func (in *Ingress) validate() error {
	if in == nil {
		return nil
	}
	if !hostPattern().MatchString(strings.ReplaceAll(in.Host, PortPlaceholder, "1")) {
		return errdefs.New(errdefs.Invalid, "%.80q cannot replace a request's Host", in.Host).
			WithHint("write it like localhost:%s", PortPlaceholder)
	}
	if len(in.TLS) > MaxPorts {
		return errdefs.New(errdefs.Invalid, "%d ports are said to speak HTTPS", len(in.TLS)).
			WithHint("give at most %d", MaxPorts)
	}
	return nil
}
