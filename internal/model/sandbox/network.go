package sandbox

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// Limits on what a sandbox is given.
const (
	MaxGrants = 64
	MaxPorts  = 64
)

// Network is what a sandbox may reach. It is part of a stored format: add, but never rename.
type Network struct {
	// Rules has the newest first.
	Rules   []netpolicy.Entry `json:"rules,omitempty"`
	Grants  []Grant           `json:"grants,omitempty"`
	Headers []Header          `json:"headers,omitempty"`
	// Ceilings are those of the key that made the sandbox.
	Ceilings []netpolicy.Ceiling `json:"ceilings,omitempty"`
	Budget   netpolicy.Budget    `json:"budget,omitzero"`
}

// Grant lets a sandbox use a secret.
type Grant struct {
	// Secret is an ID, so that a later secret of the same name is not granted too.
	Secret      string `json:"secret"`
	Variable    string `json:"variable"`
	Placeholder string `json:"placeholder"`
}

// Header is one that the gateway sets on requests to a host. Its text is sealed, and the IDs of the secrets that go into it are beside that.
type Header struct {
	Host       netpolicy.Rule `json:"host"`
	Name       string         `json:"name,omitempty"`
	Ciphertext []byte         `json:"sealed,omitempty"`
	Secrets    []string       `json:"secrets,omitempty"`
}

// UsesSecret reports whether a secret is granted, or goes into a header.
func (n *Network) UsesSecret(secret string) bool {
	return n.HasGrant(secret) || slices.ContainsFunc(n.Headers, func(h Header) bool { return slices.Contains(h.Secrets, secret) })
}

// HasGrant reports whether the sandbox has been granted a secret.
func (n *Network) HasGrant(secret string) bool {
	return slices.ContainsFunc(n.Grants, func(g Grant) bool { return g.Secret == secret })
}

// Port is a port that has a URL.
type Port struct {
	Number uint16 `json:"number"`
	Public bool   `json:"public,omitempty"`
	// Nonce goes into the token, so that a port which is closed and opened has another.
	Nonce string `json:"nonce"`
}

// Ingress opens all of a sandbox's ports to visitors. It is part of a stored format: add, but never rename.
type Ingress struct {
	// Public lets in those who have no token.
	Public bool `json:"public,omitempty"`
	// Host, unless empty, replaces theirs. PortSlot in it stands for the port.
	Host string `json:"host,omitempty"`
	// TLS has the ports whose servers speak HTTPS.
	TLS []uint16 `json:"tls,omitempty"`
}

// PortPlaceholder is replaced in the Host of an Ingress.
const PortPlaceholder = "${PORT}"

// Compiled when needed, since every runner and CLI would else spend a millisecond on its count.
var hostPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([\w.-]{1,253}(:\d{1,5})?)?$`) })

func (in *Ingress) check() error {
	switch {
	case in == nil:
	case !hostPattern().MatchString(strings.ReplaceAll(in.Host, PortPlaceholder, "1")):
		return errdefs.New(errdefs.Invalid, "%.80q cannot replace a request's Host", in.Host).WithHint("write it like localhost:%s", PortPlaceholder)
	case len(in.TLS) > MaxPorts:
		return errdefs.New(errdefs.Invalid, "%d ports are said to speak HTTPS", len(in.TLS)).WithHint("give at most %d", MaxPorts)
	}
	return nil
}

// Repository is what is cloned before a sandbox first runs.
type Repository struct {
	URL string `json:"url"`
	Ref string `json:"ref,omitempty"`
}

// Dir is where it is cloned, from the folder that commands start in. It is empty if there is no repository.
func (r Repository) Dir() string {
	return strings.TrimSuffix(r.URL[strings.LastIndexByte(r.URL, '/')+1:], ".git")
}

var refPattern = regexp.MustCompile(`^([^\s:~^?*\[\\\x00-\x1f+-][^\s:~^?*\[\\\x00-\x1f]*)?$`)

// ParseRepository reads a URL as people copy it, and returns the rules that a clone of it needs.
func ParseRepository(address, ref string) (Repository, []netpolicy.Rule, error) {
	address = strings.TrimSpace(address)
	if !strings.Contains(address, "://") && !strings.Contains(address, "@") {
		address = "https://" + address
	}
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || strings.Trim(u.Path, "/") == "":
		return Repository{}, nil, errdefs.New(errdefs.Invalid, "git is not the HTTPS address of a repository").
			WithHint("write it like https://github.com/OWNER/REPOSITORY; the gateway cannot lend a key to SSH")
	case u.User != nil:
		return Repository{}, nil, errdefs.New(errdefs.Invalid, "the repository's URL has a user or token in it, which the sandbox would see").
			WithHint("store the token with `paddock secret set`, and grant it with --secret")
	case len(ref) > 255 || !refPattern.MatchString(ref):
		return Repository{}, nil, errdefs.New(errdefs.Invalid, "%.80q is not a git ref", ref).WithHint("give a branch, a tag or a commit")
	}
	base := u.Host + strings.TrimRight(strings.ReplaceAll(u.EscapedPath(), "*", "%2A"), "/")
	// Some hosts redirect from the name to the name with .git.
	var texts []string
	for _, name := range slices.Compact([]string{base, strings.TrimSuffix(base, ".git") + ".git"}) {
		texts = append(texts, "GET https://"+name+"/info/refs", "POST https://"+name+"/git-upload-pack")
	}
	rules, err := netpolicy.ParseAll("git", texts)
	return Repository{URL: u.Scheme + "://" + base, Ref: ref}, rules, err
}

// HasPresets reports whether any rule is a package preset.
func (n Network) HasPresets() bool {
	return slices.ContainsFunc(n.Rules, func(entry netpolicy.Entry) bool { return entry.Rule.Preset() != "" })
}
