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

	"github.com/paddock-run/paddock/internal/audit"
	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/gateway/broker"
	"github.com/paddock-run/paddock/internal/keys"
	"github.com/paddock-run/paddock/internal/policy"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/store"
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
	Budget        policy.Budget
	// Headers, unless nil, replaces them all.
	Headers []Header
}

// Apply changes a record, which must be thrown away if there is an error.
func (p *Planner) Apply(ctx context.Context, caller *keys.Key, box *sandbox.Sandbox, c Change) error {
	n := &box.Network
	for _, ceiling := range caller.Ceilings {
		if !slices.ContainsFunc(n.Ceilings, func(own policy.Ceiling) bool { return own.Of == ceiling.Of }) {
			return fault.New(fault.Forbidden, "the API key has a ceiling, and the sandbox is not under it").Next("use the key that made the sandbox")
		}
	}
	n.Budget = c.Budget.Or(n.Budget)
	plan, err := p.Plan(ctx, box)
	if err := cmp.Or(err, c.Budget.Check(p.Budget)); err != nil {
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
	if len(n.Rules) > policy.MaxRules || len(n.Grants) > sandbox.MaxGrants {
		return fault.New(fault.Invalid, "the sandbox would have %d rules and %d secrets", len(n.Rules), len(n.Grants)).
			Next("keep to %d rules and %d secrets", policy.MaxRules, sandbox.MaxGrants)
	}
	return nil
}

// Details describes a network for the audit log.
func Details(n sandbox.Network) audit.Details {
	rules, secrets := []string{}, []string{}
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
	if n.Budget != (policy.Budget{}) {
		details["budget"] = n.Budget
	}
	return details
}

type editor struct {
	*Planner

	box *sandbox.Sandbox
	// bounds has the ceilings.
	bounds policy.Policy
}

// check refuses a rule that could allow nothing. One that is only partly beyond a ceiling is narrowed by it.
func (e editor) check(rule policy.Rule) error {
	if ceiling := e.bounds.Outside(rule); ceiling != nil && (rule.Preset() == "" || len(e.bounds.Registries[rule.Preset()]) > 0) {
		return fault.New(fault.Forbidden, "%s is beyond the ceiling of %s", rule, ceiling.Of).
			Next("keep within it: %s", cmp.Or(strings.Join(policy.Strings(ceiling.Rules), ", "), "it allows nothing"))
	}
	if prefix, ok := rule.Range(); ok && !e.Upstream.Opens(prefix) {
		return fault.New(fault.Forbidden, "%s has no public address", rule).Next("the operator can open it with `--private-range %s`", prefix)
	}
	return nil
}

func (e editor) entry(field string, index int, typed Entry) (policy.Entry, error) {
	rule, err := policy.Parse(typed.Rule)
	if err == nil && !typed.Deny {
		err = e.check(rule)
	}
	if err != nil {
		return policy.Entry{}, policy.At(field, index, err)
	}
	return policy.Entry{Deny: typed.Deny, Rule: rule}, nil
}

func (e editor) entries(field string, typed []Entry) (entries []policy.Entry, err error) {
	if len(typed) > policy.MaxRules {
		return nil, fault.New(fault.Invalid, "%s has %d rules", field, len(typed)).Next("give at most %d", policy.MaxRules)
	}
	for i, one := range typed {
		if entry, err := e.entry(field, i, one); err == nil {
			entries = append(entries, entry)
		} else if !one.IfAllowed || !fault.Is(err, fault.Forbidden) {
			return nil, err
		}
	}
	return entries, nil
}

// set keeps the first entry of each rule, since a later one could never match.
func (e editor) set(entries []policy.Entry) {
	seen := map[string]bool{}
	e.box.Network.Rules = slices.DeleteFunc(entries, func(entry policy.Entry) (repeated bool) {
		repeated, seen[entry.Rule.String()] = seen[entry.Rule.String()], true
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
	rules, err := policy.ParseAll("remove", texts)
	for _, rule := range rules {
		n := &e.box.Network
		i := slices.IndexFunc(n.Rules, func(entry policy.Entry) bool { return entry.Rule.String() == rule.String() })
		if i < 0 {
			return fault.New(fault.NotFound, "the sandbox has no rule %q", rule).
				Next("list them with `paddock net ls`; to close a secret's scope, revoke the secret or deny it")
		}
		n.Rules = slices.Delete(n.Rules, i, i+1)
	}
	return err
}

func (e editor) secret(ctx context.Context, name string) (*store.Secret, error) {
	secret, err := e.Store.Secret(ctx, e.box.Team, name)
	if errors.Is(err, store.ErrNotFound) {
		// Cut short, since after VARIABLE= it may be the value itself, given by mistake.
		return nil, fault.New(fault.SecretNotFound, "there is no secret %.20q", name).
			Next("list them with `paddock secret ls`, or store one with `paddock secret set`")
	}
	return secret, err
}

func (e editor) revoke(ctx context.Context, names []string) error {
	n := &e.box.Network
	for i, name := range names {
		secret, err := e.secret(ctx, name)
		if err == nil && !n.Holds(secret.ID) {
			err = fault.New(fault.NotFound, "the sandbox has not been granted %s", secret.Name).Next("list its secrets with `paddock net ls`")
		}
		if err != nil {
			return policy.At("revoke", i, err)
		}
		n.Grants = slices.DeleteFunc(n.Grants, func(g sandbox.Grant) bool { return g.Secret == secret.ID })
	}
	return nil
}

func (e editor) grant(ctx context.Context, texts []string) error {
	for i, text := range texts[:min(len(texts), sandbox.MaxGrants+1)] {
		if err := e.grantOne(ctx, text); err != nil {
			return policy.At("secrets", i, err)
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
	if e.box.Locked != nil {
		return e.box.Locked
	}
	n := &e.box.Network
	taken := slices.IndexFunc(n.Grants, func(g sandbox.Grant) bool { return g.Variable == variable })
	if taken >= 0 && n.Grants[taken].Secret == secret.ID {
		return nil
	}
	if _, set := e.box.Env[variable]; set || taken >= 0 {
		return fault.New(fault.Conflict, "the variable %.80s is already set", variable).Next("name another, as in VARIABLE=%s", secret.Name)
	}
	if len(secret.Scope) == 0 {
		return fault.New(fault.Invalid, "the secret %s has no scope, so it can go only into a header that names it", secret.Name).
			Next("give it one with `paddock secret set %s --scope HOST`", secret.Name)
	}
	if !slices.ContainsFunc(secret.Scope, func(rule policy.Rule) bool { return e.check(rule) == nil }) {
		return e.check(secret.Scope[0])
	}
	// The same across a lineage, since a restored process remembers it.
	sum := sha256.Sum256(fmt.Appendln(nil, e.box.Lineage, secret.ID, variable))
	placeholder := broker.PlaceholderPrefix + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:26])
	n.Grants = append(n.Grants, sandbox.Grant{Secret: secret.ID, Variable: variable, Placeholder: placeholder})
	return sandbox.CheckEnv(map[string]string{variable: ""})
}
