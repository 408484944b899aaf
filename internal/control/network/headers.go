package network

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/paddock-run/paddock/internal/host/gateway/inject"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

const (
	maxHeaders    = 256
	maxHeaderText = 16 << 10
	// textSeparator joins the pieces of Header.Text in their stored form. No valid header can contain it.
	textSeparator = "\n"
)

// Header is a header rule: the gateway sets this header on HTTPS requests to a host. The rule itself allows no traffic.
type Header struct {
	// Host is a host name or "*.name". A request gets only the headers of the most specific Host that matches.
	Host string
	// Name is the header's name. If it is empty, the rule only exempts Host from the headers of a wider pattern.
	Name string
	// The header's value is Text[0], the value of Secrets[0], Text[1], and so on. So Text has one more element than
	// Secrets, which has secrets' names or IDs.
	Text    []string
	Secrets []string
}

// headerLabel binds a header's ciphertext to its host, name and secrets. Someone who edits those in the database then
// gets a failure to decrypt, and not the text sent to a host of their own. The label is part of the stored format.
func headerLabel(team string, header sandbox.Header) string {
	return fmt.Sprintf("%s %q %q %q", team, header.Host, header.Name, header.Secrets)
}

// replaceHeaders replaces all the sandbox's header rules, unless headers is nil.
func (e editor) replaceHeaders(ctx context.Context, headers []Header) error {
	if headers == nil {
		return nil
	}
	if len(headers) > maxHeaders {
		return errdefs.New(errdefs.Invalid, "there are %d headers to set", len(headers)).
			WithHint("give at most %d", maxHeaders)
	}

	e.box.Network.Headers = nil
	for _, header := range headers {
		stored, err := e.encryptHeader(ctx, header)
		if err != nil {
			return err
		}
		e.box.Network.Headers = append(e.box.Network.Headers, stored)
	}
	return nil
}

// encryptHeader validates a header rule, and returns its stored form.
func (e editor) encryptHeader(ctx context.Context, header Header) (sandbox.Header, error) {
	host, err := parseHeaderHost(header.Host)
	if err != nil {
		return sandbox.Header{}, err
	}
	if header.Name == "" {
		return sandbox.Header{Host: host}, nil
	}

	stored := sandbox.Header{Host: host, Name: http.CanonicalHeaderKey(header.Name)}
	if !inject.IsSettableHeader(stored.Name) || !header.hasValidValue() {
		return sandbox.Header{}, errdefs.New(errdefs.Invalid,
			"the header %.80q cannot be set, or its value is not valid", header.Name).
			WithHint("name a header such as Authorization, and give one line of up to %s", sandbox.FormatBytes(maxHeaderText))
	}
	for _, ref := range header.Secrets {
		secret, err := e.findSecret(ctx, ref)
		if err != nil {
			return sandbox.Header{}, err
		}
		if err := requireInScope(host, secret); err != nil {
			return sandbox.Header{}, err
		}
		stored.Secrets = append(stored.Secrets, secret.ID)
	}

	team := e.box.Team
	text := strings.Join(header.Text, textSeparator)
	stored.Ciphertext, err = e.planner.Secrets.Encrypt(ctx, team, text, headerLabel(team, stored))
	return stored, err
}

// parseHeaderHost accepts only a host name or "*.name", with no method, port or path.
func parseHeaderHost(text string) (netpolicy.Rule, error) {
	host, err := netpolicy.Parse(text)
	if err != nil || !host.HasExplicitHosts() || strings.ContainsAny(host.String(), ":/ ") {
		return netpolicy.Rule{}, errdefs.New(errdefs.Invalid, "headers cannot be set for %.80q", text).
			WithHint("name a host, as in api.example.com or *.example.com")
	}
	return host, nil
}

func (h Header) hasValidValue() bool {
	text := strings.Join(h.Text, "")
	return httpguts.ValidHeaderFieldValue(text) && len(text) <= maxHeaderText && len(h.Secrets) <= sandbox.MaxGrants
}

// requireInScope refuses a host that is entirely outside a secret's scope. A secret with no scope may go to any host.
func requireInScope(host netpolicy.Rule, secret *database.Secret) error {
	scopeAsCeiling := netpolicy.Policy{Ceilings: []netpolicy.Ceiling{{Rules: secret.Scope}}}
	if len(secret.Scope) > 0 && scopeAsCeiling.ExcludingCeiling(host) != nil {
		return errdefs.New(errdefs.Forbidden, "%s is outside the scope of the secret %s", host, secret.Name).
			WithHint("stay within that scope, which is %s", strings.Join(netpolicy.Strings(secret.Scope), ", "))
	}
	return nil
}

