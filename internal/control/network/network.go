// Package network works out what a sandbox's gateway goes by, from its record,
// its team, its secrets and the operator's settings as they are now.
package network

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/host/gateway/ca"
	"github.com/paddock-run/paddock/internal/host/gateway/egress"
	"github.com/paddock-run/paddock/internal/host/gateway/inject"
	"github.com/paddock-run/paddock/internal/host/gateway/upstream"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// Settings are the operator's.
type Settings struct {
	Upstream upstream.Config
	// Budget is the most that a sandbox gets, and its default.
	Budget netpolicy.Budget
	// Mirrors has a URL for each preset whose usual registry is replaced.
	Mirrors map[string]string
	// CertificateLifetime is that of a runner's intermediate CA.
	CertificateLifetime time.Duration
}

// mirrorVariables point the package tools at a mirror. apt's is in the template itself.
var mirrorVariables = map[string][]string{"pypi": {"PIP_INDEX_URL", "UV_DEFAULT_INDEX"}, "npm": {"NPM_CONFIG_REGISTRY"}, "go": {"GOPROXY"}}

// Store is what a planner needs of the database.
type Store interface {
	Team(ctx context.Context, ref string) (*apikey.Team, error)
	Secret(ctx context.Context, team, ref string) (*database.Secret, error)
}

// Secrets opens a stored secret, and seals other text as one.
type Secrets interface {
	Reveal(ctx context.Context, secret *database.Secret) (string, error)
	Encrypt(ctx context.Context, team, text, label string) ([]byte, error)
	Decrypt(ctx context.Context, sealed []byte, label string) (string, error)
}

// Templates has the operator's built-in templates.
type Templates interface {
	Peek(name string) (*image.Manifest, error)
}

// Planner makes plans.
type Planner struct {
	Settings

	DB        Store
	Secrets   Secrets
	Templates Templates
	Root      *ca.Authority
}

// Plan is a sandbox's network as it stands. It holds no secret's value.
type Plan struct {
	Rules []netpolicy.Entry
	// Grants leaves out the secrets that have been deleted.
	Grants     []Grant
	Ceilings   []netpolicy.Ceiling
	Registries netpolicy.Registries
	Budget     netpolicy.Budget
	content    bool
}

// Grant is a grant with its secret's record.
type Grant struct {
	sandbox.Grant

	Record *database.Secret
}

// Policy puts the secrets' scopes last, so that a rule which denies wins over them.
// The gateway relies on that order to tell the scopes from the rules.
func (p *Plan) Policy() netpolicy.Policy {
	entries := slices.Clone(p.Rules)
	for _, grant := range p.Grants {
		entries = append(entries, netpolicy.AllowEntries(grant.Record.Scope)...)
	}
	return netpolicy.Policy{Entries: entries, Ceilings: p.Ceilings, Registries: p.Registries}
}

// Plan reads what a sandbox's network depends on.
func (p *Planner) Plan(ctx context.Context, box *sandbox.Sandbox) (*Plan, error) {
	team, err := p.DB.Team(ctx, box.Team)
	if err != nil {
		return nil, err
	}
	n := box.Network
	plan := &Plan{Rules: n.Rules, Ceilings: slices.Clone(n.Ceilings), Budget: n.Budget.ClampTo(p.Budget), content: team.AuditContent}
	if team.Ceiling != nil {
		plan.Ceilings = append(plan.Ceilings, netpolicy.Ceiling{Owner: team.ID, Rules: team.Ceiling})
	}
	for _, grant := range n.Grants {
		if secret, err := p.granted(ctx, box.Team, grant.Secret); secret != nil {
			plan.Grants = append(plan.Grants, Grant{grant, secret})
		} else if err != nil {
			return nil, err
		}
	}
	plan.Registries, err = p.registries()
	return plan, err
}

// granted returns nil for a secret that has been deleted.
func (p *Planner) granted(ctx context.Context, team, id string) (*database.Secret, error) {
	secret, err := p.DB.Secret(ctx, team, id)
	if errors.Is(err, database.ErrNotFound) {
		err = nil
	}
	return secret, err
}

