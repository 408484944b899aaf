package cli

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) keys() *cobra.Command {
	var req paddock.KeyRequest
	create := a.command("create [NAME]", "Make an API key and print its secret, once", 0, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
		req.Name, req.Ceiling = append(args, req.Name)[0], parseCeiling(req.Ceiling)
		key, err := client.CreateKey(ctx, req)
		if err != nil {
			return err
		}
		if !a.json {
			fmt.Fprintf(os.Stderr, "Made the key %s, which may %s. Its secret cannot be shown again.\n", key.ID, strings.Join(key.Scopes, ", "))
		}
		return a.print(key, key.Secret)
	})
	create.Flags().StringVar(&req.Name, "name", "", "what the key is for")
	create.Flags().StringSliceVar(&req.Scopes, "scope", nil, "what it may do: read, exec, manage, admin, operator (default the first three)")
	create.Flags().Var(durationFlag(&req.TTL), "ttl", "when it expires (default never)")
	create.Flags().StringArrayVar(&req.Ceiling, "ceiling", nil, "a `RULE` that its sandboxes can never go beyond, or none; repeat it for more")
	list := a.command("ls", "List a team's keys", 0, 0, func(ctx context.Context, client *paddock.Client, _ []string) error {
		return printList(a, "ID NAME KEY SCOPES CREATED EXPIRES REVOKED", func(k paddock.Key) []string {
			return []string{k.ID, k.Name, k.Hint + "…", strings.Join(k.Scopes, ","), relative(&k.CreatedAt), relative(k.ExpiresAt), relative(k.RevokedAt)}
		})(client.ListKeys(ctx, req.Team))
	})
	for _, cmd := range []*cobra.Command{create, list} {
		cmd.Flags().StringVar(&req.Team, "team", "", "the team (default your own)")
	}
	revoke := a.command("revoke KEY_ID...", "Revoke keys, and end their calls", 1, many, func(ctx context.Context, client *paddock.Client, args []string) error {
		return a.forEach(args, func(id string) error { return client.RevokeKey(ctx, id) })
	})
	revoke.Aliases = []string{"rm"}
	whoami := a.command("whoami", "Show the key in use", 0, 0, func(ctx context.Context, client *paddock.Client, _ []string) error {
		me, err := client.Me(ctx)
		if err != nil {
			return err
		}
		rows := [][]string{{"Key", me.Key.ID}, {"Team", me.Team.Name}, {"Scopes", strings.Join(me.Key.Scopes, ",")}}
		for _, ceiling := range me.Key.Ceilings {
			rows = append(rows, []string{"Ceiling", describeCeiling(ceiling.Rules)})
		}
		return a.printTable(me, rows)
	})
	return group("key", "Make, list and revoke API keys", create, list, revoke, whoami)
}

func (a *app) teams() *cobra.Command {
	return group("team", "Make, list, change and delete teams", a.setTeam(),
		a.command("create NAME", "Make a team and print its ID", 1, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
			team, err := client.CreateTeam(ctx, args[0])
			if err != nil {
				return err
			}
			return a.print(team, team.ID)
		}),
		a.command("ls", "List the teams", 0, 0, func(ctx context.Context, client *paddock.Client, _ []string) error {
			return printList(a, "ID NAME CREATED AUDIT-CONTENT CEILING", func(t paddock.Team) []string {
				return []string{t.ID, t.Name, relative(&t.CreatedAt), strconv.FormatBool(t.AuditContent), describeCeiling(t.Ceiling)}
			})(client.ListTeams(ctx))
		}),
		a.command("rm TEAM...", "Delete teams that have no sandboxes, with their keys", 1, many, func(ctx context.Context, client *paddock.Client, args []string) error {
			return a.forEach(args, func(ref string) error { return client.DeleteTeam(ctx, ref) })
		}),
	)
}

func (a *app) setTeam() *cobra.Command {
	var req paddock.TeamChange
	var content bool
	var cmd *cobra.Command
	cmd = a.command("set [TEAM]", "Change a team's settings, by default your own team's", 0, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
		if req.Ceiling = parseCeiling(req.Ceiling); cmd.Flag("audit-content").Changed {
			req.AuditContent = &content
		}
		if len(args) == 0 {
			me, err := client.Me(ctx)
			if err != nil {
				return err
			}
			args = []string{me.Team.ID}
		}
		team, err := client.UpdateTeam(ctx, args[0], req)
		if err != nil {
			return err
		}
		return a.print(team)
	})
	cmd.Flags().StringArrayVar(&req.Ceiling, "ceiling", nil, "a `RULE` that its sandboxes can never go beyond, or none; repeat it for more")
	cmd.Flags().BoolVar(&req.NoCeiling, "no-ceiling", false, "lift the ceiling")
	cmd.Flags().BoolVar(&content, "audit-content", false, "keep output, file bodies and query strings in the audit log; =false stops that")
	cmd.MarkFlagsOneRequired("ceiling", "no-ceiling", "audit-content")
	return cmd
}
