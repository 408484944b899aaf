// Package inject puts credentials into requests, outside the sandbox that sent them.
package inject

import (
	"encoding/base64"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// Credential is a secret as one sandbox has been granted it.
type Credential struct {
	ID    string           `json:"id"`
	Name  string           `json:"name"`
	Value string           `json:"value"`
	Scope []netpolicy.Rule `json:"scope"`
	// Placeholder is what the sandbox holds in its stead.
	Placeholder string `json:"placeholder"`
	// Header, if set, is added to every request in scope: NAME, or NAME: text with {secret} in it.
	Header string `json:"header,omitempty"`
	// Setting, if set, is what Header gets, whatever the request has. The credential then has no placeholder, and no value if that is mere text.
	Fixed *FixedHeader `json:"setting,omitempty"`
}

// FixedHeader is the whole value of a header.
type FixedHeader struct {
	Value string `json:"value"`
	// Except has hosts in scope that do not get it, and Within further scopes that a request must be in.
	Except []netpolicy.Rule   `json:"except,omitempty"`
	Within [][]netpolicy.Rule `json:"within,omitempty"`
}

// Covers reports whether a request is in the credential's scope.
func (c *Credential) Covers(p *netpolicy.Policy, req netpolicy.Request) bool {
	if s := c.Fixed; s != nil && (p.MentionsHost(s.Except, req.Host) || slices.ContainsFunc(s.Within, func(scope []netpolicy.Rule) bool { return !p.Covers(scope, req) })) {
		return false
	}
	return p.Covers(c.Scope, req)
}

const (
	authorization = "Authorization"
	slot          = "{secret}"
)

// authorising are the headers in which a placeholder is swapped. In any other, a server might publish the result.
var authorising = []string{authorization, "X-Api-Key", "Api-Key", "Apikey", "X-Goog-Api-Key", "X-Auth-Token", "X-Api-Token", "Private-Token"}

// IsSettableHeader reports whether a canonical name is that of a header which can be set without changing how a request is carried.
func IsSettableHeader(name string) bool {
	structural := []string{"Host", "Connection", "Content-Length", "Transfer-Encoding", "Te", "Trailer", "Upgrade", "Expect", "Keep-Alive"}
	return httpguts.ValidHeaderFieldName(name) && !slices.Contains(structural, name)
}

// ParseHeader returns a credential's Header as it is stored.
func ParseHeader(text string) (string, error) {
	name, format, formatted := strings.Cut(text, ":")
	name = http.CanonicalHeaderKey(strings.TrimSpace(name))
	format = strings.TrimSpace(format)
	switch {
	case text == "":
		return "", nil
	case !IsSettableHeader(name) || len(text) > 256:
		return "", errdefs.New(errdefs.Invalid, "%.80q cannot be a secret's header", name).WithHint("name one such as Authorization or X-Api-Key")
	case !formatted:
		return name, nil
	case !strings.Contains(format, slot) || !httpguts.ValidHeaderFieldValue(format):
		return "", errdefs.New(errdefs.Invalid, "the header %s does not say where the secret goes", name).WithHint(`write it like "%s: Bearer %s"`, name, slot)
	}
	return name + ": " + format, nil
}

// Use is a credential that went into a header.
type Use struct {
	*Credential
	Header, Value string
	// Swapped says that Value is the request's own, with the credential in place of its placeholder.
	Swapped bool
}

// Apply works out what credentials in scope do to a request. It changes nothing.
func Apply(credentials []*Credential, req *http.Request) []Use {
	var uses []Use
	add := func(c *Credential, name, value string) {
		if !slices.ContainsFunc(uses, func(u Use) bool { return u.Header == name }) {
			uses = append(uses, Use{Credential: c, Header: name, Value: value})
		}
	}
	// One header may have several secrets in it, and each has a use.
	credentials = slices.DeleteFunc(slices.Clone(credentials), func(c *Credential) bool {
		if c.Fixed != nil {
			uses = append(uses, Use{Credential: c, Header: c.Header, Value: c.Fixed.Value})
		}
		return c.Fixed != nil
	})
	// A placeholder comes next, since it says which credential the sandbox means, and in which scheme.
	for _, c := range credentials {
		own, _, _ := strings.Cut(c.Header, ":")
		for _, name := range append(slices.Clip(authorising), own) {
			if swapped, ok := c.swap(req.Header.Get(name)); ok && name != "" {
				add(c, name, swapped)
			}
		}
	}
	for i := range uses {
		uses[i].Swapped = uses[i].Fixed == nil
	}
	for _, c := range credentials {
		switch name, format, formatted := strings.Cut(c.Header, ": "); {
		case formatted:
			add(c, name, strings.ReplaceAll(format, slot, c.Value))
		case gitPath.MatchString(req.URL.Path) && (name == authorization || name == "" && req.Header.Get(authorization) == ""):
			add(c, authorization, c.forGit())
		case name == authorization && !strings.Contains(c.Value, " "):
			add(c, name, "Bearer "+c.Value)
		case name != "":
			add(c, name, c.Value)
		}
	}
	return uses
}

func (c *Credential) swap(value string) (string, bool) {
	if scheme, encoded, _ := strings.Cut(value, " "); strings.EqualFold(scheme, "Basic") {
		if pair, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded)); err == nil && strings.Contains(string(pair), c.Placeholder) {
			return basic(strings.Replace(string(pair), c.Placeholder, c.Value, 1)), true
		}
	}
	return strings.Replace(value, c.Placeholder, c.Value, 1), strings.Contains(value, c.Placeholder)
}

// gitPath matches the requests of git and Git LFS, which send no credential until they are refused.
var gitPath = regexp.MustCompile(`/(info/refs|info/lfs/.*|git-upload-pack|git-receive-pack)$`)

// forGit takes USER:PASSWORD, a whole header's value, or a token, for which hosts accept any user.
func (c *Credential) forGit() string {
	switch {
	case strings.Contains(c.Value, ":"):
		return basic(c.Value)
	case strings.Contains(c.Value, " "):
		return c.Value
	}
	return basic("x-access-token:" + c.Value)
}

func basic(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }
