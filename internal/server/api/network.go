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

type (
	networkInput struct {
		InSandbox

		Body paddock.NetworkChange
	}
	setSecretInput struct{ Body paddock.SecretRequest }
	secretInput    struct {
		Secret string `path:"secret" doc:"An ID or name"`
	}
)

func (s *server) networkRoutes() {
	handle(s, operation("GET /v1/sandboxes/{sandbox}/network", "get-network", "Show what a sandbox may reach"),
		func(ctx context.Context, in *InSandbox) (*reply[paddock.Network], error) {
			return answer(networkInfo)(s.Lifecycle.Network(ctx, in.target(ctx)))
		})
	handle(s, operation("PATCH /v1/sandboxes/{sandbox}/network", "update-network", "Change a sandbox's rules, secrets or budget, and close what that withdraws"),
		func(ctx context.Context, in *networkInput) (*reply[paddock.Network], error) {
			return answer(networkInfo)(s.Lifecycle.EditNetwork(ctx, in.target(ctx), networkChange(in.Body)))
		})

	handle(s, operation("POST /v1/secrets", "set-secret", "Store a secret, or rotate the one that has the name"),
		func(ctx context.Context, in *setSecretInput) (*reply[paddock.Secret], error) {
			return answer(secretInfo)(s.Secrets.Set(ctx, caller(ctx), secrets.Request(in.Body)))
		})
	handle(s, operation("GET /v1/secrets", "list-secrets", "List the secrets, without their values"),
		func(ctx context.Context, in *Paging) (*reply[paddock.Page[paddock.Secret]], error) {
			return pageOf(*in,
				func(page database.Page) ([]*database.Secret, error) { return s.Secrets.List(ctx, caller(ctx), page) },
				func(secret *database.Secret) (time.Time, string) { return secret.CreatedAt, secret.ID },
				secretInfo)
		})
	handle(s, operation("DELETE /v1/secrets/{secret}", "delete-secret", "Delete a secret, and revoke it from every sandbox"),
		func(ctx context.Context, in *secretInput) (*struct{}, error) {
			return nil, s.Secrets.Delete(ctx, caller(ctx), in.Secret)
		})
}

func networkChange(c paddock.NetworkChange) network.Change {
	change := network.Change{
		Remove: c.Remove, Allow: c.Allow, Deny: c.Deny, Revoke: c.Revoke, Grant: c.Grant,
		Budget: lifecycle.BudgetOf(c.Budget),
	}
	if c.Rules != nil {
		change.Rules = each(c.Rules, func(r paddock.Rule) network.Entry { return network.Entry{Deny: r.Action == "deny", Rule: r.Rule} })
	}
	return change
}

func networkInfo(plan *network.Plan) paddock.Network {
	info := paddock.Network{
		Rules: each(plan.Rules, func(e netpolicy.Entry) paddock.Rule { return paddock.Rule{Action: e.Action(), Rule: e.Rule.String()} }),
		Secrets: each(plan.Grants, func(g network.Grant) paddock.Grant {
			return paddock.Grant{Name: g.Record.Name, Variable: g.Variable, Placeholder: g.Placeholder, Scope: netpolicy.Strings(g.Record.Scope)}
		}),
		Ceilings: each(plan.Ceilings, ceilingInfo), Presets: map[string][]string{},
		Budget: paddock.Budget{MaxConnections: plan.Budget.Connections, MaxNames: plan.Budget.Names, MaxBandwidth: paddock.Size(plan.Budget.Bandwidth)},
	}
	for _, preset := range netpolicy.Presets {
		info.Presets[preset] = netpolicy.Strings(plan.Registries[preset])
	}
	return info
}

func ceilingInfo(c netpolicy.Ceiling) paddock.Ceiling {
	return paddock.Ceiling{Of: c.Owner, Rules: netpolicy.Strings(c.Rules)}
}

func secretInfo(s *database.Secret) paddock.Secret {
	return paddock.Secret{
		ID: s.ID, Name: s.Name, Scope: netpolicy.Strings(s.Scope), Header: s.Header, Version: s.Version, CreatedAt: s.CreatedAt, UpdatedAt: s.UpdatedAt,
	}
}
