package network

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/host/gateway/inject"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Entry is a rule as it was typed, and what to do with its traffic.
type Entry struct {
	Deny bool
	Rule string
	// IfAllowed leaves out, and does not refuse, a rule that is wholly beyond a ceiling.
	IfAllowed bool
}

// Change edits a sandbox's network, in the order of its fields. Empty fields change nothing.
type Change struct {
	// Rules, unless nil, replaces the whole list.
	Rules []Entry
	// Remove takes rules out. Allow and then Deny put rules first.
	Remove, Allow, Deny []string
	// Revoke has secrets' names, and Grant has [VARIABLE=]NAME.
	Revoke, Grant []string
	Budget        netpolicy.Budget
	// Headers, unless nil, replaces them all.
	Headers []Header
}

// Apply changes a record, which must be thrown away if there is an error.
func (p *Planner) Apply(ctx context.Context, caller *apikey.Key, box *sandbox.Sandbox, c Change) error {
	n := &box.Network
	for _, ceiling := range caller.Ceilings {
		if !slices.ContainsFunc(n.Ceilings, func(own netpolicy.Ceiling) bool { return own.Owner == ceiling.Owner }) {
			return errdefs.New(errdefs.Forbidden, "the API key has a ceiling, and the sandbox is not under it").WithHint("use the key that made the sandbox")
		}
	}
	n.Budget = c.Budget.WithDefaults(n.Budget)
	plan, err := p.Plan(ctx, box)
	if err := cmp.Or(err, c.Budget.Validate(p.Budget)); err != nil {
		return err
	}
	e := editor{Planner: p, box: box, bounds: plan.Policy()}
	n.Grants = nil
	for _, grant := range plan.Grants {
		n.Grants = append(n.Grants, grant.Grant)
	}
	if err := cmp.Or(e.replace(c.Rules), e.remove(c.Remove), e.add("allow", c.Allow), e.add("deny", c.Deny), e.revoke(ctx, c.Revoke), e.grant(ctx, c.Grant), e.inject(ctx, c.Headers)); err != nil {
		return err
	}
	if len(n.Rules) > netpolicy.MaxRules || len(n.Grants) > sandbox.MaxGrants {
		return errdefs.New(errdefs.Invalid, "the sandbox would have %d rules and %d secrets", len(n.Rules), len(n.Grants)).
			WithHint("keep to %d rules and %d secrets", netpolicy.MaxRules, sandbox.MaxGrants)
	}
	return nil
}

// AuditDetails describes a network for the audit log.
func AuditDetails(n sandbox.Network) audit.Details {
	rules := []string{}
	secrets := []string{}
	for _, entry := range n.Rules {
		rules = append(rules, entry.String())
	}
	for _, grant := range n.Grants {
		secrets = append(secrets, grant.Variable+"="+grant.Secret)
	}
	details := audit.Details{"rules": rules, "secrets": secrets}
	if len(n.Headers) > 0 {
		details["headers"] = describeHeaders(n.Headers)
	}
	if n.Budget != (netpolicy.Budget{}) {
		details["budget"] = n.Budget
	}
	return details
}

type editor struct {
	*Planner

	box *sandbox.Sandbox
	// bounds has the ceilings.
	bounds netpolicy.Policy
}

// check refuses a rule that could allow nothing. One that is only partly beyond a ceiling is narrowed by it.
func (e editor) check(rule netpolicy.Rule) error {
	if ceiling := e.bounds.ExcludingCeiling(rule); ceiling != nil && (rule.Preset() == "" || len(e.bounds.Registries[rule.Preset()]) > 0) {
		return errdefs.New(errdefs.Forbidden, "%s is beyond the ceiling of %s", rule, ceiling.Owner).
			WithHint("keep within it: %s", cmp.Or(strings.Join(netpolicy.Strings(ceiling.Rules), ", "), "it allows nothing"))
	}
	if prefix, ok := rule.Range(); ok && !e.Upstream.CanReach(prefix) {
		return errdefs.New(errdefs.Forbidden, "%s has no public address", rule).WithHint("the operator can open it with `--private-range %s`", prefix)
	}
	return nil
}

func (e editor) entry(field string, index int, typed Entry) (netpolicy.Entry, error) {
	rule, err := netpolicy.Parse(typed.Rule)
	if err == nil && !typed.Deny {
		err = e.check(rule)
	}
	if err != nil {
		return netpolicy.Entry{}, netpolicy.ErrorAtIndex(field, index, err)
	}
	return netpolicy.Entry{Deny: typed.Deny, Rule: rule}, nil
}

func (e editor) entries(field string, typed []Entry) (entries []netpolicy.Entry, err error) {
	if len(typed) > netpolicy.MaxRules {
		return nil, errdefs.New(errdefs.Invalid, "%s has %d rules", field, len(typed)).WithHint("give at most %d", netpolicy.MaxRules)
	}
	for i, one := range typed {
		if entry, err := e.entry(field, i, one); err == nil {
			entries = append(entries, entry)
		} else if !one.IfAllowed || !errdefs.Is(err, errdefs.Forbidden) {
			return nil, err
		}
	}
	return entries, nil
}