// Headers returns a sandbox's header rules, decrypted and in their stored order. They name their secrets by ID.
func (p *Planner) Headers(ctx context.Context, box *sandbox.Sandbox) ([]Header, error) {
	var headers []Header
	for _, stored := range box.Network.Headers {
		header := Header{Host: stored.Host.String(), Name: stored.Name, Text: []string{""}, Secrets: stored.Secrets}
		if stored.Name != "" {
			text, err := p.Secrets.Decrypt(ctx, stored.Ciphertext, headerLabel(box.Team, stored))
			if err != nil {
				return nil, fmt.Errorf("decrypt the header %s: %w", stored.Name, err)
			}
			header.Text = strings.Split(text, textSeparator)
		}
		headers = append(headers, header)
	}
	return headers, nil
}

// headerCredentials translates a sandbox's header rules for its gateway. Each secret in each header gets a credential
// of its own, so that the gateway masks every value in replies, and records the use of every secret.
func (p *Planner) headerCredentials(ctx context.Context, box *sandbox.Sandbox) ([]*inject.Credential, error) {
	headers, err := p.Headers(ctx, box)
	if err != nil {
		return nil, err
	}

	var all []*inject.Credential
	for i, header := range headers {
		if header.Name == "" {
			continue
		}
		fixed, credentials, err := p.resolveHeader(ctx, box.Team, header)
		if errors.Is(err, errSecretDeleted) {
			continue
		}
		if err != nil {
			return nil, err
		}

		host := box.Network.Headers[i].Host
		fixed.Except = moreSpecificHosts(host, box.Network.Headers)
		for _, credential := range credentials {
			credential.Header = header.Name
			credential.Scope = []netpolicy.Rule{host}
			credential.Fixed = fixed
		}
		all = append(all, credentials...)
	}
	return all, nil
}

var errSecretDeleted = errors.New("a secret in the header has been deleted")

// resolveHeader puts together a header's value. It also returns a credential for each secret in that value, or one
// empty credential to carry a value that has no secret.
func (p *Planner) resolveHeader(
	ctx context.Context, team string, header Header,
) (*inject.FixedHeader, []*inject.Credential, error) {
	fixed := &inject.FixedHeader{Value: header.Text[0]}
	if len(header.Secrets) == 0 {
		return fixed, []*inject.Credential{{}}, nil
	}

	var credentials []*inject.Credential
	for i, id := range header.Secrets {
		secret, err := p.DB.Secret(ctx, team, id)
		if errors.Is(err, database.ErrNotFound) {
			return nil, nil, errSecretDeleted
		}
		if err != nil {
			return nil, nil, err
		}
		value, err := p.Secrets.Reveal(ctx, secret)
		if err != nil {
			return nil, nil, fmt.Errorf("decrypt the secret %s: %w", secret.Name, err)
		}

		fixed.Value += value + header.Text[i+1]
		if len(secret.Scope) > 0 {
			fixed.Within = append(fixed.Within, secret.Scope)
		}
		credentials = append(credentials, &inject.Credential{ID: secret.ID, Name: secret.Name, Value: value})
	}
	return fixed, credentials, nil
}

// moreSpecificHosts returns the hosts of the other header rules that a host pattern covers.
func moreSpecificHosts(host netpolicy.Rule, headers []sandbox.Header) []netpolicy.Rule {
	pattern := host.String()
	var covered []netpolicy.Rule
	for _, header := range headers {
		other := header.Host.String()
		if other != pattern && netpolicy.MatchHost(pattern, other) {
			covered = append(covered, header.Host)
		}
	}
	return covered
}

// describeHeaders returns a line for each header rule, with its host, name and secrets' IDs, but never its text.
func describeHeaders(headers []sandbox.Header) []string {
	lines := make([]string, len(headers))
	for i, header := range headers {
		fields := []string{header.Host.String(), cmp.Or(header.Name, "-")}
		lines[i] = strings.Join(slices.Concat(fields, header.Secrets), " ")
	}
	return lines
}
