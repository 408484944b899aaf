package inject

import (
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

const (
	// PlaceholderPrefix starts every placeholder.
	PlaceholderPrefix = "paddock-placeholder-"

	// secretMarker marks where the secret goes in a Credential's Header.
	secretMarker    = "{secret}"
	maxHeaderLength = 256
)

// Credential is a secret that has been granted to one sandbox.
type Credential struct {
	ID    string           `json:"id"`
	Name  string           `json:"name"`
	Value string           `json:"value"`
	Scope []netpolicy.Rule `json:"scope"`
	// Placeholder is the text that the sandbox has instead of Value.
	Placeholder string `json:"placeholder"`
	// Header, if set, is added to every request in scope. It is either "NAME" or "NAME: text containing {secret}".
	Header string `json:"header,omitempty"`
	// Fixed, if set, gives Header a constant value, whatever the request contains. The credential then has no
	// Placeholder, and it has no Value if the header contains no secret.
	Fixed *FixedHeader `json:"setting,omitempty"`
}

// FixedHeader is the complete value of a header, with further limits on where it is sent.
type FixedHeader struct {
	Value string `json:"value"`
	// Except matches the hosts in the credential's scope that do not get the header.
	Except []netpolicy.Rule `json:"except,omitempty"`
	// Within lists additional scopes. A request must be in every one of them.
	Within [][]netpolicy.Rule `json:"within,omitempty"`
}

// Covers reports whether a request is in the credential's scope. The policy supplies the meaning of presets.
func (c *Credential) Covers(policy *netpolicy.Policy, req netpolicy.Request) bool {
	if c.Fixed != nil {
		if policy.MentionsHost(c.Fixed.Except, req.Host) {
			return false
		}
		for _, scope := range c.Fixed.Within {
			if !policy.Covers(scope, req) {
				return false
			}
		}
	}
	return policy.Covers(c.Scope, req)
}

// headerName returns the name in c.Header, or "" if the credential has no header of its own.
func (c *Credential) headerName() string {
	name, _, _ := strings.Cut(c.Header, ":")
	return name
}

// framingHeaders control how a request is routed or framed.
var framingHeaders = []string{
	"Host", "Connection", "Content-Length", "Transfer-Encoding", "Te", "Trailer", "Upgrade", "Expect", "Keep-Alive",
}

// IsSettableHeader reports whether a credential may set the header with a canonical name.
func IsSettableHeader(name string) bool {
	return httpguts.ValidHeaderFieldName(name) && !slices.Contains(framingHeaders, name)
}

// ParseHeader validates the text of a Credential's Header, and returns its canonical form. The text may be empty.
func ParseHeader(text string) (string, error) {
	if text == "" {
		return "", nil
	}

	name, format, hasFormat := strings.Cut(text, ":")
	name = http.CanonicalHeaderKey(strings.TrimSpace(name))
	if !IsSettableHeader(name) || len(text) > maxHeaderLength {
		return "", errdefs.New(errdefs.Invalid, "%.80q cannot be a secret's header", name).
			WithHint("use a header such as Authorization or X-Api-Key")
	}
	if !hasFormat {
		return name, nil
	}

	format = strings.TrimSpace(format)
	if !strings.Contains(format, secretMarker) || !httpguts.ValidHeaderFieldValue(format) {
		return "", errdefs.New(errdefs.Invalid, "the header %s does not say where the secret goes", name).
			WithHint(`write it like "%s: Bearer %s"`, name, secretMarker)
	}
	return name + ": " + format, nil
}
