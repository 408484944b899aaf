package agents

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/control/jobs/agents/catalog"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// Secrets finds a team's secret by name.
type Secrets interface {
	Secret(ctx context.Context, team, ref string) (*database.Secret, error)
}

// Outfitter implements sandboxes.Harnesses.
type Outfitter struct {
	Catalogue *catalog.Catalogue
	Secrets   Secrets
}

// ApplyDefaults adds only to what the request gives, so the caller's own choice of secret or variable wins, and so do its denials and ceilings.
func (o *Outfitter) ApplyDefaults(ctx context.Context, team string, req *lifecycle.Request) error {
	h, err := o.Catalogue.Find(req.Agent.Harness)
	if err := cmp.Or(err, catalog.Check(*req.Agent)); err != nil {
		return err
	}
	a := new(*req.Agent)
	n := &req.Network
	a.Harness, req.Agent, n.Allow, n.Grant = h.Name, a, slices.Clone(n.Allow), slices.Clone(n.Grant)
	if h.Installs() && req.From == "" {
		req.Template = image.With(cmp.Or(req.Template, image.Default), h.Name)
	}
	for _, server := range a.MCP {
		if server.URL != "" {
			n.Allow = append(n.Allow, origin(server.URL))
		}
	}
	p := h.Choose(*a,
		func(p *catalog.Provider) bool { return granted(req, p) != "" || req.Env[p.Secret] != "" },
		func(p *catalog.Provider) bool {
			_, err := o.Secrets.Secret(ctx, team, p.Secret)
			return err == nil
		})
	if p == nil {
		if a.BaseURL != "" {
			n.Allow = append(n.Allow, origin(a.BaseURL))
		}
		return nil
	}
	a.Provider = p.Name
	n.Allow = append(n.Allow, p.Hosts...)
	return o.connect(ctx, team, req, h, p)
}

func origin(address string) string {
	u, _ := url.Parse(address) // it has been checked
	return u.Scheme + "://" + u.Host
}

// granted returns the name of the secret that a request puts in a provider's variable, if any.
func granted(req *lifecycle.Request, p *catalog.Provider) string {
	for _, grant := range req.Network.Grant {
		if variable, name, named := strings.Cut(grant, "="); variable == p.Secret {
			return map[bool]string{true: name, false: variable}[named]
		}
	}
	return ""
}

// connect lets the sandbox reach its model: by the secret's scope and no more, or by a rule where there is no secret.
func (o *Outfitter) connect(ctx context.Context, team string, req *lifecycle.Request, h *catalog.Harness, p *catalog.Provider) error {
	n := &req.Network
	name := granted(req, p)
	u, _ := url.Parse(cmp.Or(req.Agent.BaseURL, p.URL))
	secret, err := o.Secrets.Secret(ctx, team, cmp.Or(name, p.Secret))
	missing := errors.Is(err, database.ErrNotFound)
	switch {
	case name == "" && (req.Env[p.Secret] != "" || req.Agent.BaseURL != "" && (missing || u.Scheme == "http")):
		n.Allow = append(n.Allow, origin(u.String()))
	case name == "" && missing:
		return errdefs.New(errdefs.SecretNotFound, "%s needs a key for its model, and there is no secret %s", h.Title, p.Secret).
			WithHint("store it with `paddock secret set %s --scope %s`; `paddock agent harnesses` lists the providers", p.Secret, u.Host)
	case missing: // the grant says so
	case err != nil:
		return err
	case u.Scheme == "http":
		return errdefs.New(errdefs.Invalid, "the base URL is plain HTTP, over which no secret is sent").WithHint("use https, or leave out the secret")
	case !(&netpolicy.Policy{}).MentionsHost(secret.Scope, strings.ToLower(u.Hostname())):
		return errdefs.New(errdefs.Invalid, "the scope of the secret %s does not cover %s, where the model is", secret.Name, u.Host).
			WithHint("set it again with --scope %s, grant another with --secret %s=NAME, or for a server that takes no key give --env %[2]s=none", u.Host, p.Secret)
	case name == "":
		n.Grant = append(n.Grant, p.Secret)
	}
	return nil
}
