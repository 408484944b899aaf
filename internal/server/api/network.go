package api

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/secrets"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (s *server) addNetworkRoutes() {
	handle(s, s.getNetwork,
		newRoute("GET "+sandboxPath+"/network", "get-network", "Get a sandbox's network rules, secrets and limits"))
	handle(s, s.updateNetwork,
		newRoute("PATCH "+sandboxPath+"/network", "update-network",
			"Change a sandbox's network access, and close the connections that are no longer allowed"))

	handle(s, s.setSecret,
		newRoute("POST /v1/secrets", "set-secret", "Create or rotate a secret"))
	handle(s, s.listSecrets,
		newRoute("GET /v1/secrets", "list-secrets", "List secrets, without their values"))
	handle(s, s.deleteSecret,
		newRoute("DELETE /v1/secrets/{secret}", "delete-secret", "Delete a secret, and revoke it from every sandbox"))
}

func (s *server) getNetwork(ctx context.Context, in *SandboxRef) (*response[paddock.Network], error) {
	plan, err := s.Lifecycle.Network(ctx, in.target(ctx))
	return respond(networkInfo, plan, err)
}

func (s *server) updateNetwork(
	ctx context.Context, in *sandboxInput[paddock.NetworkChange],
) (*response[paddock.Network], error) {
	change := network.Change{
		Remove: in.Body.Remove,
		Allow:  in.Body.Allow,
		Deny:   in.Body.Deny,
		Revoke: in.Body.Revoke,
		Grant:  in.Body.Grant,
		Budget: lifecycle.BudgetOf(in.Body.Budget),
	}
	// A nil list keeps the rules, whereas an empty list removes them all.
	if in.Body.Rules != nil {
		change.Rules = convertAll(in.Body.Rules, func(rule paddock.Rule) network.Entry {
			return network.Entry{Deny: rule.Action == "deny", Rule: rule.Rule}
		})
	}
	plan, err := s.Lifecycle.EditNetwork(ctx, in.target(ctx), change)
	return respond(networkInfo, plan, err)
}

type setSecretInput struct{ Body paddock.SecretRequest }

func (s *server) setSecret(ctx context.Context, in *setSecretInput) (*response[paddock.Secret], error) {
	secret, err := s.Secrets.Set(ctx, caller(ctx), secrets.Request(in.Body))
	return respond(secretInfo, secret, err)
}

func (s *server) listSecrets(ctx context.Context, in *Paging) (*pageResponse[paddock.Secret], error) {
	fetch := func(page database.Page) ([]*database.Secret, error) { return s.Secrets.List(ctx, caller(ctx), page) }
	sortKey := func(secret *database.Secret) (time.Time, string) { return secret.CreatedAt, secret.ID }
	return respondPage(*in, fetch, sortKey, secretInfo)
}

type deleteSecretInput struct {
	Secret string `path:"secret" doc:"The secret's ID or name"`
}

func (s *server) deleteSecret(ctx context.Context, in *deleteSecretInput) (*none, error) {
	return nil, s.Secrets.Delete(ctx, caller(ctx), in.Secret)
}

func networkInfo(plan *network.Plan) paddock.Network {
	presets := map[string][]string{}
	for _, preset := range netpolicy.Presets {
		presets[preset] = netpolicy.Strings(plan.Registries[preset])
	}
	return paddock.Network{
		Rules:    convertAll(plan.Rules, ruleInfo),
		Secrets:  convertAll(plan.Grants, grantInfo),
		Ceilings: convertAll(plan.Ceilings, ceilingInfo),
		Presets:  presets,
		Budget: paddock.Budget{
			MaxConnections: plan.Budget.Connections,
			MaxNames:       plan.Budget.Names,
			MaxBandwidth:   paddock.Size(plan.Budget.Bandwidth),
		},
	}
}

func ruleInfo(entry netpolicy.Entry) paddock.Rule {
	return paddock.Rule{Action: entry.Action(), Rule: entry.Rule.String()}
}

func grantInfo(grant network.Grant) paddock.Grant {
	return paddock.Grant{
		Name:        grant.Record.Name,
		Variable:    grant.Variable,
		Placeholder: grant.Placeholder,
		Scope:       netpolicy.Strings(grant.Record.Scope),
	}
}

func ceilingInfo(ceiling netpolicy.Ceiling) paddock.Ceiling {
	return paddock.Ceiling{Of: ceiling.Owner, Rules: netpolicy.Strings(ceiling.Rules)}
}

func secretInfo(secret *database.Secret) paddock.Secret {
	return paddock.Secret{
		ID:        secret.ID,
		Name:      secret.Name,
		Scope:     netpolicy.Strings(secret.Scope),
		Header:    secret.Header,
		Version:   secret.Version,
		CreatedAt: secret.CreatedAt,
		UpdatedAt: secret.UpdatedAt,
	}
}
