// Package network decides what each sandbox may reach. It runs in the server.
//
// A sandbox's record holds its own rules, and refers to its secrets. A [Planner] validates edits to that record. It
// also combines the record with the current state of the team, the secrets and the operator's settings, to make the
// configuration that the sandbox's gateway enforces.
package network

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/host/gateway/ca"
	"github.com/paddock-run/paddock/internal/host/gateway/upstream"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// Settings are the operator's network settings, which apply to every sandbox.
type Settings struct {
	Upstream upstream.Config
	// Budget is both a sandbox's default budget and its largest.
	Budget netpolicy.Budget
	// Mirrors maps a preset, such as "pypi", to the URL that replaces the preset's usual registry.
	Mirrors map[string]string
	// CertificateLifetime is how long a runner's intermediate CA is valid.
	CertificateLifetime time.Duration
}

// Database is the part of the database that a planner uses.
type Database interface {
	Team(ctx context.Context, ref string) (*apikey.Team, error)
	Secret(ctx context.Context, team, ref string) (*database.Secret, error)
}

// Secrets decrypts stored secrets, and protects the text of header rules in the same way.
type Secrets interface {
	Reveal(ctx context.Context, secret *database.Secret) (string, error)
	Encrypt(ctx context.Context, team, text, label string) ([]byte, error)
	Decrypt(ctx context.Context, ciphertext []byte, label string) (string, error)
}

// Templates reads the manifests of the built-in templates.
type Templates interface {
	Peek(name string) (*image.Manifest, error)
}

// Planner edits the networks of sandboxes, and configures their gateways.
type Planner struct {
	Settings

	DB        Database
	Secrets   Secrets
	Templates Templates
	// Root is the CA that every guest trusts. It signs each runner's intermediate CA.
	Root *ca.Authority
}

// Plan is everything that governs a sandbox's network at one moment. It holds no secret's value.
type Plan struct {
	Rules []netpolicy.Entry
	// Grants leaves out the secrets that have been deleted.
	Grants []Grant
	// Ceilings are those of the API key that created the sandbox, followed by the team's.
	Ceilings   []netpolicy.Ceiling
	Registries netpolicy.Registries
	Budget     netpolicy.Budget

	recordContent bool
}

// Grant is a secret that a sandbox may use, together with the secret's current record.
type Grant struct {
	sandbox.Grant

	Record *database.Secret
}

// Policy returns the policy for the gateway. Each secret's scope becomes allow rules. These follow the sandbox's own
// rules, so that a deny rule wins over a scope. The gateway also relies on that order to tell the two kinds apart.
func (p *Plan) Policy() netpolicy.Policy {
	entries := slices.Clone(p.Rules)
	for _, grant := range p.Grants {
		entries = append(entries, netpolicy.AllowEntries(grant.Record.Scope)...)
	}
	return netpolicy.Policy{Entries: entries, Ceilings: p.Ceilings, Registries: p.Registries}
}

// Plan returns a sandbox's current plan.
func (p *Planner) Plan(ctx context.Context, box *sandbox.Sandbox) (*Plan, error) {
	team, err := p.DB.Team(ctx, box.Team)
	if err != nil {
		return nil, err
	}
	plan := &Plan{
		Rules:         box.Network.Rules,
		Ceilings:      slices.Clone(box.Network.Ceilings),
		Budget:        box.Network.Budget.ClampTo(p.Budget),
		recordContent: team.AuditContent,
	}
	if team.Ceiling != nil {
		plan.Ceilings = append(plan.Ceilings, netpolicy.Ceiling{Owner: team.ID, Rules: team.Ceiling})
	}

	for _, grant := range box.Network.Grants {
		secret, err := p.DB.Secret(ctx, box.Team, grant.Secret)
		if errors.Is(err, database.ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		plan.Grants = append(plan.Grants, Grant{Grant: grant, Record: secret})
	}

	plan.Registries, err = p.registries()
	if err != nil {
		return nil, err
	}
	return plan, nil
}

// registries returns the rules that each preset stands for. Only the operator has a say in them. A preset's registry is
// its mirror if one is set, and otherwise whatever the default template's package tools used when it was built.
func (p *Planner) registries() (netpolicy.Registries, error) {
	base, err := p.Templates.Peek(image.Default)
	if err != nil {
		return nil, fmt.Errorf("read the default template's registries: %w", err)
	}

	registries := netpolicy.Registries{}
	for _, preset := range netpolicy.Presets {
		urls := base.Registries[preset]
		if mirror := p.Mirrors[preset]; mirror != "" {
			urls = []string{mirror}
		}
		for _, url := range urls {
			rule, err := netpolicy.ReadOnlyRule(url)
			if err != nil {
				// A registry at a bare IP address can serve a template's build, but cannot be part of a preset.
				continue
			}
			if !slices.Contains(netpolicy.Strings(registries[preset]), rule.String()) {
				registries[preset] = append(registries[preset], rule)
			}
		}
	}
	return registries, nil
}
