package clientcmd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func newQuotaCommand(out *output.Printer) *cobra.Command {
	return cmdline.Group(&cobra.Command{Use: "quota", Short: "Limit what a team or an API key may run and spend"},
		newQuotaShowCommand(out),
		newQuotaSetCommand(out),
	)
}

func newQuotaShowCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "show [TEAM|KEY]",
		Short: "Show a quota and how much of it is in use",
		Long:  "Show a quota and how much of it is in use. The default is your team's quota and your key's.",
		Args:  cmdline.Between(0, 1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			owners := args
			if len(owners) == 0 {
				me, err := client.Me(ctx)
				if err != nil {
					return err
				}
				owners = []string{me.Team.ID, me.Key.ID}
			}

			var statuses []*paddock.QuotaStatus
			for _, owner := range owners {
				status, err := client.Quota(ctx, owner)
				if err != nil {
					return err
				}
				statuses = append(statuses, status)
			}
			return printQuotas(out, statuses...)
		}),
	}
}

func newQuotaSetCommand(out *output.Printer) *cobra.Command {
	var given paddock.Quota
	cmd := &cobra.Command{
		Use:   "set TEAM|KEY",
		Short: "Change a quota",
		Long: `Change a quota. Limits that you leave out stay as they are, and 0 removes a limit. Changing a team's
quota needs the operator scope, and changing a key's needs the admin scope.

At the spending cap, sandboxes are paused and lose nothing. They can resume once the cap is raised or
the period ends.`,
		Example: "  paddock quota set research --sandboxes 50 --spend 200 --period month",
		Args:    cmdline.Exactly(1),
	}
	flags := cmd.Flags()
	cmd.RunE = withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
		status, err := client.Quota(ctx, args[0])
		if err != nil {
			return err
		}
		quota, changed := mergeQuota(flags, status.Quota, given)
		if !changed {
			return exit.Usagef("nothing to change; give a limit such as --sandboxes or --spend")
		}

		status, err = client.SetQuota(ctx, args[0], quota)
		if err != nil {
			return err
		}
		return printQuotas(out, status)
	})

	flags.SortFlags = false
	flags.IntVar(&given.Sandboxes, "sandboxes", 0, "maximum number of running sandboxes")
	flags.Float64Var(&given.CPUs, "cpus", 0, "maximum total CPUs of the running sandboxes")
	flags.Var(cmdline.Size(&given.Memory), "memory", "maximum total memory of the running sandboxes")
	flags.Var(cmdline.Money(&given.Spend), "spend", "the spending cap for each period")
	flags.StringVar(&given.Period, "period", "", "the period for --spend: day or month in UTC, or total (default month)")
	return cmd
}

// mergeQuota copies into quota the fields of given whose flags were set, and reports whether there were any.
func mergeQuota(flags *pflag.FlagSet, quota, given paddock.Quota) (paddock.Quota, bool) {
	changed := false
	flags.Visit(func(flag *pflag.Flag) {
		switch flag.Name {
		case "sandboxes":
			quota.Sandboxes = given.Sandboxes
		case "cpus":
			quota.CPUs = given.CPUs
		case "memory":
			quota.Memory = given.Memory
		case "spend":
			quota.Spend = given.Spend
		case "period":
			quota.Period = given.Period
		default:
			return
		}
		changed = true
	})
	return quota, changed
}

func printQuotas(out *output.Printer, statuses ...*paddock.QuotaStatus) error {
	return output.List(out, statuses, "OWNER SANDBOXES CPUS MEMORY SPEND PERIOD STATE", quotaRow)
}

func quotaRow(status *paddock.QuotaStatus) []string {
	used, quota := status.Used, status.Quota
	state := ""
	if status.Capped {
		state = "capped"
	}
	return []string{
		status.Owner,
		usedOf(fmt.Sprint(used.Sandboxes), fmt.Sprint(quota.Sandboxes), quota.Sandboxes > 0),
		usedOf(fmt.Sprintf("%.4g", used.CPUs), fmt.Sprint(quota.CPUs), quota.CPUs > 0),
		usedOf(used.Memory.String(), quota.Memory.String(), quota.Memory > 0),
		usedOf(output.Money(used.Spend), output.Money(quota.Spend), quota.Spend > 0),
		quota.Period,
		state,
	}
}

func usedOf(used, limit string, hasLimit bool) string {
	if !hasLimit {
		return used
	}
	return used + " of " + limit
}
