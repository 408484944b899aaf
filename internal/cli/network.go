package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

const ruleHelp = `A RULE is one of:
  example.com, *.example.com, *    HTTP and HTTPS to a host, to its subdomains, or to all public hosts
  "GET,HEAD example.com/api/*"     only those methods and paths
  pypi, npm, apt, go               reading from a package registry
  github:OWNER/REPOSITORY          the git and API paths of one repository
  tcp://db.example.com:5432        any TCP to a port
  203.0.113.0/24                   any traffic to bare addresses`

func registerBudget(flags *pflag.FlagSet, budget *paddock.Budget) {
	flags.IntVar(&budget.MaxConnections, "max-connections", 0, "the most outbound connections at once (default the server's)")
	flags.IntVar(&budget.MaxNames, "max-names", 0, "the most different names to look up (default the server's)")
	flags.Var(sizeFlag(&budget.MaxBandwidth), "max-bandwidth", "bytes a second, as in 10m (default the server's)")
}

// editNetwork is a command that makes a change from the arguments after ID.
func (a *app) editNetwork(use, short string, least, most int, change func(args []string) paddock.NetworkChange) *cobra.Command {
	return a.command(use, short, 1+least, 1+most, func(ctx context.Context, client *paddock.Client, args []string) error {
		network, err := client.Sandbox(args[0]).UpdateNetwork(ctx, change(args[1:]))
		if err != nil {
			return err
		}
		return a.print(network)
	})
}

func (a *app) net() *cobra.Command {
	var budget paddock.Budget
	limit := a.editNetwork("limit ID", "Set a sandbox's budget", 0, 0, func([]string) paddock.NetworkChange { return paddock.NetworkChange{Budget: budget} })
	registerBudget(limit.Flags(), &budget)
	cmd := group("net", "Say what a sandbox may reach",
		a.editNetwork("allow ID RULE...", "Allow traffic, ahead of every earlier rule", 1, many,
			func(rules []string) paddock.NetworkChange { return paddock.NetworkChange{Allow: rules} }),
		a.editNetwork("deny ID RULE...", "Deny traffic, ahead of every earlier rule, and close its open flows", 1, many,
			func(rules []string) paddock.NetworkChange { return paddock.NetworkChange{Deny: rules} }),
		a.editNetwork("rm ID RULE...", "Remove rules, and close the flows that they allowed", 1, many,
			func(rules []string) paddock.NetworkChange { return paddock.NetworkChange{Remove: rules} }),
		a.command("ls ID", "List a sandbox's rules in the order that they are tried", 1, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
			network, err := client.Sandbox(args[0]).Network(ctx)
			if err != nil {
				return err
			}
			return a.printTable(network, describeNetwork(network))
		}),
		limit,
	)
	cmd.Long = cmd.Short + ". The newest rule that matches decides, and all else is denied.\n\n" + ruleHelp
	return cmd
}

func describeNetwork(n *paddock.Network) [][]string {
	rows := [][]string{{"ACTION", "RULE", "NOTE"}}
	for _, rule := range n.Rules {
		rows = append(rows, []string{rule.Action, rule.Rule, strings.Join(n.Presets[rule.Rule], "; ")})
	}
	for _, grant := range n.Secrets {
		for _, rule := range grant.Scope {
			rows = append(rows, []string{"allow", rule, fmt.Sprintf("with the secret %s, as $%s", grant.Name, grant.Variable)})
		}
	}
	rows = append(rows, []string{"deny", "all else", ""})
	for _, ceiling := range n.Ceilings {
		rows = append(rows, []string{"within", describeCeiling(ceiling.Rules), "the ceiling of " + ceiling.Of})
	}
	return rows
}

// noRules is how an empty ceiling is written, since no flag can be given no times.
const noRules = "none"

func describeCeiling(rules []string) string {
	if rules != nil && len(rules) == 0 {
		return noRules
	}
	return strings.Join(rules, "; ")
}

func parseCeiling(rules []string) []string {
	if len(rules) == 1 && rules[0] == noRules {
		return []string{}
	}
	return rules
}