// set keeps the first entry of each rule, since a later one could never match.
func (e editor) set(entries []netpolicy.Entry) {
	seen := map[string]bool{}
	e.box.Network.Rules = slices.DeleteFunc(entries, func(entry netpolicy.Entry) (repeated bool) {
		repeated = seen[entry.Rule.String()]
		seen[entry.Rule.String()] = true
		return repeated
	})
}

func (e editor) replace(typed []Entry) error {
	entries, err := e.entries("rules", typed)
	if typed != nil {
		e.set(entries)
	}
	return err
}

func (e editor) add(field string, texts []string) error {
	var typed []Entry
	for _, text := range texts {
		typed = append(typed, Entry{Deny: field == "deny", Rule: text})
	}
	entries, err := e.entries(field, typed)
	e.set(append(entries, e.box.Network.Rules...))
	return err
}

func (e editor) remove(texts []string) error {
	rules, err := netpolicy.ParseAll("remove", texts)
	for _, rule := range rules {
		n := &e.box.Network
		i := slices.IndexFunc(n.Rules, func(entry netpolicy.Entry) bool { return entry.Rule.String() == rule.String() })
		if i < 0 {
			return errdefs.New(errdefs.NotFound, "the sandbox has no rule %q", rule).
				WithHint("list them with `paddock net ls`; to close a secret's scope, revoke the secret or deny it")
		}
		n.Rules = slices.Delete(n.Rules, i, i+1)
	}
	return err
}

func (e editor) secret(ctx context.Context, name string) (*database.Secret, error) {
	secret, err := e.DB.Secret(ctx, e.box.Team, name)
	if errors.Is(err, database.ErrNotFound) {
		// Cut short, since after VARIABLE= it may be the value itself, given by mistake.
		return nil, errdefs.New(errdefs.SecretNotFound, "there is no secret %.20q", name).
			WithHint("list them with `paddock secret ls`, or store one with `paddock secret set`")
	}
	return secret, err
}

func (e editor) revoke(ctx context.Context, names []string) error {
	n := &e.box.Network
	for i, name := range names {
		secret, err := e.secret(ctx, name)
		if err == nil && !n.HasGrant(secret.ID) {
			err = errdefs.New(errdefs.NotFound, "the sandbox has not been granted %s", secret.Name).WithHint("list its secrets with `paddock net ls`")
		}
		if err != nil {
			return netpolicy.ErrorAtIndex("revoke", i, err)
		}
		n.Grants = slices.DeleteFunc(n.Grants, func(g sandbox.Grant) bool { return g.Secret == secret.ID })
	}
	return nil
}

func (e editor) grant(ctx context.Context, texts []string) error {
	for i, text := range texts[:min(len(texts), sandbox.MaxGrants+1)] {
		if err := e.grantOne(ctx, text); err != nil {
			return netpolicy.ErrorAtIndex("secrets", i, err)
		}
	}
	return nil
}

func (e editor) grantOne(ctx context.Context, text string) error {
	variable, name, named := strings.Cut(text, "=")
	if !named {
		name = text
	}
	secret, err := e.secret(ctx, name)
	if err != nil {
		return err
	}
	if !named {
		variable = secret.Name
	}
	if e.box.DecryptErr != nil {
		return e.box.DecryptErr
	}
	n := &e.box.Network
	taken := slices.IndexFunc(n.Grants, func(g sandbox.Grant) bool { return g.Variable == variable })
	if taken >= 0 && n.Grants[taken].Secret == secret.ID {
		return nil
	}
	if _, set := e.box.Env[variable]; set || taken >= 0 {
		return errdefs.New(errdefs.Conflict, "the variable %.80s is already set", variable).WithHint("name another, as in VARIABLE=%s", secret.Name)
	}
	if len(secret.Scope) == 0 {
		return errdefs.New(errdefs.Invalid, "the secret %s has no scope, so it can go only into a header that names it", secret.Name).
			WithHint("give it one with `paddock secret set %s --scope HOST`", secret.Name)
	}
	if !slices.ContainsFunc(secret.Scope, func(rule netpolicy.Rule) bool { return e.check(rule) == nil }) {
		return e.check(secret.Scope[0])
	}
	// The same across a lineage, since a restored process remembers it.
	sum := sha256.Sum256(fmt.Appendln(nil, e.box.Lineage, secret.ID, variable))
	placeholder := inject.PlaceholderPrefix + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:26])
	n.Grants = append(n.Grants, sandbox.Grant{Secret: secret.ID, Variable: variable, Placeholder: placeholder})
	return sandbox.ValidateEnv(map[string]string{variable: ""})
}
