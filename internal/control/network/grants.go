package network

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/host/gateway/inject"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// placeholderLength is the number of base-32 digits that follow a placeholder's prefix.
const placeholderLength = 26

// findSecret returns the secret of the sandbox's team that has an ID or a name.
func (e editor) findSecret(ctx context.Context, ref string) (*database.Secret, error) {
	secret, err := e.planner.DB.Secret(ctx, e.box.Team, ref)
	if errors.Is(err, database.ErrNotFound) {
		// The name is cut short, because a user may have written VARIABLE=VALUE by mistake.
		return nil, errdefs.New(errdefs.SecretNotFound, "there is no secret %.20q", ref).
			WithHint("list the secrets with `paddock secret ls`, or store this secret with `paddock secret set`")
	}
	return secret, err
}

func (e editor) revokeSecrets(ctx context.Context, names []string) error {
	for i, name := range names {
		if err := e.revokeSecret(ctx, name); err != nil {
			return netpolicy.ErrorAtIndex("revoke", i, err)
		}
	}
	return nil
}

func (e editor) revokeSecret(ctx context.Context, name string) error {
	secret, err := e.findSecret(ctx, name)
	if err != nil {
		return err
	}
	network := &e.box.Network
	if !network.HasGrant(secret.ID) {
		return errdefs.New(errdefs.NotFound, "the sandbox has not been granted %s", secret.Name).
			WithHint("list its secrets with `paddock net ls`")
	}
	network.Grants = slices.DeleteFunc(network.Grants, func(grant sandbox.Grant) bool { return grant.Secret == secret.ID })
	return nil
}

func (e editor) grantSecrets(ctx context.Context, specs []string) error {
	// Each grant costs a query. One more than the limit is enough for Apply to refuse a list that is too long.
	specs = specs[:min(len(specs), sandbox.MaxGrants+1)]
	for i, spec := range specs {
		if err := e.grantSecret(ctx, spec); err != nil {
			return netpolicy.ErrorAtIndex("secrets", i, err)
		}
	}
	return nil
}

// grantSecret grants the secret in a spec, which is NAME or VARIABLE=NAME. Repeating a grant changes nothing.
func (e editor) grantSecret(ctx context.Context, spec string) error {
	variable, name, hasVariable := strings.Cut(spec, "=")
	if !hasVariable {
		name = spec
	}
	secret, err := e.findSecret(ctx, name)
	if err != nil {
		return err
	}
	if !hasVariable {
		variable = secret.Name
	}

	// The check for a clash needs the sandbox's environment, which is stored encrypted.
	if e.box.DecryptErr != nil {
		return e.box.DecryptErr
	}
	network := &e.box.Network
	existing := slices.IndexFunc(network.Grants, func(grant sandbox.Grant) bool { return grant.Variable == variable })
	if existing >= 0 && network.Grants[existing].Secret == secret.ID {
		return nil
	}
	if _, inEnv := e.box.Env[variable]; inEnv || existing >= 0 {
		return errdefs.New(errdefs.Conflict, "the variable %.80s is already set", variable).
			WithHint("choose another variable, as in VARIABLE=%s", secret.Name)
	}

	if err := e.requireUsableScope(secret); err != nil {
		return err
	}
	if err := sandbox.ValidateEnv(map[string]string{variable: ""}); err != nil {
		return err
	}
	network.Grants = append(network.Grants, sandbox.Grant{
		Secret:      secret.ID,
		Variable:    variable,
		Placeholder: placeholder(e.box.Lineage, secret.ID, variable),
	})
	return nil
}

// requireUsableScope refuses a secret unless the sandbox can reach at least a part of the secret's scope.
func (e editor) requireUsableScope(secret *database.Secret) error {
	if len(secret.Scope) == 0 {
		return errdefs.New(errdefs.Invalid,
			"the secret %s has no scope, so only a header rule that names it can use it", secret.Name).
			WithHint("give it a scope with `paddock secret set %s --scope HOST`", secret.Name)
	}
	for _, rule := range secret.Scope {
		if e.requireReachable(rule) == nil {
			return nil
		}
	}
	return e.requireReachable(secret.Scope[0])
}

// placeholder returns the text that a guest has in place of a secret's value. It is the same throughout a lineage,
// because a process that is restored from a checkpoint remembers it. For that reason the derivation must never change.
func placeholder(lineage, secretID, variable string) string {
	sum := sha256.Sum256(fmt.Appendln(nil, lineage, secretID, variable))
	digits := base32.StdEncoding.EncodeToString(sum[:])[:placeholderLength]
	return inject.PlaceholderPrefix + strings.ToLower(digits)
}
