package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) quotas() *cobra.Command {
	show := a.command("show [TEAM|KEY]", "Show a quota and how much of it is taken; by default your team's and your key's", 0, 1,
		func(ctx context.Context, client *paddock.Client, owners []string) error {
			if len(owners) == 0 {
				me, err := client.Me(ctx)
				if err != nil {
					return err
				}
				owners = []string{me.Team.ID, me.Key.ID}
			}
			var all []*paddock.QuotaStatus
			for _, owner := range owners {
				status, err := client.Quota(ctx, owner)
				if err != nil {
					return err
				}
				all = append(all, status)
			}
			return a.printQuotas(all, nil)
		})
	return group("quota", "Bound what a team or a key runs and spends", show, a.setQuota())
}

func (a *app) printQuotas(all []*paddock.QuotaStatus, err error) error {
	of := func(used, limit string, bounded bool) string {
		if !bounded {
			return used
		}
		return used + " of " + limit
	}
	return printList(a, "OWNER SANDBOXES CPUS MEMORY SPEND PERIOD STATE", func(s *paddock.QuotaStatus) []string {
		q := s.Quota
		u := s.Used
		return []string{
			s.Owner, of(fmt.Sprint(u.Sandboxes), fmt.Sprint(q.Sandboxes), q.Sandboxes > 0), of(fmt.Sprintf("%.4g", u.CPUs), fmt.Sprint(q.CPUs), q.CPUs > 0),
			of(u.Memory.String(), q.Memory.String(), q.Memory > 0), of(money(u.Spend), money(q.Spend), q.Spend > 0), q.Period, map[bool]string{true: "capped"}[s.Capped],
		}
	})(all, err)
}

func (a *app) setQuota() *cobra.Command {
	var given paddock.Quota
	var cmd *cobra.Command
	cmd = a.command("set TEAM|KEY", "Change a quota; 0 lifts a bound", 1, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
		status, err := client.Quota(ctx, args[0])
		if err != nil {
			return err
		}
		q := status.Quota
		changed := false
		for name, apply := range map[string]func(){
			"sandboxes": func() { q.Sandboxes = given.Sandboxes }, "cpus": func() { q.CPUs = given.CPUs }, "memory": func() { q.Memory = given.Memory },
			"spend": func() { q.Spend = given.Spend }, "period": func() { q.Period = given.Period },
		} {
			if cmd.Flags().Changed(name) {
				apply()
				changed = true
			}
		}
		if !changed {
			return usagef("nothing is to be changed")
		}
		status, err = client.SetQuota(ctx, args[0], q)
		return a.printQuotas([]*paddock.QuotaStatus{status}, err)
	})
	cmd.Long = cmd.Short + ". A team's takes an operator, and a key's an admin.\nAt the spend cap its sandboxes pause, lose nothing, and wake once the cap is raised or the period ends."
	cmd.Example = "  paddock quota set research --sandboxes 50 --spend 200 --period month"
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.IntVar(&given.Sandboxes, "sandboxes", 0, "how many may run at once")
	flags.Float64Var(&given.CPUs, "cpus", 0, "the CPUs of those together")
	flags.Var(sizeFlag(&given.Memory), "memory", "the memory of those together")
	flags.Var(moneyFlag{&given.Spend}, "spend", "the most that a period may cost")
	flags.StringVar(&given.Period, "period", "", "day or month in UTC, or total (default month)")
	return cmd
}
