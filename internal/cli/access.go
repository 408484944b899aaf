package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) keys() *cobra.Command {
	var req paddock.KeyRequest
	create := a.command("create [NAME]", "Make an API key and print its secret, once", 0, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
		req.Name = append(args, req.Name)[0]
		req.Ceiling = parseCeiling(req.Ceiling)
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
	create.Flags().StringVar(&req.RequireIsolation, "require-isolation", "", "keep it out of every `kind` of sandbox but this: microvm")
	list := a.command("ls", "List a team's keys", 0, 0, func(ctx context.Context, client *paddock.Client, _ []string) error {
		return printList(a, "ID NAME KEY SCOPES REQUIRES CREATED EXPIRES REVOKED", func(k paddock.Key) []string {
			return []string{k.ID, k.Name, k.Hint + "…", strings.Join(k.Scopes, ","), k.RequireIsolation, relative(&k.CreatedAt), relative(k.ExpiresAt), relative(k.RevokedAt)}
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
		if required := cmp.Or(me.Key.RequireIsolation, me.Team.RequireIsolation); required != "" {
			rows = append(rows, []string{"Requires", required})
		}
		return a.printTable(me, rows)
	})
	return group("key", "Make, list and revoke API keys", create, list, revoke, whoami)
}