// registries come from the operator alone: from a mirror's setting, or else
// from what the tools in the built-in template said when it was built.
func (p *Planner) registries() (netpolicy.Registries, error) {
	base, err := p.Templates.Peek(image.Default)
	if err != nil {
		return nil, err
	}
	registries := netpolicy.Registries{}
	for _, preset := range netpolicy.Presets {
		urls := base.Registries[preset]
		if mirror := p.Mirrors[preset]; mirror != "" {
			urls = []string{mirror}
		}
		for _, url := range urls {
			// An archive at a bare address can serve a build, but no preset.
			if rule, err := netpolicy.ReadOnlyRule(url); err == nil && !slices.Contains(netpolicy.Strings(registries[preset]), rule.String()) {
				registries[preset] = append(registries[preset], rule)
			}
		}
	}
	return registries, nil
}

// Configure returns the config for a sandbox's runner, with a new intermediate, and the variables of its commands.
func (p *Planner) Configure(ctx context.Context, box *sandbox.Sandbox) (config []byte, env map[string]string, err error) {
	if box.DecryptErr != nil {
		return nil, nil, box.DecryptErr
	}
	plan, err := p.Plan(ctx, box)
	if err != nil {
		return nil, nil, err
	}
	c := egress.Config{Sandbox: box.ID, Policy: plan.Policy(), Budget: plan.Budget, Upstream: p.Upstream, RecordContent: plan.content}
	env = p.MirrorEnv()
	maps.Copy(env, box.Env)
	if box.IDVariable != "" {
		env[box.IDVariable] = box.ID
	}
	if c.Credentials, err = p.injected(ctx, box); err != nil {
		return nil, nil, err
	}
	for _, grant := range plan.Grants {
		secret := grant.Record
		value, err := p.Secrets.Reveal(ctx, secret)
		if err != nil {
			return nil, nil, fmt.Errorf("the secret %s cannot be opened: %w", secret.Name, err)
		}
		c.Credentials = append(c.Credentials, &inject.Credential{
			ID: secret.ID, Name: secret.Name, Value: value, Scope: secret.Scope, Header: secret.Header, Placeholder: grant.Placeholder,
		})
		// gh calls nothing until it has a token.
		env[grant.Variable] = grant.Placeholder
		if env["GH_TOKEN"] == "" && env["GITHUB_TOKEN"] == "" && c.Policy.MentionsHost(secret.Scope, "api.github.com") {
			env["GH_TOKEN"] = grant.Placeholder
		}
	}
	config, err = p.encode(c)
	return config, env, err
}

// MirrorEnv points the package tools at the operator's mirrors.
func (p *Planner) MirrorEnv() map[string]string {
	env := map[string]string{}
	for preset, mirror := range p.Mirrors {
		for _, name := range mirrorVariables[preset] {
			env[name] = mirror
		}
	}
	return env
}

// ConfigureBuild returns the config of a built-in template's build, which may read from its archives and from wherever they redirect.
func (p *Planner) ConfigureBuild(archives []string) ([]byte, error) {
	c := egress.Config{Sandbox: "build", Budget: netpolicy.DefaultBudget, Upstream: p.Upstream}
	c.Upstream.Overrides = slices.Clone(c.Upstream.Overrides)
	texts := []string{"GET,HEAD *"}
	for _, archive := range archives {
		host, port, err := upstream.ParseDestination(archive)
		if err != nil {
			return nil, err
		}
		// The operator chose the archive, so it may be private, or a bare address.
		c.Upstream.Overrides = append(c.Upstream.Overrides, upstream.Override{Host: host})
		if upstream.IsAddress(host) {
			texts = append(texts, fmt.Sprintf("tcp://%s:%d", host, port))
		}
	}
	rules, err := netpolicy.ParseAll("archives", texts)
	if err != nil {
		return nil, err
	}
	c.Policy.Entries = netpolicy.AllowEntries(rules)
	return p.encode(c)
}

func (p *Planner) encode(c egress.Config) ([]byte, error) {
	intermediate, err := p.Root.IssueIntermediate(c.Sandbox, p.CertificateLifetime)
	if err != nil {
		return nil, err
	}
	c.Authority = string(intermediate)
	return json.Marshal(c)
}

// RootCertificate is the root certificate, as PEM.
func (p *Planner) RootCertificate() string { return p.Root.CertificatePEM() }
