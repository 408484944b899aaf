package network

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/paddock-run/paddock/internal/host/gateway/inject"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Header is one that the gateway is to set on HTTPS requests to a host. It allows no traffic.
type Header struct {
	// Host is a name or *.name. Only the headers of the closest one are set. With no Name, it gets none.
	Host, Name string
	// Secrets are names or IDs, and stand between the pieces of Text, which has one more.
	Text, Secrets []string
}

const (
	maxHeaders, maxHeaderText = 256, 16 << 10
	// gap parts the pieces of a sealed text. No header can hold it.
	gap = "\n"
)

// label ties a text to where it may go, so that editing the database cannot send it elsewhere.
func label(team string, h sandbox.Header) string {
	return fmt.Sprintf("%s %q %q %q", team, h.Host, h.Name, h.Secrets)
}

func (e editor) inject(ctx context.Context, typed []Header) error {
	if typed == nil {
		return nil
	} else if len(typed) > maxHeaders {
		return errdefs.New(errdefs.Invalid, "there are %d headers to set", len(typed)).WithHint("give at most %d", maxHeaders)
	}
	e.box.Network.Headers = nil
	for _, h := range typed {
		stored, err := e.header(ctx, h)
		if err != nil {
			return err
		}
		e.box.Network.Headers = append(e.box.Network.Headers, stored)
	}
	return nil
}

func (e editor) header(ctx context.Context, h Header) (stored sandbox.Header, err error) {
	if stored.Host, err = netpolicy.Parse(h.Host); err != nil || !stored.Host.HasExplicitHosts() || strings.ContainsAny(stored.Host.String(), ":/ ") {
		return stored, errdefs.New(errdefs.Invalid, "headers cannot be set for %.80q", h.Host).WithHint("name a host, as in api.example.com or *.example.com")
	} else if h.Name == "" {
		return stored, nil
	}
	stored.Name = http.CanonicalHeaderKey(h.Name)
	if text := strings.Join(h.Text, ""); !inject.IsSettableHeader(stored.Name) || !httpguts.ValidHeaderFieldValue(text) || len(text) > maxHeaderText || len(h.Secrets) > sandbox.MaxGrants {
		return stored, errdefs.New(errdefs.Invalid, "the header %.80q cannot be set, or not to that value", h.Name).
			WithHint("name one such as Authorization, and give one line of up to %s", sandbox.FormatBytes(maxHeaderText))
	}
	for _, ref := range h.Secrets {
		secret, err := e.secret(ctx, ref)
		if err != nil {
			return stored, err
		}
		within := netpolicy.Policy{Ceilings: []netpolicy.Ceiling{{Rules: secret.Scope}}}
		if len(secret.Scope) > 0 && within.ExcludingCeiling(stored.Host) != nil {
			return stored, errdefs.New(errdefs.Forbidden, "%s is outside the scope of the secret %s", stored.Host, secret.Name).
				WithHint("keep within it: %s", strings.Join(netpolicy.Strings(secret.Scope), ", "))
		}
		stored.Secrets = append(stored.Secrets, secret.ID)
	}
	stored.Ciphertext, err = e.Secrets.Encrypt(ctx, e.box.Team, strings.Join(h.Text, gap), label(e.box.Team, stored))
	return stored, err
}

// Headers returns a sandbox's as they were given, but with the secrets' IDs.
func (p *Planner) Headers(ctx context.Context, box *sandbox.Sandbox) (all []Header, err error) {
	for _, h := range box.Network.Headers {
		var text string
		if h.Name != "" {
			if text, err = p.Secrets.Decrypt(ctx, h.Ciphertext, label(box.Team, h)); err != nil {
				return nil, fmt.Errorf("the header %s cannot be opened: %w", h.Name, err)
			}
		}
		all = append(all, Header{Host: h.Host.String(), Name: h.Name, Text: strings.Split(text, gap), Secrets: h.Secrets})
	}
	return all, nil
}

// injected has a credential for each secret in each header, so that each is masked and its use recorded.
func (p *Planner) injected(ctx context.Context, box *sandbox.Sandbox) (all []*inject.Credential, err error) {
	headers, err := p.Headers(ctx, box)
	for i := 0; i < len(headers) && err == nil; i++ {
		host := box.Network.Headers[i].Host
		setting := &inject.FixedHeader{}
		for _, other := range box.Network.Headers {
			if closer := other.Host.String(); closer != host.String() && netpolicy.MatchHost(host.String(), closer) {
				setting.Except = append(setting.Except, other.Host)
			}
		}
		var parts []*inject.Credential
		parts, err = p.fill(ctx, box.Team, headers[i], setting)
		for _, c := range parts {
			c.Header = headers[i].Name
			c.Scope = []netpolicy.Rule{host}
			c.Fixed = setting
		}
		all = append(all, parts...)
	}
	return all, err
}

// fill returns nothing for a header one of whose secrets has been deleted.
func (p *Planner) fill(ctx context.Context, team string, h Header, setting *inject.FixedHeader) (parts []*inject.Credential, err error) {
	setting.Value = h.Text[0]
	if h.Name == "" {
		return nil, nil
	} else if len(h.Secrets) == 0 {
		return []*inject.Credential{{}}, nil
	}
	for i, id := range h.Secrets {
		secret, err := p.granted(ctx, team, id)
		if secret == nil {
			return nil, err
		}
		value, err := p.Secrets.Reveal(ctx, secret)
		setting.Value += value + h.Text[i+1]
		if len(secret.Scope) > 0 {
			setting.Within = append(setting.Within, secret.Scope)
		}
		if err != nil {
			return nil, err
		}
		parts = append(parts, &inject.Credential{ID: secret.ID, Name: secret.Name, Value: value})
	}
	return parts, nil
}

func describeHeaders(headers []sandbox.Header) (lines []string) {
	for _, h := range headers {
		lines = append(lines, strings.Join(slices.Concat([]string{h.Host.String(), cmp.Or(h.Name, "-")}, h.Secrets), " "))
	}
	return lines
}
