package agents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

// SandboxDefaults gives a new sandbox what its coding agent needs: a template that has the harness, network rules, and
// the key for the model's provider.
type SandboxDefaults struct {
	Catalog *catalog.Catalog
	Secrets Secrets
}

// ApplyDefaults completes a request that has an Agent. It only adds to the request, so the caller's own choice of
// secret or variable wins, and the caller's deny rules and ceilings still apply.
func (d *SandboxDefaults) ApplyDefaults(ctx context.Context, team string, req *lifecycle.Request) error {
	harness, err := d.Catalog.Find(req.Agent.Harness)
	if err != nil {
		return err
	}
	if err := catalog.ValidateAgent(*req.Agent); err != nil {
		return err
	}

	// The caller may share these with other requests, so they are copied before they are changed.
	req.Agent = new(*req.Agent)
	req.Network.Allow = slices.Clone(req.Network.Allow)
	req.Network.Grant = slices.Clone(req.Network.Grant)

	req.Agent.Harness = harness.Name
	if harness.Installs() && req.From == "" {
		req.Template = image.WithHarness(cmp.Or(req.Template, image.Default), harness.Name)
	}
	for _, server := range req.Agent.MCP {
		if server.URL != "" {
			allowOrigin(req, server.URL)
		}
	}

	provider := d.chooseProvider(ctx, team, req, harness)
	if provider == nil {
		if req.Agent.BaseURL != "" {
			allowOrigin(req, req.Agent.BaseURL)
		}
		return nil
	}
	req.Agent.Provider = provider.Name
	req.Network.Allow = append(req.Network.Allow, provider.Hosts...)
	return d.connectModel(ctx, team, req, harness, provider)
}

func (d *SandboxDefaults) chooseProvider(
	ctx context.Context, team string, req *lifecycle.Request, harness *catalog.Harness,
) *catalog.Provider {
	keyInRequest := func(provider *catalog.Provider) bool {
		return grantedSecret(req, provider) != "" || req.Env[provider.Secret] != ""
	}
	keyStored := func(provider *catalog.Provider) bool {
		_, err := d.Secrets.Secret(ctx, team, provider.Secret)
		return err == nil
	}
	return harness.ChooseProvider(*req.Agent, keyInRequest, keyStored)
}

// connectModel lets the sandbox reach its model. Where there is a secret, granting it opens the secret's scope and
// nothing more. Where the model needs no secret, a rule allows the model's origin.
func (d *SandboxDefaults) connectModel(
	ctx context.Context, team string, req *lifecycle.Request, harness *catalog.Harness, provider *catalog.Provider,
) error {
	address := cmp.Or(req.Agent.BaseURL, provider.URL)
	endpoint, _ := url.Parse(address) // both have been validated
	granted := grantedSecret(req, provider)
	secret, err := d.Secrets.Secret(ctx, team, cmp.Or(granted, provider.Secret))
	notStored := errors.Is(err, database.ErrNotFound)

	if granted == "" {
		keyInEnv := req.Env[provider.Secret] != ""
		keylessServer := req.Agent.BaseURL != "" && (notStored || endpoint.Scheme == "http")
		if keyInEnv || keylessServer {
			allowOrigin(req, address)
			return nil
		}
		if notStored {
			return missingKeyError(harness, provider, endpoint)
		}
	}
	if notStored {
		return nil // the create fails later, when it applies the caller's grant
	}
	if err != nil {
		return fmt.Errorf("read the secret for the model: %w", err)
	}

	if err := checkSecretReaches(secret, provider, endpoint); err != nil {
		return err
	}
	if granted == "" {
		req.Network.Grant = append(req.Network.Grant, provider.Secret)
	}
	return nil
}

func missingKeyError(harness *catalog.Harness, provider *catalog.Provider, endpoint *url.URL) error {
	const hint = "store the key with `paddock secret set %s --scope %s`; `paddock agent harnesses` lists the providers"
	return errdefs.New(errdefs.SecretNotFound, "%s needs a key for its model, and there is no secret %s",
		harness.Title, provider.Secret).WithHint(hint, provider.Secret, endpoint.Host)
}

// checkSecretReaches fails if the gateway would not add the secret to requests for the model.
func checkSecretReaches(secret *database.Secret, provider *catalog.Provider, endpoint *url.URL) error {
	if endpoint.Scheme == "http" {
		return errdefs.New(errdefs.Invalid, "the base URL is plain HTTP, and secrets are sent only over HTTPS").
			WithHint("use https, or omit the secret")
	}
	var noRules netpolicy.Policy
	if !noRules.MentionsHost(secret.Scope, strings.ToLower(endpoint.Hostname())) {
		const hint = "set the secret again with --scope %s, grant another secret with --secret %s=NAME, " +
			"or give --env %[2]s=none if the server needs no key"
		return errdefs.New(errdefs.Invalid, "the scope of the secret %s does not cover %s, which serves the model",
			secret.Name, endpoint.Host).WithHint(hint, endpoint.Host, provider.Secret)
	}
	return nil
}

// grantedSecret returns the name of the secret that a request grants under a provider's variable, or "".
func grantedSecret(req *lifecycle.Request, provider *catalog.Provider) string {
	for _, grant := range req.Network.Grant {
		// A grant is VARIABLE=SECRET, or one name that stands for both.
		variable, secret, renamed := strings.Cut(grant, "=")
		if variable != provider.Secret {
			continue
		}
		if renamed {
			return secret
		}
		return variable
	}
	return ""
}

// allowOrigin adds a network rule for the scheme and host of a URL that has been validated.
func allowOrigin(req *lifecycle.Request, address string) {
	parsed, _ := url.Parse(address)
	req.Network.Allow = append(req.Network.Allow, parsed.Scheme+"://"+parsed.Host)
}
